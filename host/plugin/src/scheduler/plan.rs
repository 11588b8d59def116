//! From what the derive plugins have asked for: the order to run them in, how often, and the columns to read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Interest, Period};
use gpulse_model::catalogue::gpu;
use gpulse_model::{ColumnSet, TableKind};

#[derive(Default)]
pub struct Plan {
    /// The plugins of one level read only those of earlier levels.
    pub levels: Vec<Vec<(Arc<str>, Schedule)>>,
    /// The columns that are wanted at each period. One can be wanted at several.
    pub demand: BTreeMap<Period, ColumnSet>,
}

/// When one plugin runs.
pub struct Schedule {
    /// The periods at which it is due, the shortest first.
    pub periods: Vec<Period>,
    /// How often other plugins read its metrics. Its columns are read at least that often, unless pinned.
    pub driven: Period,
}

/// Plugins that read each other's metrics.
#[derive(Debug, thiserror::Error)]
#[error("it would close a cycle of plugins that read each other's metrics: {}", .0.join(", "))]
pub struct Cycle(Vec<Arc<str>>);

impl Plan {
    pub fn new(plugins: &[(&Arc<str>, &Interest)]) -> Result<Self, Cycle> {
        let all = || 0..plugins.len();
        let inputs: Vec<Vec<(usize, Period)>> = all()
            .map(|reader| {
                let others = all().filter(|producer| *producer != reader && !plugins[reader].1.metrics.is_empty());
                others
                    .filter_map(|producer| Some((producer, plugins[reader].1.reads_from(plugins[producer].1)?)))
                    .collect()
            })
            .collect();

        let mut levels = Vec::<Vec<usize>>::new();
        let mut left = all().collect::<Vec<_>>();
        let reads = |reader: usize, producer: usize| inputs[reader].iter().any(|(input, _)| *input == producer);
        while !left.is_empty() {
            let (ready, waiting): (Vec<_>, Vec<_>) =
                left.iter().partition(|reader| !left.iter().any(|producer| reads(**reader, *producer)));
            if ready.is_empty() {
                let is_read = |producer: &&usize| left.iter().any(|reader| reads(*reader, **producer));
                return Err(Cycle(left.iter().filter(is_read).map(|member| plugins[*member].0.clone()).collect()));
            }
            levels.push(ready);
            left = waiting;
        }

        // A reader's period passes to its producers, to theirs, and to all of their columns.
        let mut driven = vec![Period::FULL; plugins.len()];
        for reader in levels.iter().rev().flatten() {
            for (producer, period) in &inputs[*reader] {
                driven[*producer] = driven[*producer].min(*period).min(driven[*reader]);
            }
        }
        let mut plan = Self::default();
        for level in levels {
            let schedule = |position: usize| {
                let (name, interest) = plugins[position];
                plan.add_demand(interest, driven[position]);
                let mut periods: Vec<Period> = interest.columns.values().copied().collect();
                periods.extend(
                    interest.metrics.iter().map(|(_, period)| *period).chain([interest.wake, driven[position]]),
                );
                periods.sort();
                periods.dedup();
                (name.clone(), Schedule { periods, driven: driven[position] })
            };
            let level = level.into_iter().map(schedule).collect();
            plan.levels.push(level);
        }
        Ok(plan)
    }

    /// Has the columns of `interest` read, while other plugins read its metrics at the period `driven`.
    pub fn add_demand(&mut self, interest: &Interest, driven: Period) {
        for (column, period) in interest.periods(driven).filter(|(column, _)| column.table != TableKind::RESOURCE) {
            // Events come with every sample, so asking for them is asking for samples, and for the GPUs' states in them.
            let is_event = column.table == TableKind::EVENT;
            let demand = self.demand.entry(if is_event { Period::SAMPLE } else { period }).or_default();
            demand.insert(column);
            if is_event {
                demand.insert(gpu::STATE);
            }
        }
    }
}
