//! What exporters see: mapped series and events, as plain data.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use gpulse_model::{Attributes, ClockMark, ClockStep, Timestamp};

/// Every exported series, as of one full tick.
///
/// Its times are steady: a step of the wall clock does not move them, so their differences are true durations. Whatever
/// shows or sends one passes it through [`Self::wall_time`].
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Later than that of every earlier snapshot.
    pub time: Timestamp,
    /// How far the wall clock had been set, between the first tick and this one.
    pub clock_offset: ClockStep,
    /// When the snapshot was made, which tells a later reader of any step since.
    pub made: ClockMark,
    /// When the mappers last changed. What was mapped before then may hold what they now remove.
    pub mapped_since: Timestamp,
    /// Sorted by name. A name stands more than once only after its kind, unit or bounds changed,
    /// and then all but one of its entries hold only ended points.
    pub metrics: Vec<Metric>,
    /// Counters that have been reset and now have no reading, with their last value. They are not in `metrics`.
    pub unread_since_reset: Vec<Metric>,
    /// The series that are left out until the mappers, which have changed, lead to them again.
    pub awaiting_remap: FxHashSet<u64>,
}

impl Snapshot {
    /// One of its times by the wall clock, as that was set at its tick.
    pub fn wall_time(&self, time: Timestamp) -> Timestamp {
        time + self.clock_offset
    }

    /// One of its times by the wall clock as it is set now, which may be after it was made.
    pub fn present_time(&self, time: Timestamp) -> Timestamp {
        self.wall_time(time) + self.made.step()
    }
}

/// The series of one name.
#[derive(Clone, Debug)]
pub struct Metric {
    pub descriptor: Arc<Descriptor>,
    /// The plugin that records it: OTLP's instrumentation scope.
    pub plugin: Arc<str>,
    /// Never empty.
    pub points: Vec<Point>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Gauge,
    Counter,
    UpDownCounter,
    Histogram,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Gauge, Self::Counter, Self::UpDownCounter, Self::Histogram];

    /// The name by which plugins declare it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gauge => "gauge",
            Self::Counter => "counter",
            Self::UpDownCounter => "up-down-counter",
            Self::Histogram => "histogram",
        }
    }
}

/// A metric's name and form.
#[derive(Clone, Debug, PartialEq)]
pub struct Descriptor {
    pub name: Arc<str>,
    pub kind: Kind,
    /// ASCII UCUM, or empty.
    pub unit: Arc<str>,
    pub description: Arc<str>,
    /// The values are whole numbers.
    pub integer: bool,
    /// Prometheus gets the name without a unit or `_total` suffix.
    pub verbatim: bool,
    /// A histogram's inclusive upper bounds, ascending.
    pub bounds: Arc<[f64]>,
}

/// One series' present value. A series whose reading is missing has no point.
#[derive(Clone, Debug)]
pub struct Point {
    /// A hash of the metric's name and form and of the attributes: the same for as long as the agent runs.
    pub series: u64,
    pub attributes: Attributes,
    /// When the series stood at `initial`: before the tick that first recorded it, and not before the snapshot
    /// that preceded that tick. If it differs from the last one seen for `series`, the series began anew.
    pub start: Timestamp,
    /// What a counter stood at when it started: 0, unless it shows a source's own total.
    pub initial: f64,
    /// Cumulative since `start`, for all but gauges and up-down counters that follow a level.
    pub value: PointValue,
    /// When a counter or histogram ended. It stays in snapshots for some minutes, so that every reader can pass its
    /// final value on once. Within that time it can also resume, with its start and total.
    pub ended: Option<Timestamp>,
    /// If the series began anew because its source was reset: where it had got to at the latest few resets, oldest first.
    pub before_reset: Option<Arc<[BeforeReset]>>,
}

/// A counter's last value before a reset, for a reader that skipped the snapshots which held it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BeforeReset {
    /// The value at `start`.
    pub initial: f64,
    pub value: f64,
    /// The start that the series had then.
    pub start: Timestamp,
    /// The time of the first snapshot in which all of `value` had been counted.
    pub reached: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PointValue {
    Number(f64),
    Histogram(Histogram),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    /// One count for each bound and one for the overflow. They are not cumulative.
    pub buckets: Vec<u64>,
    pub count: u64,
    pub sum: f64,
    /// The least and greatest value since the start, if there was any value.
    pub range: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Debug,
    Info,
    Warn,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Error => "error",
        }
    }
}

/// Something that happened, exported as an OTLP log record.
#[derive(Clone, Debug)]
pub struct Event {
    pub time: Timestamp,
    pub name: Arc<str>,
    /// The plugin that emitted it, or that it is about.
    pub plugin: Arc<str>,
    pub severity: Severity,
    pub message: String,
    pub attributes: Attributes,
}

impl Event {
    /// The agent's own event `gpulse.NAME`, which is about no plugin.
    pub fn own<const N: usize>(name: &str, severity: Severity, message: String, pairs: [(&str, &str); N]) -> Self {
        let attributes = pairs.into_iter().map(|(key, text)| (key, text.into())).collect();
        let name = format!("gpulse.{name}").into();
        Self { time: Timestamp::now(), name, plugin: "gpulse".into(), severity, message, attributes }
    }

    /// Its attributes, as `KEY=VALUE`.
    pub fn pairs(&self) -> impl Iterator<Item = String> {
        self.attributes.iter().map(|(key, value)| format!("{key}={value}"))
    }
}

/// As the log has it.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "event {}: {}", self.name, self.message)?;
        if self.attributes.is_empty() {
            return Ok(());
        }
        write!(f, " ({})", self.pairs().collect::<Vec<_>>().join(", "))
    }
}
