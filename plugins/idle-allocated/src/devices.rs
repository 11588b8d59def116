//! What is judged: each GPU as a whole, or else each of its partitions.

use gpulse_plugin::prelude::*;
use gpulse_plugin::{Holders, Holding, Interval, PartitionIdentity};

/// A GPU or a partition, on one tick.
pub struct Device {
    pub id: RowId,
    pub gpu: RowId,
    pub labels: Attributes,
    pub model: Option<String>,
    /// How much of a GPU it is.
    pub share: f64,
    /// How much of all the GPU's partitions it is.
    part_of_gpu: f64,
    /// How many processes it has.
    pub processes: Option<f64>,
    pub holding: Holding,
    pub utilization: Option<f64>,
    /// Whether the utilization was read on this tick.
    pub is_fresh: bool,
}

impl Device {
    /// Whether its own utilization does not say what each holder does, or soon may not.
    pub fn needs_process_utilization(&self) -> bool {
        let has_all = self.holding.sole().is_some_and(|holder| holder.weight >= self.share - 1e-9);
        let speaks_for_holder = has_all && self.utilization.is_some();
        !(self.holding.holders.is_empty() || speaks_for_holder)
    }

    /// How much of an allocation on its GPU lies on this device, from 0 to 1.
    pub fn part_of(&self, interval: &Interval) -> f64 {
        match interval.partition {
            Some(partition) => f64::from(partition == self.id || self.id == self.gpu),
            None => self.part_of_gpu,
        }
    }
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
        let processes = table.number("process.count")?;
        let utilization = table.at(period).number("utilization")?;
        Ok(Self { table, processes, utilization })
    }
}

pub struct Devices {
    gpus: Readings,
    index: Number,
    uuid: Text,
    model: Text,
    state: Text,
    partitions: Readings,
    partition: PartitionIdentity,
    share: Number,
    holders: Holders,
}

impl Devices {
    pub fn open(processes: &Table) -> Result<Self> {
        let gpus = Readings::open("gpu", Period::Sample)?;
        // A MIG instance's utilization takes driver calls of its own, and is the mean since the reading before.
        let partitions = Readings::open("gpu-partition", Period::slow()?)?;
        Ok(Self {
            index: gpus.table.number("index")?,
            uuid: gpus.table.text("uuid")?,
            model: gpus.table.text("name")?,
            state: gpus.table.text("state")?,
            partition: PartitionIdentity::open(&partitions.table)?,
            share: partitions.table.number("share")?,
            holders: Holders::open(processes)?,
            gpus,
            partitions,
        })
    }

    pub fn list(&self, tick: &Tick) -> Vec<Device> {
        let partitions = self.partitions.table.rows();
        let are_parts_fresh = self.partitions.table.read_time(self.partitions.utilization) == Some(tick.time());
        let mut devices = Vec::new();
        for gpu in self.gpus.table.rows() {
            let labels = |subject: &Row| {
                Attributes::of(subject)
                    .with("gpu.index", gpu.get(self.index).map(|index| index as i64))
                    .with("gpu.uuid", gpu.get(self.uuid))
            };
            // A GPU that sleeps is not read, and does no work.
            let asleep = (gpu.get(self.state) == Some("suspended")).then_some(0.0);
            let whole = Device {
                id: gpu.id(),
                gpu: gpu.id(),
                labels: labels(&gpu),
                model: gpu.get(self.model).map(Into::into),
                share: 1.0,
                part_of_gpu: 1.0,
                processes: gpu.get(self.gpus.processes),
                holding: self.holders.of_gpu(gpu.id()),
                utilization: gpu.get(self.gpus.utilization).or(asleep),
                is_fresh: true,
            };
            let own: Vec<Row> = partitions.clone().filter(|it| self.partition.gpu(it) == Some(gpu.id())).collect();
            let share = |partition: &Row| partition.get(self.share).unwrap_or(1.0 / own.len() as f64);
            let part = |partition: &Row| Device {
                id: partition.id(),
                gpu: gpu.id(),
                labels: self.partition.add(labels(partition), partition),
                model: whole.model.clone(),
                share: share(partition),
                part_of_gpu: share(partition) / own.iter().map(share).sum::<f64>(),
                processes: partition.get(self.partitions.processes),
                holding: self.holders.of_partition(gpu.id(), partition.id(), share(partition)),
                utilization: partition.get(self.partitions.utilization),
                is_fresh: are_parts_fresh,
            };
            let parts: Vec<Device> = own.iter().map(part).collect();
            // Some AMD cards give a utilization for the whole card only.
            let is_whole_better = whole.utilization.is_some() && parts.iter().all(|part| part.utilization.is_none());
            if parts.is_empty() || is_whole_better { devices.push(whole) } else { devices.extend(parts) }
        }
        devices
    }

    /// The labels of a GPU, for an allocation of a partition that has since been removed.
    pub fn labels(&self, gpu: RowId) -> Option<Attributes> {
        let gpu = self.gpus.table.rows().by_id(gpu)?;
        let index = gpu.get(self.index).map(|index| index as i64);
        Some(Attributes::of(&gpu).with("gpu.index", index).with("gpu.uuid", gpu.get(self.uuid)))
    }
}
