//! A process that nobody has a reason to signal, so that whatever it gets was sent to its whole process group.
//!
//! Ctrl-C, `kill %1`, systemd and Slurm signal the command themselves, and passing their signal on would deliver it
//! twice. To many programs a second SIGINT or SIGTERM means "do not wait for the checkpoint". Nothing in a signal says
//! who else got it.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use signal_hook::iterator::Signals;

use super::relay::PASSED_ON;

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Witness {
    socket: UnixStream,
    pid: Pid,
}

impl Witness {
    /// Returns once the witness is listening.
    pub fn start() -> Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut command = super::companion("witness")?;
        // By this name, `pkill gpulse` is not taken for a signal to the group.
        command.arg0("signal").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let mut witness = Self { socket, pid: Pid::from_child(&command.spawn()?) };
        drop(command);
        witness.has_had(0).context("the witness does not answer")?;
        Ok(witness)
    }

    /// Whether it has had `signal` since it was last asked about it.
    pub fn has_had(&mut self, signal: i32) -> std::io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer == [1])
    }

    /// Has it exit, and reaps it.
    pub fn dismiss(mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        if self.socket.read_to_end(&mut Vec::new()).is_ok() {
            let _ = rustix::process::waitpid(Some(self.pid), rustix::process::WaitOptions::empty());
        }
    }
}

/// The witness's whole life. It has one thread, so a signal that came before a question is noted before it is read.
pub fn main() -> Result<ExitCode> {
    let (mut signals, mut had) = (Signals::new(PASSED_ON)?, BTreeSet::new());
    let (mut socket, mut question) = (UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?), [0]);
    while socket.read_exact(&mut question).is_ok() {
        had.extend(signals.pending());
        socket.write_all(&[had.remove(&question[0].into()).into()])?;
    }
    Ok(ExitCode::SUCCESS)
}
