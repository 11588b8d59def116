//! What a derive plugin has asked for, and how often.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use wildmatch::WildMatch;

use gpulse_model::catalogue::Pace;
use gpulse_model::{Column, TableKind};
use gpulse_series::Declaration;

/// In seconds. NVIDIA's driver keeps the processes' utilization for no longer.
const LONGEST_SLOW: f64 = 10.0;

/// The number of samples from one reading to the next. The shorter period is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(u64);

impl Period {
    pub const SAMPLE: Self = Self(1);
    /// On full ticks only.
    pub const FULL: Self = Self(u64::MAX);

    pub(super) fn of_pace(pace: Pace, sample_interval: Duration) -> Self {
        match pace {
            Pace::Sample => Self::SAMPLE,
            Pace::Slow => Self::of_seconds(LONGEST_SLOW, sample_interval).min(Self(10)),
            Pace::Always | Pace::Full => Self::FULL,
        }
    }

    /// The longest period that is not longer than `seconds`.
    pub(super) fn of_seconds(seconds: f64, sample_interval: Duration) -> Self {
        Self(((seconds / sample_interval.as_secs_f64() + 1e-6) as u64).max(1))
    }

    /// Whether it came round after the sample numbered `previous` and by the one numbered `current`.
    ///
    /// Periods begin with sample 1, as exports do, so that an export's full tick is not one more reading beside them.
    pub fn is_due(self, previous: u64, current: u64) -> bool {
        previous.div_ceil(self.0) != current.div_ceil(self.0)
    }

    pub fn duration(self, sample_interval: Duration) -> Option<Duration> {
        sample_interval.checked_mul(self.0.try_into().ok()?)
    }
}

#[derive(Clone, Debug)]
pub struct Interest {
    /// All that must be read for it, with a column for each table of which it needs only the rows.
    pub columns: BTreeMap<Column, Period>,
    /// The columns that it opened by name.
    pub opened: BTreeSet<Column>,
    /// Those of them that keep their period, however often other plugins read its metrics.
    pub pinned: BTreeSet<Column>,
    /// The patterns of the metrics that it reads.
    pub metrics: Vec<(WildMatch, Period)>,
    /// How often it wants a tick regardless.
    pub wake: Period,
    pub declarations: Arc<Vec<Declaration>>,
}

impl Default for Interest {
    fn default() -> Self {
        Self {
            columns: BTreeMap::new(),
            opened: BTreeSet::new(),
            pinned: BTreeSet::new(),
            metrics: Vec::new(),
            wake: Period::FULL,
            declarations: Arc::default(),
        }
    }
}

impl Interest {
    pub(super) fn add(&mut self, column: Column, period: Period) {
        self.columns.entry(column).and_modify(|known| *known = period.min(*known)).or_insert(period);
    }

    /// Each column with its period, while other plugins read its metrics at the period `driven`.
    pub fn periods(&self, driven: Period) -> impl Iterator<Item = (Column, Period)> {
        let period = move |column, own: Period| if self.pinned.contains(column) { own } else { own.min(driven) };
        self.columns.iter().map(move |(column, own)| (*column, period(column, *own)))
    }

    pub fn reads_events(&self) -> bool {
        self.columns.keys().any(|column| column.table == TableKind::EVENT)
    }

    /// The shortest period at which it reads the metric `name`, if it does.
    pub fn reads(&self, name: &str) -> Option<Period> {
        self.metrics.iter().filter(|(pattern, _)| pattern.matches(name)).map(|(_, period)| *period).min()
    }

    /// The shortest period at which it reads any metric of `producer`, if it does.
    pub fn reads_from(&self, producer: &Self) -> Option<Period> {
        producer.declarations.iter().filter_map(|declaration| self.reads(&declaration.descriptor.name)).min()
    }
}
