//! The driver child: it opens one vendor's library, and hands its devices to a pool of threads.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use super::pool::{ReaderPool, Reporter};
use super::wire::{DriverInfo, Report};
use crate::Roots;
use crate::gpu::backend::{Driver, DriverSettings, Opener, Unavailable, Vendor};
use crate::gpu::crash;
use crate::gpu::vendor::VENDORS;

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Arguments {
    vendor: String,
    agent_pid: u32,
    #[arg(long)]
    sample_buffer: bool,
    sys_root: PathBuf,
    proc_root: PathBuf,
}

/// The child's whole life. `arguments` are those after `gpulse driver --`, and standard input is a socket to the agent.
/// `on_started` is called once the driver is open.
pub fn child_main(arguments: &[OsString], on_started: fn()) -> Result<ExitCode> {
    let arguments = Arguments::try_parse_from(arguments).context("only the agent runs `gpulse driver`")?;
    let vendor = VENDORS.iter().find(|vendor| vendor.name == arguments.vendor).context("no such vendor")?;
    crash::handle_signals();
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
        rustix::thread::set_name(c"gpulse-driver")?;
    }
    anyhow::ensure!(std::os::unix::process::parent_id() == arguments.agent_pid, "the agent has gone");

    // The library must find nothing of ours behind the standard streams.
    let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let reporter = Reporter::new(socket.try_clone()?);

    let roots = Roots { sys: arguments.sys_root, proc: arguments.proc_root };
    match open(vendor, &DriverSettings { roots, uses_sample_buffer: arguments.sample_buffer }) {
        Ok((driver, openers)) => {
            let info = DriverInfo { description: driver.description(), devices: openers.len() };
            reporter.send(&Report::Started(Ok(info)));
            on_started();
            ReaderPool::serve(socket, reporter, openers)
        }
        Err(unavailable) => {
            reporter.send(&Report::Started(Err(unavailable)));
            crash::exit(0)
        }
    }
}

fn open(vendor: &'static Vendor, settings: &DriverSettings) -> Result<(Box<dyn Driver>, Vec<Opener>), Unavailable> {
    let mut driver = (vendor.open)(settings)?;
    let cause = match driver.devices() {
        Ok(openers) if !openers.is_empty() => return Ok((driver, openers)),
        Ok(_) => format!("{} lists no GPU", driver.description()),
        Err(error) => format!("{} cannot list its GPUs: {error:#}", driver.description()),
    };
    let fix = "look for the driver's errors in `dmesg`; in a container, check that it was given the GPUs".into();
    Err(Unavailable { cause, fix, installed: true })
}
