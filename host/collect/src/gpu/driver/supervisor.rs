//! One vendor's GPUs, kept listed and read whatever the driver does.

use std::time::Duration;

use gpulse_model::{ColumnSet, Finding, TableKind};
use gpulse_os::{Stopwatch, timeout};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::condition::{Condition, State};
use super::connection::ChildExit;
use super::known::KnownGpus;
use super::launcher::Launcher;
use super::probe::{CrashedDevice, ProbeError, Probed, probe};
use super::process;
use super::session::{Answer, READ_TIMEOUT, Round, Session};
use crate::gpu::backend::{DriverSettings, Fault, Reading, Unavailable, Vendor};

/// The time between probes while something is wrong.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// The time between probes for a driver of which there is no sign.
const IDLE_RETRY_INTERVAL: Duration = Duration::from_secs(600);
/// How long the first sample waits for the driver, and how long the driver may take before it counts as hung.
const START_TIMEOUT: Duration = Duration::from_secs(10);
/// While one child is in use and another is stuck in the kernel, a second that gets stuck ends the retries.
const MOST_CHILDREN_FOR_A_RETRY: usize = 2;

/// What the rest of the machine knows about a vendor's GPUs.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// The PCI bus has some.
    pub on_bus: bool,
    /// The bus has, or the operator expects, more than the drivers list.
    pub shortfall: bool,
}

pub struct Supervisor {
    pub vendor: &'static Vendor,
    launcher: Launcher,
    known: KnownGpus,
    session: Option<Session>,
    probe: Option<Probe>,
    /// When the latest probe began. `None` asks for one at once.
    probed: Option<Instant>,
    /// The columns that were being read when a device failed. It has recovered when it can give them.
    failed_columns: ColumnSet,
    /// How the driver is read, or why it is not. `None` until the first probe ends.
    status: Option<Result<String, ProbeError>>,
    demand: Demand,
    is_released: bool,
}

/// A probe in progress. Dropping it kills its children.
struct Probe {
    task: JoinHandle<Result<Probed, ProbeError>>,
    age: Stopwatch,
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Supervisor {
    pub fn new(vendor: &'static Vendor, settings: DriverSettings) -> Self {
        Self::with_launcher(vendor, Launcher::new(move |token| process::spawn(vendor, settings.clone(), token)))
    }

    pub(super) fn with_launcher(vendor: &'static Vendor, launcher: Launcher) -> Self {
        Self {
            vendor,
            launcher,
            known: KnownGpus::default(),
            session: None,
            probe: None,
            probed: None,
            failed_columns: ColumnSet::default(),
            status: None,
            demand: Demand::default(),
            is_released: false,
        }
    }

    /// Starts a probe if there is a reason to, and none is running.
    pub fn probe_if_due(&mut self, demand: Demand) {
        self.demand = demand;
        if self.probe.is_some() || self.is_released {
            return;
        }
        let needs_retry = match &self.status {
            Some(Err(error)) if error.is_external => true,
            Some(Err(error)) if self.session.is_none() => error.unavailable.installed || demand.on_bus,
            _ => demand.shortfall,
        };
        let interval = match (needs_retry || !self.known.all_work(), &self.session) {
            (true, _) => RETRY_INTERVAL,
            (false, None) => IDLE_RETRY_INTERVAL,
            (false, Some(_)) => Duration::MAX,
        };
        let has_room = self.session.is_none() || self.launcher.children() <= MOST_CHILDREN_FOR_A_RETRY;
        if has_room && self.probed.is_none_or(|probed| probed.elapsed() >= interval) {
            self.start_probe(None);
        }
    }

    /// Makes a probe due at once, since the PCI bus or the driver's files have changed.
    pub fn notice_change(&mut self) {
        self.probed = None;
    }

    /// Closes the driver, and keeps it closed until `resume`.
    pub async fn release(&mut self, condition: &Condition) {
        self.is_released = true;
        self.session = None;
        self.probe = None;
        self.launcher.wait_until_childless().await;
        self.known.set_all(condition);
    }

    pub fn resume(&mut self) {
        self.is_released = false;
        self.probed = None;
    }

    /// Whether the driver is being opened, and it is too early to say that a GPU is missing.
    pub fn is_starting(&self) -> bool {
        self.session.is_none() && self.probe.as_ref().is_some_and(|probe| probe.age.elapsed() < START_TIMEOUT)
    }

    /// Drops the failing GPUs at addresses that were given to another driver.
    pub fn forget(&mut self, given_away: impl Fn(&str) -> bool) {
        self.known.gpus.retain(|gpu| gpu.condition.state.works() || !gpu.address().is_some_and(&given_away));
    }

    /// A reading and a condition for every GPU.
    pub async fn sample(&mut self, due: &ColumnSet) -> Vec<(Reading, Condition)> {
        let first_probe = self.probe.as_ref().filter(|_| self.status.is_none());
        self.finish_probe(first_probe.map(|probe| START_TIMEOUT.saturating_sub(probe.age.elapsed()))).await;
        let had_child = self.session.is_some();
        let mut readings = self.read(due).await;
        if had_child && self.session.is_none() {
            // If another child is ready soon enough, the crash costs the other GPUs nothing.
            self.finish_probe(Some(READ_TIMEOUT)).await;
            if self.session.is_some() {
                for (before, _) in std::mem::replace(&mut readings, self.read(due).await) {
                    if let Some((same, _)) = readings.iter_mut().find(|(reading, _)| reading.gpu.id == before.gpu.id) {
                        same.xids.extend(before.xids);
                    }
                }
            }
        }
        readings
    }

    async fn read(&mut self, due: &ColumnSet) -> Vec<(Reading, Condition)> {
        let Some(session) = &mut self.session else {
            let reason = self.unavailable().map_or("the driver is being opened", |unavailable| &unavailable.cause);
            return self.known.gpus.iter().map(|gpu| (gpu.unread(due, reason), gpu.condition.clone())).collect();
        };
        let request = self.known.request(due);
        let mut round = session.read(&self.known.working_positions(), &request).await;
        if !round.is_complete() {
            self.failed_columns = with_device_columns(&self.failed_columns, &request);
        } else if self.known.all_work() {
            self.failed_columns = ColumnSet::default();
        }
        if let Some(exit) = round.exit.take() {
            self.replace_child(exit, &mut round);
        }
        let gpus = self.known.gpus.iter_mut();
        gpus.map(|gpu| (gpu.take_answer(&mut round, due, &request), gpu.condition.clone())).collect()
    }

    /// Deals with the end of the child in use. Only the device that crashed it has failed.
    fn replace_child(&mut self, exit: ChildExit, round: &mut Round) {
        let among = round.answers.len();
        let crashed = exit.crashed_device.filter(|position| *position < among).map(|position| {
            let fault = Fault::Failed(exit.cause.clone());
            round.answers[position] = Some(Answer::Given(Err(fault.clone())));
            CrashedDevice { position, among, condition: fault.into() }
        });
        if crashed.is_none() {
            tracing::warn!("{} driver: {}; starting another", self.vendor.title, exit.cause);
        }
        self.session = None;
        self.start_probe(crashed);
    }

    fn start_probe(&mut self, crashed: Option<CrashedDevice>) {
        self.probed = Some(Instant::now());
        // Launched here, the child starts its driver while the agent is busy with other things.
        let first = self.launcher.launch();
        let task = tokio::spawn(probe(self.launcher.clone(), first, self.failed_columns.clone(), crashed));
        self.probe = Some(Probe { task, age: Stopwatch::start() });
    }

    /// Acts on the probe's outcome, if it has one now or within `limit`.
    async fn finish_probe(&mut self, limit: Option<Duration>) {
        let Some(Probe { task, age }) = &mut self.probe else { return };
        let outcome = match limit {
            Some(limit) => timeout(limit, task).await,
            None if task.is_finished() => Some(task.await),
            None => None,
        };
        let Some(outcome) = outcome else {
            if self.session.is_none() && age.elapsed() >= START_TIMEOUT {
                let cause = format!("it has not started in {} s", START_TIMEOUT.as_secs());
                self.fail(State::Hung, ProbeError::broken(cause));
            }
            return;
        };
        self.probe = None;
        match outcome.unwrap_or_else(|error| Err(ProbeError::broken(error.to_string()))) {
            Ok(probed) => self.keep_better_child(probed),
            Err(error) => self.fail(State::Failed, error),
        }
    }

    /// Keeps the child that a probe ended with, if it reads more than the one in use.
    fn keep_better_child(&mut self, Probed { connection, description, devices }: Probed) {
        let plural = if devices.len() == 1 { "" } else { "s" };
        let summary = format!("{} GPU{plural} through {description}", devices.len());
        if self.status.as_ref().is_none_or(|status| status.as_ref() != Ok(&summary)) {
            tracing::info!("{} driver: {summary}", self.vendor.title);
        }
        self.status = Some(Ok(summary));
        if self.session.is_none() || self.known.gains_from(&devices) {
            self.session = Some(Session::new(connection, devices.len()));
            self.known.adopt(self.vendor, devices);
        }
    }

    /// Notes that a new child cannot open the driver. A child that has it open carries on.
    fn fail(&mut self, state: State, error: ProbeError) {
        let title = self.vendor.title;
        let unavailable = &error.unavailable;
        let is_news = self.status.as_ref().is_none_or(|status| status.as_ref().err() != Some(&error));
        if is_news && self.is_needed(unavailable) {
            tracing::warn!("{title} driver: {unavailable}. To fix it: {}. The agent keeps trying", unavailable.fix);
        }
        if error.is_external {
            // Nothing new is known of the GPUs, except that a release has ended.
            for gpu in self.known.gpus.iter_mut().filter(|gpu| gpu.condition.state == State::Released) {
                gpu.condition = Condition::OK;
            }
        } else if self.session.is_none() {
            self.known.set_all(&Condition::new(state, format!("the {title} driver cannot be opened: {unavailable}")));
        }
        self.status = Some(Err(error));
    }

    /// Whether this node has any use for the driver that is `unavailable`.
    fn is_needed(&self, unavailable: &Unavailable) -> bool {
        unavailable.installed || self.demand.on_bus || !self.known.gpus.is_empty()
    }

    fn error(&self) -> Option<&ProbeError> {
        self.status.as_ref()?.as_ref().err().filter(|_| self.session.is_none())
    }

    /// Why no child has the driver open, if one has tried.
    pub fn unavailable(&self) -> Option<&Unavailable> {
        self.error().map(|error| &error.unavailable)
    }

    /// Whether the agent cannot run a child, and so cannot tell which GPUs the driver would list.
    pub fn cannot_run_child(&self) -> bool {
        self.error().is_some_and(|error| error.is_external)
    }

    /// Whether the node has use for the driver, and no child can open it.
    pub fn is_failing(&self) -> bool {
        self.unavailable().is_some_and(|unavailable| self.is_needed(unavailable))
    }

    /// How the driver is doing. On a node with `no_gpu`, one that is not installed is a problem too.
    pub fn finding(&self, no_gpu: bool) -> Finding {
        let subject = format!("{} driver", self.vendor.title);
        match &self.status {
            Some(Ok(summary)) if !self.is_released => Finding::fine(subject, summary),
            Some(Err(ProbeError { unavailable, .. })) if no_gpu || self.is_needed(unavailable) => {
                Finding::problem(subject, &unavailable.cause, &unavailable.fix)
            }
            Some(Err(ProbeError { unavailable, .. })) => Finding::fine(subject, format!("not in use: {unavailable}")),
            _ => Finding::fine(subject, "not opened"),
        }
    }
}

/// `columns`, and those of `due` that a driver reads.
fn with_device_columns(columns: &ColumnSet, due: &ColumnSet) -> ColumnSet {
    let tables = [TableKind::GPU, TableKind::PARTITION, TableKind::GPU_LINK, TableKind::PROCESS];
    tables.into_iter().flat_map(|table| columns.of(table).chain(due.of(table))).collect()
}
