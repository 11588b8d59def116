//! The sampling loop, driven by a recording instead of by the clock.

mod export;

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::clock::Tick;
use super::{Agent, RunMode, StatusRegistry};
use crate::Settings;
use crate::sources::declare_tables;
use gpulse_collect::Source;
use gpulse_collect::recording::{Input, Sample};
use gpulse_model::Finding;
use gpulse_model::{ColumnSet, Row, Timestamp, Value};
use gpulse_series::{Event, Snapshot};

/// Every plugin is waited for, or the output would depend on the machine. Their own time limits still hold.
const TICK_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);

/// The rows of the sample that is being replayed.
struct Playhead(Rc<Cell<Vec<Row>>>);

#[async_trait(?Send)]
impl Source for Playhead {
    async fn sample(&mut self, _: Timestamp, _: &ColumnSet) -> Vec<Row> {
        self.0.take()
    }

    fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }
}

/// What would have left the agent after one tick.
pub struct Output {
    /// The time since the recording began.
    pub uptime: Duration,
    pub events: Vec<Event>,
    pub export: Option<Arc<Snapshot>>,
}

pub struct Replay {
    reader: Input,
    name: String,
    /// The operator's, but for what the recording says of its node.
    pub settings: Settings,
}

impl Replay {
    pub fn open(path: &Path, settings: &Settings) -> Result<Self> {
        let reader = match Input::open(path) {
            // A scenario can have rows of a table that a source plugin declares.
            Err(error) if path.is_file() => {
                declare_tables(settings).map_err(|_| error).and_then(|()| Input::open(path))?
            }
            reader => reader?,
        };
        let origin = reader.origin();
        let mut settings = settings.clone();
        settings.identity.is_simulated = origin.is_simulated;
        settings.identity.host_name = origin.host_name.clone();
        settings.intervals.sample = origin.sample_interval;
        settings.intervals.export = settings.intervals.export.max(origin.sample_interval);
        let kept = settings
            .identity
            .resource
            .iter()
            .filter(|(key, _)| *key != "gpulse.simulated")
            .map(|(key, it)| (key, it.clone()));
        let node = ["host.name", "service.instance.id"].map(|key| (key, origin.host_name.as_str().into()));
        let marks = ["gpulse.replayed"].into_iter().chain(origin.is_simulated.then_some("gpulse.simulated"));
        settings.identity.resource = kept.chain(node).chain(marks.map(|key| (key, Value::Bool(true)))).collect();
        Ok(Self { reader, name: path.display().to_string(), settings })
    }

    /// Runs the plugins on each sample, as fast as they go. The first sample is exported, then one in each export
    /// interval, and the last. Call it within a `LocalSet`.
    pub async fn run(&mut self, statuses: StatusRegistry, mut take: impl AsyncFnMut(Output)) -> Result<()> {
        // Compiling the plugins can take seconds, which a useless file is not worth.
        let Some(first) = self.reader.next() else {
            let flaw = self.reader.flaw().map(|flaw| format!(": {flaw}")).unwrap_or_default();
            bail!("{} holds no sample{flaw}", self.name);
        };
        let rows = Rc::new(Cell::default());
        let settings = &self.settings;
        let mut agent = Agent::new(settings, Box::new(Playhead(rows.clone())), RunMode::OneShot, statuses).await?;
        agent.plugins.load_all().await;

        let mut samples = std::iter::once(first).chain(self.reader.by_ref()).peekable();
        let mut place = 0;
        let mut exports = 0;
        let mut count = 0;
        while let Some(Sample { time, uptime, rows: recorded }) = samples.next() {
            let next = (place + 1).max(uptime.div_duration_f64(settings.intervals.sample).round() as u64 + 1);
            let due =
                settings.intervals.sample.as_nanos() * u128::from(next - 1) / settings.intervals.export.as_nanos() + 1;
            let is_full = std::mem::replace(&mut exports, due) != due || samples.peek().is_none();
            rows.set(recorded);
            let export = agent.tick(Tick { time, uptime, places: (place, next), is_full }, TICK_TIMEOUT).await;
            // A plugin that has failed its first tick is reported only once its fallbacks have been tried.
            agent.plugins.load_all().await;
            // The agent's own events, such as a plugin's loading, are not of the recorded time.
            let mut events = agent.plugins.take_events();
            events.retain(|event| !event.name.starts_with("gpulse."));
            take(Output { uptime, events, export }).await;
            place = next;
            count += 1;
        }

        if let Some(flaw) = self.reader.flaw() {
            tracing::warn!("the replay of {} ends after {count} samples: {flaw}", self.name);
        }
        Ok(())
    }
}
