//! A driver child as a process.
//!
//! Starting a process blocks until its binary is loaded, so each child has a thread that starts it. That thread then waits
//! for the child's end: the kernel sends the signal that ends a child with the agent when its parent *thread* ends.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::oneshot;

use super::connection::Connection;
use super::launcher::ChildToken;
use crate::gpu::backend::{DriverSettings, Vendor};

const STACK_SIZE: usize = 256 << 10;

#[derive(Default)]
struct Process {
    /// `None` while it is being started.
    child: Option<Child>,
    is_killed: bool,
}

impl Process {
    fn kill(&mut self) {
        self.is_killed = true;
        if let Some(child) = &mut self.child {
            let _ = child.kill();
        }
    }
}

pub fn spawn(vendor: &'static Vendor, settings: DriverSettings, token: ChildToken) -> io::Result<Connection> {
    let (socket, input) = socket_pair()?;
    let mut streams = [input, Stdio::null(), Stdio::null()];
    if tracing::enabled!(tracing::Level::DEBUG) {
        for stream in &mut streams[1..] {
            let (output, theirs) = socket_pair()?;
            tokio::spawn(log_output(vendor, output));
            *stream = theirs;
        }
    }
    let process = Arc::new(Mutex::new(Process::default()));
    let (sender, exit) = oneshot::channel();
    let shared = process.clone();
    std::thread::Builder::new().name("driver-parent".into()).stack_size(STACK_SIZE).spawn(move || {
        let status = start(vendor, &settings, streams).map(|child| wait(child, &shared));
        drop(token);
        if let Some(status) = status.transpose() {
            let _ = sender.send(status);
        }
    })?;
    Ok(Connection::new(socket, move || process.lock().kill(), exit))
}

/// The agent's end, and the child's.
fn socket_pair() -> io::Result<(tokio::net::UnixStream, Stdio)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((tokio::net::UnixStream::from_std(ours)?, OwnedFd::from(theirs).into()))
}

fn start(vendor: &Vendor, settings: &DriverSettings, [stdin, stdout, stderr]: [Stdio; 3]) -> io::Result<Child> {
    let mut command = Command::new(gpulse_os::binary::path().map_err(io::Error::other)?);
    command.arg0("gpulse").args(["driver", "--", vendor.name, &std::process::id().to_string()]);
    command.args(settings.uses_sample_buffer.then_some("--sample-buffer"));
    command.arg("--").args([&settings.roots.sys, &settings.roots.proc]).stdin(stdin).stdout(stdout).stderr(stderr);
    // In a group of its own, the child misses the Ctrl-C that asks the agent for a last sample.
    command.process_group(0).spawn()
}

fn wait(child: Child, shared: &Mutex<Process>) -> Option<ExitStatus> {
    let pid = Pid::from_child(&child);
    let mut process = shared.lock();
    process.child = Some(child);
    if process.is_killed {
        process.kill();
    }
    drop(process);
    // The child is reaped only under the lock, so that no signal goes to a PID that was given to another process.
    let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
    shared.lock().child.take()?.try_wait().ok()?
}

async fn log_output(vendor: &'static Vendor, output: tokio::net::UnixStream) {
    let mut lines = BufReader::new(output).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        tracing::debug!("{} driver: {}", vendor.title, String::from_utf8_lossy(&line));
    }
}
