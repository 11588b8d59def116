//! One vendor's GPUs, kept listed and read whatever the driver does.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::connection::{Death, Launcher};
use super::roster::Roster;
use super::session::{Answer, Round, Session};
use super::signs::Signs;
use super::survey::{Surveyed, broken, survey};
use super::{Condition, Reading, Roots, State, Unavailable, Vendor};
use crate::config::Settings;
use crate::source::Finding;
use crate::table::{ColumnSet, TableKind};

/// The time between surveys while something is wrong.
const RETRY: Duration = Duration::from_secs(5);
/// The time between surveys for a driver of which there is no sign.
const IDLE_RETRY: Duration = Duration::from_secs(600);
/// How long the first sample waits for the driver, and how long the driver may take before it counts as hung.
const START_PATIENCE: Duration = Duration::from_secs(10);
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
    pub vendor: Vendor,
    launcher: Launcher,
    signs: Signs,
    roster: Roster,
    session: Option<Session>,
    survey: Option<Survey>,
    /// When the latest survey began.
    surveyed: Instant,
    /// Whether to survey again without waiting for `RETRY`.
    urgent: bool,
    /// The columns that were due when a device failed. It has recovered when it can give them.
    trial: ColumnSet,
    /// How the driver is read, or why it is not. `None` until the first survey ends.
    status: Option<Result<String, Unavailable>>,
    demand: Demand,
    released: bool,
}

/// A survey in progress. Dropping it kills its children.
struct Survey(JoinHandle<Result<Surveyed, Unavailable>>);

impl Drop for Survey {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Supervisor {
    pub fn new(vendor: Vendor, settings: &Settings) -> Self {
        Self {
            vendor,
            launcher: Launcher::new(vendor, Roots { sys: settings.sys_root.clone(), proc: settings.proc_root.clone() }),
            signs: Signs::new(vendor, settings),
            roster: Roster::default(),
            session: None,
            survey: None,
            surveyed: Instant::now(),
            urgent: true,
            trial: ColumnSet::default(),
            status: None,
            demand: Demand::default(),
            released: false,
        }
    }

    /// Starts a survey if there is a reason to, and none is running.
    pub fn look(&mut self, demand: Demand) {
        self.demand = demand;
        if self.survey.is_some() || self.released {
            return;
        }
        let wanting = match &self.status {
            Some(Err(unavailable)) if self.session.is_none() => unavailable.installed || demand.on_bus,
            _ => demand.shortfall,
        };
        let period = match (wanting || !self.roster.all_work(), &self.session) {
            (true, _) => RETRY,
            (false, None) => IDLE_RETRY,
            (false, Some(_)) => Duration::MAX,
        };
        let room = self.session.is_none() || self.launcher.children() <= MOST_CHILDREN_FOR_A_RETRY;
        if room && (self.urgent || self.surveyed.elapsed() >= period) {
            (self.urgent, self.surveyed) = (false, Instant::now());
            // Launched here, the child starts its driver while the agent is busy with other things.
            let first = self.launcher.launch().ok();
            self.survey = Some(Survey(tokio::spawn(survey(self.launcher.clone(), first, self.trial.clone()))));
        }
    }

    /// Has the next `look` survey if the PCI bus or the driver's files have changed.
    pub fn check_signs(&mut self, bus_changed: bool) {
        self.urgent |= self.signs.changed() || bus_changed;
    }

    /// Closes the driver, and keeps it closed until `take_hold`.
    pub async fn release(&mut self, condition: &Condition) {
        (self.released, self.session, self.survey) = (true, None, None);
        self.launcher.wait_until_childless().await;
        self.roster.set_all(condition);
    }

    pub fn take_hold(&mut self) {
        (self.released, self.urgent) = (false, true);
    }

    /// Whether the driver is being opened, and it is too early to say that a GPU is missing.
    pub fn is_starting(&self) -> bool {
        self.session.is_none() && self.survey.is_some() && self.surveyed.elapsed() < START_PATIENCE
    }

    /// Drops the failing GPUs at addresses that were given to another driver.
    pub fn forget(&mut self, given_away: impl Fn(&str) -> bool) {
        self.roster.gpus.retain(|gpu| gpu.condition.state.works() || !gpu.address().is_some_and(&given_away));
    }

    /// A reading and a condition for every GPU.
    pub async fn sample(&mut self, due: &ColumnSet) -> Vec<(Reading, Condition)> {
        self.conclude_survey().await;
        let working = self.roster.gpus.iter().filter(|gpu| gpu.condition.state.works());
        let positions: Vec<_> = working.filter_map(|gpu| gpu.position).collect();
        let mut round = match &mut self.session {
            Some(session) => session.read(&positions, due).await,
            None => Round::default(),
        };
        if let Some(death) = round.death.take() {
            self.mourn(death, &mut round);
        }

        let mut complete = true;
        let mut readings = Vec::with_capacity(self.roster.gpus.len());
        for gpu in &mut self.roster.gpus {
            let answer = gpu.position.and_then(|position| round.answers.get_mut(position)?.take());
            let answer = answer.filter(|_| gpu.condition.state.works());
            if matches!(answer, Some(Answer::Late | Answer::Hung | Answer::Given(Err(_)))) {
                self.trial = with_device_columns(&self.trial, due);
            }
            let given = match answer {
                Some(Answer::Given(Ok(reading))) => Ok(reading),
                Some(Answer::Given(Err(fault))) => Err(Some(fault.into())),
                Some(Answer::Hung) => Err(Some(Condition::hung())),
                Some(Answer::Late) | None => Err(None),
            };
            let mut reading = match given {
                Ok(reading) => {
                    gpu.condition = Condition::OK;
                    if due.touches(TableKind::Partition) {
                        gpu.remember(&reading.partitions);
                    }
                    reading
                }
                Err(condition) => {
                    complete = false;
                    gpu.condition = condition.unwrap_or_else(|| gpu.condition.clone());
                    gpu.unread(due)
                }
            };
            let late = round.late_xids.extract_if(.., |(position, _)| Some(*position) == gpu.position);
            reading.xids.splice(0..0, late.map(|(_, xid)| xid));
            readings.push((reading, gpu.condition.clone()));
        }
        if complete {
            self.trial = ColumnSet::default();
        }
        readings
    }

    /// Deals with the death of the child in use. Only the device that caused it has failed.
    fn mourn(&mut self, death: Death, round: &mut Round) {
        (self.session, self.urgent) = (None, true);
        match death.culprit.and_then(|culprit| round.answers.get_mut(culprit)) {
            Some(answer) => *answer = Some(Answer::Given(Err(super::Fault::Failed(death.cause)))),
            None => tracing::warn!("{} driver: {}; starting another", self.vendor.title(), death.cause),
        }
    }

    async fn conclude_survey(&mut self) {
        let Some(Survey(task)) = &mut self.survey else { return };
        let patience = self.surveyed + START_PATIENCE;
        let outcome = match task.is_finished() {
            true => Some(task.await),
            false if self.status.is_none() => timeout_at(patience, task).await.ok(),
            false => None,
        };
        let Some(outcome) = outcome else {
            if self.session.is_none() && Instant::now() >= patience {
                let cause = format!("it has not started in {} s", START_PATIENCE.as_secs());
                self.fail(State::Hung, broken(cause));
            }
            return;
        };
        self.survey = None;
        match outcome.unwrap_or_else(|error| Err(broken(error.to_string()))) {
            Ok(surveyed) if self.session.is_none() || self.roster.gains_from(&surveyed.devices) => self.adopt(surveyed),
            Ok(_) => {}
            Err(unavailable) => self.fail(State::Failed, unavailable),
        }
    }

    fn adopt(&mut self, Surveyed { connection, description, devices }: Surveyed) {
        let plural = if devices.len() == 1 { "" } else { "s" };
        let summary = format!("{} GPU{plural} through {description}", devices.len());
        if self.status.as_ref().is_none_or(|status| status.as_ref() != Ok(&summary)) {
            tracing::info!("{} driver: {summary}", self.vendor.title());
        }
        self.status = Some(Ok(summary));
        self.session = Some(Session::new(connection, devices.len()));
        self.roster.adopt(self.vendor, devices);
    }

    /// Notes that a new child cannot open the driver. A child that has it open carries on.
    fn fail(&mut self, state: State, unavailable: Unavailable) {
        if self.status.as_ref().is_some_and(|status| status.as_ref().err() == Some(&unavailable))
            && self.roster.gpus.iter().all(|gpu| self.session.is_some() || gpu.condition.state == state)
        {
            return;
        }
        let title = self.vendor.title();
        if self.matters(&unavailable) {
            tracing::warn!("{title} driver: {unavailable}. To fix it: {}. The agent keeps trying", unavailable.fix);
        }
        if self.session.is_none() {
            self.roster.set_all(&Condition::new(state, format!("the {title} driver cannot be opened: {unavailable}")));
        }
        self.status = Some(Err(unavailable));
    }

    /// Whether this node has any use for the driver that is `unavailable`.
    fn matters(&self, unavailable: &Unavailable) -> bool {
        unavailable.installed || self.demand.on_bus || !self.roster.gpus.is_empty()
    }

    /// Why no child has the driver open, if one has tried.
    pub fn unavailable(&self) -> Option<&Unavailable> {
        self.status.as_ref()?.as_ref().err().filter(|_| self.session.is_none())
    }

    /// How the driver is doing. On a node with `no_gpu`, one that is not installed is a problem too.
    pub fn finding(&self, no_gpu: bool) -> Finding {
        let subject = format!("{} driver", self.vendor.title());
        match &self.status {
            Some(Ok(summary)) if !self.released => Finding::fine(subject, summary),
            Some(Err(unavailable)) if no_gpu || self.matters(unavailable) => {
                Finding::problem(subject, &unavailable.cause, &unavailable.fix)
            }
            Some(Err(unavailable)) => Finding::fine(subject, format!("not in use: {unavailable}")),
            _ => Finding::fine(subject, "not opened"),
        }
    }
}

/// `columns`, and those of `due` that a driver reads.
fn with_device_columns(columns: &ColumnSet, due: &ColumnSet) -> ColumnSet {
    let tables = [TableKind::Gpu, TableKind::Partition, TableKind::Process];
    tables.into_iter().flat_map(|table| columns.of(table).chain(due.of(table))).collect()
}
