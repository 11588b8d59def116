//! Costly readings, which are taken between full ticks only while something depends on them.

use std::time::Duration;

use crate::{Number, Period, Result, Row, Table, Tick};

/// A number column that is read on full ticks, and more often while it is needed.
///
/// The host reads a column at the shortest period at which the plugin has it open. So this opens it a second time, and
/// closes that again. A recording costs nothing to read, so there it is always needed.
pub struct OnDemand {
    /// Absent on the ticks on which it is not read, unless it is needed.
    pub column: Number,
    table: Table,
    name: String,
    period: Period,
    is_replay: bool,
    /// For how long it goes on being read after the last need, and how much of that is left.
    linger: Duration,
    left: Duration,
    again: Option<(Period, Table)>,
}

impl OnDemand {
    /// While needed it is read at `period`, and then for `linger` more periods, as needs come in runs.
    pub fn open(table: &Table, name: &str, period: Period, linger: u32) -> Result<Self> {
        Self::of(table.at(Period::Full).number(name)?, table, name, period, linger)
    }

    fn of(column: Number, table: &Table, name: &str, period: Period, linger: u32) -> Result<Self> {
        let mut opened = Self {
            column,
            table: table.clone(),
            name: name.into(),
            period,
            is_replay: is_replay()?,
            linger: if let Period::Every(length) = period { length * linger } else { Duration::MAX },
            left: Duration::ZERO,
            again: None,
        };
        opened.read_at(opened.is_replay.then_some(period))?;
        Ok(opened)
    }

    /// The `utilization` of the `process` table. It takes NVML five times as long as the GPU's own, which says the same
    /// as long as the GPU has one holder. So a reader of this plugin's metrics is no reason to read it.
    pub fn process_utilization(processes: &Table, period: Period) -> Result<Self> {
        let name = "utilization";
        Self::of(processes.at(Period::Full).pinned_number(name)?, processes, name, period, 60)
    }

    pub fn get(&self, row: &Row) -> Option<f64> {
        row.get(self.column)
    }

    /// Whether it was read on this tick.
    pub fn is_read(&self, tick: &Tick) -> bool {
        tick.is_full() || self.table.read_time(self.column) == Some(tick.time())
    }

    /// Call it on every tick. The readings begin or end with the next.
    pub fn need(&mut self, is_needed: bool, tick: &Tick) -> Result<()> {
        self.left = if is_needed { self.linger } else { self.left.saturating_sub(tick.elapsed()) };
        self.read_at((self.is_replay || !self.left.is_zero()).then_some(self.period))
    }

    /// In place of [`Self::need`]: it is needed, and already on the next sample.
    pub fn need_at_once(&mut self) -> Result<()> {
        self.left = self.linger;
        self.read_at(Some(Period::Sample))
    }

    fn read_at(&mut self, period: Option<Period>) -> Result<()> {
        if period != self.again.as_ref().map(|(period, _)| *period) {
            self.again = None;
            if let Some(period) = period {
                let table = Table::open(self.table.name())?;
                table.at(period).number(&self.name)?;
                self.again = Some((period, table));
            }
        }
        Ok(())
    }
}

/// Whether the readings come from a recording.
pub fn is_replay() -> Result<bool> {
    let resource = Table::open("resource")?;
    let attributes = resource.pairs("attributes")?;
    Ok(resource.rows().any(|own| own.get(attributes).iter().any(|(key, _)| key == "gpulse.replayed")))
}
