//! How the command starts, and how its end is passed on.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use rustix::process::{Pid, Resource, Rlimit, WaitStatus, getpid, setrlimit};

/// The exit codes that shells give.
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Starts the command as a child. The caller reaps it.
pub fn spawn(command: &[OsString]) -> Result<Pid> {
    let child = super::companion("command")?.arg(std::process::id().to_string()).arg("--").args(command).spawn();
    Ok(Pid::from_child(&child.context("cannot start a process")?))
}

/// Becomes the command, in such a way that the SIGKILL which `parent` cannot pass on ends it too.
pub fn become_child(parent: u32, command: &[OsString]) -> ExitCode {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    if std::os::unix::process::parent_id() == parent { replace_process(command) } else { ExitCode::FAILURE }
}

/// Becomes the command, or says why not.
pub fn replace_process(command: &[OsString]) -> ExitCode {
    let (name, error) = (command[0].display(), Command::new(&command[0]).args(&command[1..]).exec());
    if error.kind() == ErrorKind::NotFound {
        super::say(format_args!("gpulse: {name}: command not found"));
        NOT_FOUND.into()
    } else {
        super::say(format_args!("gpulse: cannot run {name}: {error}"));
        NOT_RUNNABLE.into()
    }
}

#[derive(Clone, Copy)]
pub enum Ending {
    Code(u8),
    Signal(i32),
}

impl Ending {
    /// `None` for a process that has only stopped or resumed.
    pub fn of(status: WaitStatus) -> Option<Self> {
        status.exit_status().map(|code| Self::Code(code as u8)).or(status.terminating_signal().map(Self::Signal))
    }

    pub fn has_run(self) -> bool {
        !matches!(self, Self::Code(NOT_RUNNABLE | NOT_FOUND))
    }

    /// Ends this process in the same way. A shell leaves a loop on Ctrl-C only if its child died of the signal.
    pub fn repeat(self) -> ExitCode {
        match self {
            Self::Code(code) => code.into(),
            Self::Signal(signal) => {
                // The first process of a container cannot die of its own signal.
                if !getpid().is_init() {
                    // A dump of this process would replace the command's.
                    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
                    #[cfg(target_os = "linux")]
                    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
                (128 + signal as u8).into()
            }
        }
    }
}
