//! How a GPU is divided among those to whom a scheduler gave it, or else among the owners of its processes.

use std::collections::BTreeMap;

use gpulse_plugin::prelude::*;
use gpulse_plugin::{Holders, Holding, Owner, Owners};

use crate::meter::quantize;

/// One owner's part of a GPU, or of one partition of it.
pub struct Share {
    pub owner: Owner,
    pub partition: Option<Row>,
    /// Its part of the GPU's time, and of its energy. Over a GPU's shares each adds up to 1.
    pub time: f64,
    pub energy: f64,
}

impl Share {
    pub fn whole(owner: Owner) -> Self {
        Self { owner, partition: None, time: 1.0, energy: 1.0 }
    }
}

pub struct Shares {
    holders: Number,
    processes: Table,
    on_gpu: Link,
    on_partition: Link,
    utilization: Number,
    memory: Number,
    owners: Owners,
    allocations: Holders,
    partitions: Table,
    parent: Link,
    pub size: Number,
    pub uuid: Text,
    activity: Number,
}

/// Each owner's parts of a device's time and of its energy.
type Parts = BTreeMap<Owner, (f64, f64)>;

fn add(owners: &mut Parts, owner: Owner, time: f64, energy: f64) {
    let sums = owners.entry(owner).or_default();
    *sums = (sums.0 + time, sums.1 + energy);
}

/// The weights as parts of 1, unless all are zero.
fn parts(weights: Vec<f64>) -> Option<Vec<f64>> {
    let sum: f64 = weights.iter().sum();
    (sum > 0.0).then(|| weights.iter().map(|weight| weight / sum).collect())
}

/// Each share's joules. What rounding leaves over goes to the largest, so that they add up exactly.
pub fn divide(joules: f64, shares: &[Share]) -> Vec<f64> {
    let mut left = joules;
    let take = |share: &Share| {
        let part = quantize(joules * share.energy).min(left);
        left -= part;
        part
    };
    let mut parts: Vec<f64> = shares.iter().map(take).collect();
    if let Some((largest, _)) = parts.iter_mut().zip(shares).max_by(|a, b| a.1.energy.total_cmp(&b.1.energy)) {
        *largest += left;
    }
    parts
}

impl Shares {
    pub fn open(gpus: &Table, period: Period) -> Result<Self> {
        let (processes, partitions) = (Table::open("process")?.at(period), Table::open("gpu-partition")?.at(period));
        Ok(Self {
            holders: gpus.at(period).number("process.count")?,
            on_gpu: processes.link("gpu")?,
            on_partition: processes.link("partition")?,
            utilization: processes.number("utilization")?,
            memory: processes.number("memory.used")?,
            owners: Owners::open(&processes)?,
            allocations: Holders::open(&processes)?,
            parent: partitions.link("gpu")?,
            size: partitions.number("share")?,
            uuid: partitions.text("uuid")?,
            activity: partitions.number("utilization")?,
            processes,
            partitions,
        })
    }

    /// The shares of each of `gpus`, in their order.
    pub fn of_each(&self, gpus: Rows) -> impl Iterator<Item = Vec<Share>> {
        let (mut processes, partitions) = (BTreeMap::<_, Vec<Row>>::new(), self.partitions.rows());
        self.processes.rows().for_each(|it| processes.entry(it.get(self.on_gpu)).or_default().push(it));
        gpus.map(move |gpu| {
            let holding = self.allocations.of_gpu(gpu.id());
            if gpu.get(self.holders).is_none() && !holding.is_allocated {
                return vec![Share::whole(Owner::unknown())];
            }
            let held = processes.remove(&Some(gpu.id())).unwrap_or_default();
            let own: Vec<Row> = partitions.clone().filter(|it| it.get(self.parent) == Some(gpu.id())).collect();
            let is_placed = |process: &Row| partitions.by_id(process.get(self.on_partition)).is_some();
            if own.is_empty() || !held.iter().all(is_placed) {
                self.among(&held, &holding, &Share::whole(Owner::none()))
            } else {
                self.by_partition(gpu.id(), &own, &held)
            }
        })
    }

    /// Time goes by size. Energy goes by the work done, or by size if there was none or some of it is unknown.
    fn by_partition(&self, gpu: RowId, partitions: &[Row], processes: &[Row]) -> Vec<Share> {
        let sizes: Vec<f64> = partitions.iter().map(|it| self.size_of(it, partitions.len())).collect();
        let work = partitions.iter().zip(&sizes).map(|(partition, size)| Some(size * partition.get(self.activity)?));
        let energies = work.collect::<Option<_>>().and_then(parts).unwrap_or_else(|| sizes.clone());
        let rest = |parts: &[f64]| Some(1.0 - parts.iter().sum::<f64>()).filter(|rest| *rest > 1e-9).unwrap_or(0.0);
        let mut shares = vec![Share { time: rest(&sizes), energy: rest(&energies), ..Share::whole(Owner::none()) }];
        for ((partition, time), energy) in partitions.iter().zip(sizes).zip(energies) {
            let held = processes.iter().filter(|process| process.get(self.on_partition) == Some(partition.id()));
            let device = Share { owner: Owner::none(), partition: Some(partition.clone()), time, energy };
            let holding = self.allocations.of_partition(gpu, partition.id(), time);
            shares.extend(self.among(&held.cloned().collect::<Vec<_>>(), &holding, &device));
        }
        shares
    }

    fn size_of(&self, partition: &Row, count: usize) -> f64 {
        partition.get(self.size).unwrap_or(1.0 / count as f64)
    }

    /// Each owner's parts of a device's time and energy: time by its processes' memory, and energy by their work, if
    /// they did any.
    fn by_processes(&self, processes: &[Row]) -> Parts {
        let by = |measure: Number| parts(processes.iter().map(|it| it.get(measure).unwrap_or(0.0)).collect());
        let equal = || vec![1.0 / processes.len() as f64; processes.len()];
        let times = by(self.memory).unwrap_or_else(equal);
        let energies = by(self.utilization).unwrap_or_else(|| times.clone());

        let mut owners = Parts::new();
        for ((process, time), energy) in processes.iter().zip(times).zip(energies) {
            add(&mut owners, self.owners.of(process), time, energy);
        }
        owners
    }

    /// The same for a device that a scheduler has handed out: time by share, and energy by work, if any is measured.
    /// Otherwise it goes by share among the holders that have processes, and without any, as the time does.
    fn by_allocation(&self, holding: &Holding, size: f64, rest: &Owner) -> Parts {
        let work = |processes: &[Row]| processes.iter().filter_map(|it| it.get(self.utilization)).sum::<f64>();
        let mut owners = Parts::new();
        for holder in &holding.holders {
            add(&mut owners, holder.tenant.owner.clone(), holder.weight / size, work(&holder.processes));
        }
        for process in holding.strangers.iter().chain(&holding.unplaced) {
            let owner = holding.sole().map_or_else(|| self.owners.of(process), |holder| holder.tenant.owner.clone());
            add(&mut owners, owner, 0.0, work(std::slice::from_ref(process)));
        }
        let left = 1.0 - owners.values().map(|(time, _)| time).sum::<f64>();
        if left > 1e-9 {
            add(&mut owners, rest.clone(), left, 0.0);
        }
        let is_active =
            |owner: &Owner| holding.holders.iter().any(|it| it.tenant.owner == *owner && !it.processes.is_empty());
        let by_activity =
            || parts(owners.iter().map(|(owner, (time, _))| time * f64::from(is_active(owner))).collect());
        let energies = parts(owners.values().map(|(_, work)| *work).collect()).or_else(by_activity);
        for (at, (time, energy)) in owners.values_mut().enumerate() {
            *energy = energies.as_ref().map_or(*time, |energies| energies[at]);
        }
        owners
    }

    /// Divides the share of a `device` among those who hold it.
    fn among(&self, processes: &[Row], holding: &Holding, device: &Share) -> Vec<Share> {
        let rest = if holding.is_in_doubt { Owner::unknown() } else { device.owner.clone() };
        let mut owners = if holding.is_allocated {
            self.by_allocation(holding, device.time, &rest)
        } else {
            self.by_processes(processes)
        };
        if owners.is_empty() {
            owners.insert(rest, (1.0, 1.0));
        }
        let share = |(owner, (time, energy)): (Owner, (f64, f64))| Share {
            owner,
            partition: device.partition.clone(),
            time: time * device.time,
            energy: energy * device.energy,
        };
        owners.into_iter().map(share).collect()
    }
}
