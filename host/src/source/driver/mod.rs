//! Vendor drivers. They run in a child process, because their calls can hang unkillably or crash.

pub mod amd;
pub mod nvidia;
mod vendor;

pub use vendor::{Device, Driver, Fault, GpuProcess, Opener, Reading, Roots, Unavailable, Xid};

/// The child's whole life. `arguments` are those after `gpulse driver --`.
pub fn child_main(_arguments: &[std::ffi::OsString]) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("no vendor is supported")
}
