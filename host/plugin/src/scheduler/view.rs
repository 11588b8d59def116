//! What one plugin sees of the tables. A column that is read more often for another plugin is not fresher for this one,
//! so its output is the same whichever others run.

use super::sample::Sample;
use crate::{Interest, Period};
use gpulse_model::catalogue::gpu;
use gpulse_model::{ColumnSet, TableKind, Tables};

#[derive(Default)]
pub struct View {
    pub tables: Tables,
}

impl View {
    /// Whether the host reads this plugin's held columns again on this tick, because of an event on the one before.
    /// Only a plugin that looks at every sample can count on when that is.
    pub fn is_reread(interest: &Interest, sample: Sample<'_>) -> bool {
        sample.events.follows_event()
            && (interest.reads_events() || interest.columns.values().any(|period| *period == Period::SAMPLE))
    }

    /// Takes what was read for `interest` in this sample. `driven` is the period at which other plugins read its metrics.
    pub fn update(&mut self, interest: &Interest, driven: Period, has_events: bool, sample: Sample<'_>) {
        let Sample { tick, tables, .. } = sample;
        if tick.is_full {
            return self.tables.catch_up(tables);
        }
        let is_reread = Self::is_reread(interest, sample);
        let is_due = |period: Period| period.is_due(tick.places.0, tick.places.1);
        let [mut opened, mut due, mut held] = std::array::from_fn(|_| ColumnSet::default());
        for (column, period) in interest.periods(driven) {
            if matches!(column.table, TableKind::RESOURCE | TableKind::EVENT) {
                continue;
            }
            opened.insert(column);
            if period != Period::FULL {
                held.insert(column);
                if is_reread || is_due(period) || is_due(interest.columns[&column]) {
                    due.insert(column);
                }
            }
        }
        // An event can be about a GPU that has just come, or whose state has just changed.
        if has_events {
            due.insert(gpu::STATE);
        }
        self.tables.follow(tables, tick.time, &opened, &due, &held);
    }
}
