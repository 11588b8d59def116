//! Passes signals on to the command, each once, and waits for its end.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpgrp, kill_process, wait};
use signal_hook::consts::signal::*;
use signal_hook::iterator::Signals;

use super::command::Ending;
use super::witness::Witness;

pub const PASSED_ON: [i32; 12] =
    [SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGWINCH, SIGTSTP, SIGCONT];
const REQUESTS_TO_END: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// How long a sender that signals a job's processes one by one gets to reach the witness.
const SETTLING: Duration = Duration::from_millis(50);

pub struct Relay {
    signals: Signals,
    /// Without one, every signal is passed on.
    witness: Option<Witness>,
}

/// Whether the command is to inherit `signal` as ignored, as under `nohup`. Catching it first would undo that.
fn may_be_ignored() -> impl Fn(i32) -> bool {
    let mask: Option<u64> = cfg_select! {
        target_os = "linux" => procfs::process::Process::myself().and_then(|it| it.status()).ok().map(|it| it.sigign),
        _ => None,
    };
    move |signal| mask.is_none_or(|mask| mask >> (signal - 1) & 1 == 1)
}

impl Relay {
    pub fn new() -> Result<Self> {
        let may_be_ignored = may_be_ignored();
        let caught = PASSED_ON.into_iter().filter(|signal| !may_be_ignored(*signal)).chain([SIGCHLD]);
        let signals = Signals::new(caught).context("cannot catch signals")?;
        // Workers whose parent has gone then still descend from this process.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        Ok(Self { signals, witness: Witness::start().ok() })
    }

    /// While there is no command, a signal that has asked this process to end.
    pub fn request_to_end(&mut self) -> Option<i32> {
        let pending: Vec<_> = self.signals.pending().collect();
        // A later one of the same kind must not be taken for this one.
        pending.iter().for_each(|signal| _ = self.is_witnessed(*signal));
        pending.into_iter().find(|signal| REQUESTS_TO_END.contains(signal))
    }

    fn is_witnessed(&mut self, signal: i32) -> bool {
        let answer = self.witness.as_mut().and_then(|witness| witness.has_had(signal).ok());
        self.witness.take_if(|_| answer.is_none());
        answer == Some(true)
    }

    /// Stands in for `command` until it ends.
    pub fn attend(&mut self, command: Pid) -> Ending {
        PASSED_ON.into_iter().for_each(|signal| _ = self.signals.add_signal(signal));
        let (mut is_stopped, mut is_asked_to_stop) = (false, false);
        loop {
            let changes = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
            while let Ok(Some((pid, status))) = wait(changes) {
                match Ending::of(status) {
                    _ if pid != command => {}
                    Some(ending) => {
                        // The signal that ended it is no reason to cut the last export short.
                        self.signals.pending().for_each(drop);
                        return ending;
                    }
                    None => is_stopped = status.stopped(),
                }
            }
            // The shell gets its prompt back when this process stops, and so only after the command has.
            if is_stopped && std::mem::take(&mut is_asked_to_stop) {
                let _ = signal_hook::low_level::raise(SIGSTOP);
            }

            let mut signals: BTreeSet<_> = self.signals.wait().filter(|signal| *signal != SIGCHLD).collect();
            if !signals.is_empty() {
                std::thread::sleep(SETTLING);
                signals.extend(self.signals.pending().filter(|signal| *signal != SIGCHLD));
            }
            // Of a stop and a resumption that come together, the resumption is taken to be the later.
            if signals.contains(&SIGCONT) {
                is_asked_to_stop = false;
            } else {
                is_asked_to_stop |= signals.contains(&SIGTSTP);
            }
            let resumption = signals.take(&SIGCONT);
            signals.into_iter().chain(resumption).for_each(|signal| self.pass_on(signal, command));
        }
    }

    fn pass_on(&mut self, signal: i32, command: Pid) {
        let has_it = self.is_witnessed(signal) && getpgid(Some(command)) == Ok(getpgrp());
        if let Some(signal) = Signal::from_named_raw(signal).filter(|_| !has_it) {
            let _ = kill_process(command, signal);
        }
    }

    /// Leaves no zombie behind.
    pub fn dismiss(self) {
        self.witness.into_iter().for_each(Witness::dismiss);
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
    }
}
