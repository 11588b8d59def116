//! The real machine: its GPUs, their processes and events, and the node.

use async_trait::async_trait;

use super::driver::Reading;
use super::events::Event;
use super::gpus::Gpus;
use super::states::States;
use super::{Finding, Source};
use crate::config::Settings;
use crate::table::catalogue::{gpu, partition};
use crate::table::{ColumnSet, Row, TableKind, Timestamp};

pub struct Machine {
    gpus: Gpus,
    states: States,
}

impl Machine {
    pub fn new(settings: &Settings) -> Self {
        Self { gpus: Gpus::new(settings), states: States::default() }
    }
}

#[async_trait(?Send)]
impl Source for Machine {
    async fn sample(&mut self, time: Timestamp, due: &ColumnSet) -> Vec<Row> {
        let gpus = self.gpus.sample(due).await;
        let mut events = self.states.follow(&gpus);
        let mut readings: Vec<Reading> = gpus.into_iter().map(|(reading, _)| reading).collect();
        for reading in &mut readings {
            events.extend(reading.xids.drain(..).map(|xid| Event::xid(Some(reading.gpu.id), xid)));
        }

        let (mut rows, mut partitions) = (Vec::new(), Vec::new());
        for mut reading in readings {
            count_processes(&mut reading, due);
            rows.extend(due.touches(TableKind::Gpu).then_some(reading.gpu));
            partitions.extend(reading.partitions.into_iter().filter(|_| due.touches(TableKind::Partition)));
        }
        rows.extend(partitions);
        rows.extend(events.into_iter().enumerate().map(|(place, event)| event.into_row(time, place)));
        rows
    }

    fn findings(&self) -> Vec<Finding> {
        [self.gpus.findings(), self.states.findings()].concat()
    }
}

/// Fills the `process.count` columns that are due.
fn count_processes(reading: &mut Reading, due: &ColumnSet) {
    let count = |partition: Option<_>| {
        let processes = reading.processes.as_ref().map_err(Clone::clone)?.iter();
        let held = processes.filter(|process| partition.is_none() || process.partition == partition);
        let pids: std::collections::HashSet<_> = held.map(|process| process.pid).collect();
        Ok(pids.len() as f64)
    };
    if due.contains(gpu::PROCESS_COUNT) {
        reading.gpu.set(gpu::PROCESS_COUNT, count(None));
    }
    if due.contains(partition::PROCESS_COUNT) {
        reading.partitions.iter_mut().for_each(|row| _ = row.set(partition::PROCESS_COUNT, count(Some(row.id))));
    }
}
