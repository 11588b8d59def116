//! How a GPU is divided among those to whom a scheduler gave it, or else among the owners of its processes.

mod split;

use std::cell::Cell;

use gpulse_plugin::prelude::*;
use gpulse_plugin::{Billed, Holders, Holding, Interval, Intervals, OnDemand, Owner, Owners};

pub use crate::split::Estimate;
use crate::split::{Claim, parts};

/// One owner's part of a GPU, or of one partition of it.
#[derive(Clone)]
pub struct Share {
    pub owner: Owner,
    pub partition: Option<Row>,
    /// Its part of the GPU's time, and of its energy. Over a GPU's shares each adds up to 1. A vacant share's
    /// energy goes by its time.
    pub time: f64,
    pub energy: f64,
    pub estimate: Option<Estimate>,
    /// What its processes hold, if that is known.
    pub memory: Option<f64>,
    /// Whether it stands for time in which nobody held the device.
    pub is_vacant: bool,
}

impl Share {
    pub fn whole(owner: Owner) -> Self {
        Self { owner, partition: None, time: 1.0, energy: 1.0, estimate: None, memory: None, is_vacant: false }
    }
}

/// The time since the tick before, on one GPU.
#[derive(Clone, Copy)]
pub struct Window {
    pub seconds: f64,
    /// Its end, by [`Billed::now`].
    pub now: f64,
}

impl Window {
    /// The part of the window for which an allocation was held and not suspended.
    fn presence(&self, interval: &Interval) -> f64 {
        let Interval { times, gain, .. } = interval;
        if self.seconds == 0.0 {
            return f64::from(!times.has_ended);
        }
        let start = (self.now - times.age).max(self.now - self.seconds);
        let end = if times.has_ended || times.is_suspended { gain.until } else { self.now };
        let seconds = if times.is_suspended { gain.held.min(end - start) } else { end - start - gain.suspended };
        (seconds / self.seconds).clamp(0.0, 1.0)
    }
}

pub struct Shares {
    listed: Number,
    processes: Table,
    on_gpu: Link,
    on_partition: Link,
    utilization: OnDemand,
    /// Whether a device has had several claims since [`Self::end_tick`].
    is_shared: Cell<bool>,
    memory: Number,
    owners: Owners,
    holders: Holders,
    pub intervals: Intervals,
    partitions: Table,
    parent: Link,
    pub size: Number,
    pub uuid: Text,
    activity: Number,
}

/// Adds to the claim of the same owner, if there is one. They stay in the order of their owners.
fn add(claims: &mut Vec<Claim>, more: Claim) {
    match claims.binary_search_by(|claim| claim.owner.cmp(&more.owner)) {
        Ok(at) => {
            let claim = &mut claims[at];
            claim.time += more.time;
            claim.is_allocated |= more.is_allocated;
            claim.has_processes |= more.has_processes;
            claim.utilization = claim.utilization.zip(more.utilization).map(|(a, b)| a + b);
            claim.memory = claim.memory.zip(more.memory).map(|(a, b)| a + b);
        }
        Err(at) => claims.insert(at, more),
    }
}

impl Shares {
    pub fn open(gpus: &Table, period: Period) -> Result<Self> {
        let processes = Table::open("process")?.at(period);
        let partitions = Table::open("gpu-partition")?.at(period);
        Ok(Self {
            listed: gpus.at(period).number("process.count")?,
            on_gpu: processes.link("gpu")?,
            on_partition: processes.link("partition")?,
            utilization: OnDemand::process_utilization(&processes, period)?,
            is_shared: Cell::new(false),
            memory: processes.number("memory.used")?,
            owners: Owners::open(&processes)?,
            holders: Holders::open(&processes)?,
            intervals: Intervals::open(&processes)?,
            parent: partitions.link("gpu")?,
            size: partitions.number("share")?,
            uuid: partitions.text("uuid")?,
            activity: partitions.number("utilization")?,
            processes,
            partitions,
        })
    }

    pub fn of(&self, gpu: &Row, window: Window, billed: &mut Billed) -> Vec<Share> {
        let holding = self.holders.of_gpu(gpu.id());
        if gpu.get(self.listed).is_none() && !holding.is_allocated {
            return vec![Share::whole(Owner::unknown())];
        }
        let processes: Vec<Row> = self.processes.rows().filter(|it| it.get(self.on_gpu) == Some(gpu.id())).collect();
        let partitions = self.partitions.rows();
        let own: Vec<Row> = partitions.clone().filter(|it| it.get(self.parent) == Some(gpu.id())).collect();
        let is_placed = |process: &Row| partitions.by_id(process.get(self.on_partition)).is_some();
        if own.is_empty() || !processes.iter().all(is_placed) {
            self.among(gpu.id(), &processes, &holding, &Share::whole(Owner::none()), window, billed)
        } else {
            self.by_partition(gpu.id(), &own, &processes, window, billed)
        }
    }

    /// Call it at the end of every tick. Each process's utilization is read only while a device is shared.
    pub fn end_tick(&mut self, tick: &Tick) -> Result<()> {
        self.utilization.need(self.is_shared.take(), tick)
    }

    /// Time goes by size. Energy goes by the work done, or by size if there was none or some of it is unknown.
    fn by_partition(
        &self,
        gpu: RowId,
        own: &[Row],
        processes: &[Row],
        window: Window,
        billed: &mut Billed,
    ) -> Vec<Share> {
        let sizes: Vec<f64> = own.iter().map(|it| it.get(self.size).unwrap_or(1.0 / own.len() as f64)).collect();
        let work = own.iter().zip(&sizes).map(|(partition, size)| Some(size * partition.get(self.activity)?));
        let energies = parts(work).unwrap_or_else(|| sizes.clone());
        let is_estimated = own.len() > 1 && own.iter().any(|partition| partition.get(self.activity).is_none());
        let estimate = is_estimated.then_some(Estimate::Share);
        let rest = |parts: &[f64]| Some(1.0 - parts.iter().sum::<f64>()).filter(|rest| *rest > 1e-9).unwrap_or(0.0);
        let mut shares = vec![Share { time: rest(&sizes), energy: rest(&energies), ..Share::whole(Owner::none()) }];
        for ((partition, time), energy) in own.iter().zip(sizes).zip(energies) {
            let held = processes.iter().filter(|process| process.get(self.on_partition) == Some(partition.id()));
            let device =
                Share { partition: Some(partition.clone()), time, energy, estimate, ..Share::whole(Owner::none()) };
            let holding = self.holders.of_partition(gpu, partition.id(), time);
            shares.extend(self.among(gpu, &held.cloned().collect::<Vec<_>>(), &holding, &device, window, billed));
        }
        shares
    }

    fn claim(&self, owner: Owner, time: f64, processes: &[Row]) -> Claim {
        let sum = |column: Number| processes.iter().map(|process| process.get(column)).sum();
        let utilization = sum(self.utilization.column);
        let memory = sum(self.memory);
        Claim { owner, time, is_allocated: false, has_processes: !processes.is_empty(), utilization, memory }
    }

    /// Without a scheduler, time goes by the processes' memory.
    fn by_processes(&self, processes: &[Row]) -> Vec<Claim> {
        let equal = || vec![1.0 / processes.len() as f64; processes.len()];
        let times = parts(processes.iter().map(|process| process.get(self.memory))).unwrap_or_else(equal);
        let mut claims = Vec::new();
        for (process, time) in processes.iter().zip(times) {
            add(&mut claims, self.claim(self.owners.of(process), time, std::slice::from_ref(process)));
        }
        claims
    }

    /// With one, time goes by share. It also gives the part of the window in which anybody held the `device`.
    fn by_allocation(
        &self,
        holding: &Holding,
        intervals: &[&Interval],
        device: &Share,
        window: Window,
    ) -> (Vec<Claim>, f64) {
        let mut claims = Vec::new();
        let mut held = 0.0_f64;
        for holder in holding.holders.iter().filter(|_| holding.is_allocated) {
            let interval = Interval::behind(holding, holder, intervals.iter().copied());
            let presence = interval.map_or(1.0, |interval| window.presence(interval));
            held = held.max(presence);
            let time = presence * holder.weight / device.time;
            let claim = self.claim(holder.tenant.owner.clone(), time, &holder.processes);
            add(&mut claims, Claim { is_allocated: true, ..claim });
        }
        for interval in intervals.iter().filter(|it| it.times.has_ended && window.presence(it) > 0.0) {
            let part = interval.share.map_or(1.0, |share| (share / device.time).min(1.0));
            held += window.presence(interval);
            // Its processes have gone, and with them all word of what they did.
            let claim = self.claim(interval.tenant.owner.clone(), window.presence(interval) * part, &[]);
            add(&mut claims, Claim { is_allocated: true, utilization: None, memory: None, ..claim });
        }
        let unallocated = holding.holders.iter().filter(|_| !holding.is_allocated).flat_map(|it| &it.processes);
        for process in holding.strangers.iter().chain(&holding.unplaced).chain(unallocated) {
            let owner = holding.sole().map_or_else(|| self.owners.of(process), |holder| holder.tenant.owner.clone());
            let claim = self.claim(owner, 0.0, std::slice::from_ref(process));
            held = if claim.utilization.is_some_and(|work| work > 0.0) { 1.0 } else { held };
            add(&mut claims, claim);
        }
        (claims, held.min(1.0))
    }

    /// Divides the share of a `device` among those who hold it.
    fn among(
        &self,
        gpu: RowId,
        processes: &[Row],
        holding: &Holding,
        device: &Share,
        window: Window,
        billed: &mut Billed,
    ) -> Vec<Share> {
        let partition = device.partition.as_ref().map(Row::id);
        let is_here = |it: &&Interval| partition.is_none() || it.partition.is_none() || it.partition == partition;
        let intervals: Vec<&Interval> = self.intervals.on(gpu).filter(is_here).collect();
        for holder in &holding.holders {
            if Interval::behind(holding, holder, intervals.iter().copied()).is_none() {
                billed.count(partition.unwrap_or(gpu), &holder.tenant, window.seconds);
            }
        }

        let (mut claims, held) = if holding.is_allocated || intervals.iter().any(|it| window.presence(it) > 0.0) {
            self.by_allocation(holding, &intervals, device, window)
        } else {
            (self.by_processes(processes), 1.0)
        };
        let rest = if holding.may_have_others { Owner::unknown() } else { device.owner.clone() };
        let claimed: f64 = claims.iter().map(|claim| claim.time).sum();
        if held - claimed > 1e-9 {
            add(&mut claims, self.claim(rest.clone(), held - claimed, &[]));
        }
        for claim in claims.iter_mut().filter(|_| held > 0.0) {
            claim.time /= claimed.max(held);
        }

        self.is_shared.update(|is_shared| is_shared || claims.len() > 1);
        let vacant = 1.0 - held;
        let (energies, estimate) = split::energy(&claims);
        let share = |owner: Owner, time: f64, energy: f64| Share {
            owner,
            partition: device.partition.clone(),
            time: time * device.time,
            energy: energy * device.energy,
            estimate: estimate.max(device.estimate),
            memory: None,
            is_vacant: false,
        };
        let of_claim = |(claim, energy): (Claim, f64)| Share {
            memory: claim.memory,
            ..share(claim.owner, claim.time * held, energy * (1.0 - vacant))
        };
        let mut shares: Vec<Share> = claims.into_iter().zip(energies).map(of_claim).collect();
        if held < 1.0 {
            shares.push(Share { estimate: None, is_vacant: true, ..share(rest, 1.0 - held, vacant) });
        }
        shares
    }
}
