//! What is judged: each GPU as a whole, or else each of its partitions.

use gpulse_plugin::prelude::*;
use gpulse_plugin::{Holders, Holding, PartitionIdentity};

/// A GPU or a partition, on one tick.
pub struct Device {
    pub id: RowId,
    pub labels: Attributes,
    /// How much of a GPU it is.
    pub share: f64,
    /// How many processes it has.
    pub processes: Option<f64>,
    pub holding: Holding,
    pub utilization: Option<f64>,
}

/// The columns that both tables have.
struct Readings {
    table: Table,
    processes: Number,
    utilization: Number,
}

impl Readings {
    fn open(name: &str, period: Period) -> Result<Self> {
        let table = Table::open(name)?;
        let (processes, utilization) = (table.number("process.count")?, table.at(period).number("utilization")?);
        Ok(Self { table, processes, utilization })
    }

    fn device(&self, row: &Row, labels: Attributes, share: f64, holding: Holding) -> Device {
        let (processes, utilization) = (row.get(self.processes), row.get(self.utilization));
        Device { id: row.id(), labels, share, processes, holding, utilization }
    }
}

pub struct Devices {
    gpus: Readings,
    index: Number,
    uuid: Text,
    partitions: Readings,
    partition: PartitionIdentity,
    share: Number,
    holders: Holders,
}

impl Devices {
    pub fn open(processes: &Table) -> Result<Self> {
        // A MIG instance's utilization takes driver calls of its own, and is the mean since the reading before.
        let (gpus, partitions) =
            (Readings::open("gpu", Period::Sample)?, Readings::open("gpu-partition", Period::slow()?)?);
        Ok(Self {
            index: gpus.table.number("index")?,
            uuid: gpus.table.text("uuid")?,
            partition: PartitionIdentity::open(&partitions.table)?,
            share: partitions.table.number("share")?,
            holders: Holders::open(processes)?,
            gpus,
            partitions,
        })
    }

    pub fn list(&self) -> Vec<Device> {
        let (partitions, mut devices) = (self.partitions.table.rows(), Vec::new());
        for gpu in self.gpus.table.rows() {
            let labels = |subject: &Row| {
                Attributes::of(subject)
                    .with("gpu.index", gpu.get(self.index).map(|index| index as i64))
                    .with("gpu.uuid", gpu.get(self.uuid))
            };
            let whole = self.gpus.device(&gpu, labels(&gpu), 1.0, self.holders.of_gpu(gpu.id()));
            let own: Vec<Row> = partitions.clone().filter(|it| self.partition.gpu(it) == Some(gpu.id())).collect();
            let part = |partition: &Row| {
                let share = partition.get(self.share).unwrap_or(1.0 / own.len() as f64);
                let holding = self.holders.of_partition(gpu.id(), partition.id(), share);
                self.partitions.device(partition, self.partition.add(labels(partition), partition), share, holding)
            };
            let parts: Vec<Device> = own.iter().map(part).collect();
            // Some AMD cards give a utilization for the whole card only.
            let is_whole_better = whole.utilization.is_some() && parts.iter().all(|part| part.utilization.is_none());
            if parts.is_empty() || is_whole_better { devices.push(whole) } else { devices.extend(parts) }
        }
        devices
    }
}
