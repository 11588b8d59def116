//! The driver child: it opens one vendor's library, and gives each device a thread.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result};
use clap::Parser;
use parking_lot::Mutex;

use super::wire::{self, Inventory, Position, Report, Request};
use super::{Driver, Fault, Opener, Roots, Unavailable, Vendor, crash};
use crate::table::ColumnSet;

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Arguments {
    vendor: Vendor,
    agent_pid: u32,
    sys_root: PathBuf,
    proc_root: PathBuf,
}

/// The child's whole life. `arguments` are those after `gpulse driver --`, and standard input is a socket to the agent.
pub fn child_main(arguments: &[OsString]) -> Result<ExitCode> {
    let arguments = Arguments::try_parse_from(arguments).context("only the agent runs `gpulse driver`")?;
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
    let reporter = Arc::new(Reporter(Mutex::new((socket.try_clone()?, Vec::new()))));

    match open(arguments.vendor, &Roots { sys: arguments.sys_root, proc: arguments.proc_root }) {
        Ok((driver, openers)) => {
            let inventory = Inventory { description: driver.description(), devices: openers.len() };
            reporter.send(&Report::Started(Ok(inventory)));
            let Err(end) = serve(socket, openers, &reporter);
            eprintln!("{end:#}");
            crash::exit(1)
        }
        Err(unavailable) => {
            reporter.send(&Report::Started(Err(unavailable)));
            crash::exit(0)
        }
    }
}

fn open(vendor: Vendor, roots: &Roots) -> Result<(Box<dyn Driver>, Vec<Opener>), Unavailable> {
    let mut driver = vendor.open(roots)?;
    let cause = match driver.devices() {
        Ok(openers) if !openers.is_empty() => return Ok((driver, openers)),
        Ok(_) => format!("{} lists no GPU", driver.description()),
        Err(error) => format!("{} cannot list its GPUs: {error:#}", driver.description()),
    };
    let fix = "look for the driver's errors in `dmesg`; in a container, check that it was given the GPUs".into();
    Err(Unavailable { cause, fix, installed: true })
}

/// Passes requests to the devices' threads until the agent goes.
fn serve(socket: UnixStream, openers: Vec<Opener>, reporter: &Arc<Reporter>) -> Result<std::convert::Infallible> {
    let mut openers: Vec<_> = openers.into_iter().map(Some).collect();
    let mut threads: Vec<Option<Sender<Arc<ColumnSet>>>> = vec![None; openers.len()];
    let (mut socket, mut body) = (BufReader::new(socket), Vec::new());
    loop {
        let mut header = [0; wire::HEADER];
        socket.read_exact(&mut header).context("the agent has gone")?;
        body.resize(wire::length(header), 0);
        socket.read_exact(&mut body)?;
        match postcard::from_bytes(&body)? {
            Request::Open { position, trial } => {
                let opener = openers.get_mut(position).and_then(Option::take).context("no such device")?;
                let ((sender, requests), reporter) = (channel(), reporter.clone());
                sender.send(Arc::new(trial.into_owned()))?;
                threads[position] = Some(sender);
                let thread = std::thread::Builder::new().name(format!("gpu-{position}"));
                thread.spawn(move || attend(position, opener, &requests, &reporter))?;
            }
            Request::Read { positions, due } => {
                let due = Arc::new(due.into_owned());
                for thread in positions.into_iter().filter_map(|position| threads.get(position)?.as_ref()) {
                    // A thread that has ended has reported why.
                    let _ = thread.send(due.clone());
                }
            }
        }
    }
}

/// One device's thread.
fn attend(position: Position, opener: Opener, requests: &Receiver<Arc<ColumnSet>>, reporter: &Reporter) {
    crash::blame_on(position);
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut device = opener()?;
        reporter.send(&Report::Opened(position, device.identity().clone()));
        requests.iter().for_each(|due| reporter.send(&Report::Read(position, device.read(&due))));
        Ok(())
    }));
    let panicked = |_| Err(Fault::Failed("reading it caused a panic, which `--log-level debug` shows".into()));
    if let Err(fault) = outcome.unwrap_or_else(panicked) {
        reporter.send(&Report::Read(position, Err(fault)));
    }
}

/// The socket's writing end, and a buffer for it.
struct Reporter(Mutex<(UnixStream, Vec<u8>)>);

impl Reporter {
    fn send(&self, report: &Report) {
        let (socket, frame) = &mut *self.0.lock();
        if wire::encode(report, frame).is_err() || socket.write_all(frame).is_err() {
            crash::exit(1);
        }
    }
}
