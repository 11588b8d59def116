//! Energy and cost, by GPU and by owner.
//!
//! Each window between two readings of the processes is divided by the work that was done in it (`gpulse_shares`). When
//! the counter is next read (`meter`), its joules go to those windows (`windows`), and are priced (`cost`).

mod cost;
mod meter;
#[cfg(test)]
mod tests;
mod windows;

use std::collections::BTreeMap;
use std::time::Duration;

use cost::{Cost, IdleSeconds};
use gpulse_plugin::prelude::*;
use gpulse_plugin::{Billed, GpuIdentity, OnDemand, Owner};
use gpulse_shares::{Share, Shares, Window};
use meter::Meter;
use serde::{Deserialize, Serialize};
use windows::{Part, Windows};

/// After a change of owner, the counter is read at the end of so many more windows.
const LINGER: u32 = 6;

struct Energy {
    gpus: Table,
    gpu: GpuIdentity,
    energy: OnDemand,
    power: Number,
    shares: Shares,
    cost: Option<Cost>,
    total: Counter,
    by_owner: Counter,
    estimated: Counter,
    saved: Saved,
}

/// A case for each layout, so that a later version can still read this one.
#[derive(Serialize, Deserialize)]
enum Saved {
    V1(BTreeMap<RowId, Meter>, IdleSeconds),
    V2(Memory),
    V3(Memory, BTreeMap<RowId, Windows>),
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    meters: BTreeMap<RowId, Meter>,
    idle_totals: IdleSeconds,
    billed: Billed,
    /// By GPU: what it drew when it last had no holder, or the least that it has drawn since.
    resting_watts: BTreeMap<RowId, f64>,
}

impl Saved {
    fn take(&mut self) -> (Memory, BTreeMap<RowId, Windows>) {
        match std::mem::replace(self, Self::V2(Memory::default())) {
            Self::V1(meters, idle_totals) => (Memory { meters, idle_totals, ..Memory::default() }, BTreeMap::new()),
            Self::V2(memory) => (memory, BTreeMap::new()),
            Self::V3(memory, windows) => (memory, windows),
        }
    }
}

/// A counter whose series end when a full tick does not record them: when their owner has gone, or the readings have.
fn counter(name: &str, unit: &str, description: &str) -> Result<Counter> {
    Metric::new(name).unit(unit).description(description).expire(Duration::ZERO).counter()
}

impl Energy {
    /// Accounts for the window that this tick ends, and says whether it was steady.
    fn account(
        &self,
        gpu: &Row,
        (meter, windows): (&mut Meter, &mut Windows),
        memory: &mut Memory,
        idle: &IdleSeconds,
        tick: &Tick,
    ) -> bool {
        let seconds = tick.elapsed().as_secs_f64();
        let is_observed = tick.observed().is_some();
        let power = gpu.get(self.power);
        windows.unread += seconds;
        let is_read = self.energy.is_read(tick) || !meter.has_counter();
        let read = || meter.read(self.energy.get(gpu), power, std::mem::take(&mut windows.unread), is_observed);
        let used = is_read.then(read).flatten();
        let spans_gap =
            seconds > 0.0 && if is_read { used.as_ref().is_some_and(|it| it.spans_gap) } else { !is_observed };

        let mut shares = self.shares.of(gpu, Window { seconds, now: memory.billed.now() }, &mut memory.billed);
        if spans_gap {
            for share in &mut shares {
                *share = Share { time: 0.0, energy: 0.0, estimate: None, ..share.clone() };
            }
            shares.push(Share::whole(Owner::unknown()));
        }
        let parts = self.charge_time(gpu, &shares, seconds, spans_gap, idle);
        if is_read && used.is_none() {
            windows.keep_steady();
            return false;
        }
        let is_steady = windows.add(seconds, power, spans_gap, parts);
        if let Some(used) = used {
            let labels = self.gpu.of(gpu);
            let mut resting = memory.resting_watts.remove(&gpu.id());
            let source = if meter.has_counter() { "counter" } else { "power" };
            self.total.add(&labels.and("hw.type", "gpu").with("gpu.energy.source", source), used.joules);
            self.record(&labels, windows.close(used.joules, &mut resting));
            memory.resting_watts.extend(resting.map(|watts| (gpu.id(), watts)));
        }
        is_steady
    }

    fn record(&self, of_gpu: &Attributes, parts: Vec<(Part, f64)>) {
        self.by_owner.add(&Owner::none().add(of_gpu.clone()), 0.0);
        for (part, joules) in parts {
            let labels = part.owner.add(of_gpu.clone());
            self.by_owner.add(&labels, joules);
            if let Some(estimate) = part.estimate.filter(|_| joules > 0.0) {
                self.estimated.add(&labels.and("gpu.energy.basis", estimate.name()), joules);
            }
            if let Some(cost) = &self.cost {
                cost.charge_energy(&labels, joules, part.idle);
            }
        }
    }

    /// Charges for the window's time, and gives the parts that wait for its energy.
    fn charge_time(&self, gpu: &Row, shares: &[Share], seconds: f64, spans_gap: bool, idle: &IdleSeconds) -> Vec<Part> {
        let Some(cost) = &self.cost else { return shares.iter().map(|share| Part::of(share, None)).collect() };
        let labels = self.gpu.of(gpu);
        let mut scheduled = self.scheduled_seconds(gpu);
        let gap = (seconds - scheduled.values().sum::<f64>()).max(0.0);
        let vacant: f64 = shares.iter().filter(|share| share.is_vacant).map(|share| share.time).sum();
        let charge = |share: &Share| {
            let by_ticks = share.time * if spans_gap { gap } else { seconds };
            let gpu_seconds = scheduled.get_mut(&share.owner).map_or(by_ticks, std::mem::take);
            let held = if share.partition.is_none() { seconds * (1.0 - vacant) } else { seconds };
            let idle = self.idle_part(gpu, share, idle, held);
            cost.charge_time(&share.owner.add(labels.clone()), gpu_seconds, idle);
            Part::of(share, idle)
        };
        let parts = shares.iter().map(charge).collect();
        // The word of these came after they had gone.
        for (owner, gpu_seconds) in scheduled.into_iter().filter(|(_, seconds)| *seconds > 0.0) {
            cost.charge_time(&owner.add(labels.clone()), gpu_seconds, None);
        }
        parts
    }

    /// The GPU-seconds that each owner has gained by its scheduler's times.
    fn scheduled_seconds(&self, gpu: &Row) -> BTreeMap<Owner, f64> {
        let mut owners = BTreeMap::new();
        for interval in self.shares.intervals.on(gpu.id()) {
            if let Some(share) = interval.share {
                *owners.entry(interval.tenant.owner.clone()).or_default() += interval.gain.held * share;
            }
        }
        owners
    }

    /// The part of the `seconds` for which the share's GPU or partition was held in which it was idle.
    fn idle_part(&self, gpu: &Row, share: &Share, idle: &IdleSeconds, seconds: f64) -> Option<f64> {
        let of_partition = share.partition.as_ref().and_then(|partition| {
            Some((idle.get(partition.get(self.shares.uuid)?)?, partition.get(self.shares.size)?))
        });
        let (idle, size) = of_partition.or_else(|| Some((idle.get(&self.gpu.id(gpu))?, 1.0)))?;
        (share.owner != Owner::none()).then(|| if *idle > 0.0 { (idle / (size * seconds)).min(1.0) } else { 0.0 })
    }
}

impl Derive for Energy {
    fn describe(manifest: &Manifest) -> Result<()> {
        Cost::describe(manifest)
    }

    fn start(settings: &Settings) -> Result<Self> {
        let gpus = Table::open("gpu")?;
        let period = Period::slow()?;
        let estimated = "The part of the owner's energy that was divided without knowing who did the work";
        Ok(Self {
            gpu: GpuIdentity::open(&gpus)?,
            energy: OnDemand::open(&gpus, "energy", period, LINGER)?,
            power: gpus.at(period).number("power")?,
            shares: Shares::open(&gpus, period)?,
            cost: Cost::open(settings, period)?,
            total: counter("hw.energy", "J", "Energy used by the GPU")?,
            by_owner: counter("hw.gpu.owner.energy", "J", "The owner's share of the GPU's energy")?,
            estimated: counter("hw.gpu.owner.energy.estimated", "J", estimated)?,
            saved: Saved::V2(Memory::default()),
            gpus,
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let (mut memory, mut windows) = self.saved.take();
        let mut before = std::mem::take(&mut memory.meters);
        // A new agent's counters start at zero, so what was used while none ran is not theirs.
        if tick.elapsed().is_zero() {
            before.clear();
            windows.clear();
        }
        let idle = self.cost.as_ref().map(|cost| cost.idle_since(&mut memory.idle_totals)).unwrap_or_default();
        self.shares.intervals.advance(tick, &mut memory.billed);

        let mut integrates = false;
        let mut is_steady = true;
        for gpu in self.gpus.rows() {
            let mut meter = before.remove(&gpu.id()).unwrap_or_default();
            let of_gpu = (&mut meter, windows.entry(gpu.id()).or_default());
            is_steady &= self.account(&gpu, of_gpu, &mut memory, &idle, tick);
            integrates |= !meter.has_counter() && gpu.get(self.power).is_some();
            memory.meters.insert(gpu.id(), meter);
        }
        memory.resting_watts.retain(|gpu, _| memory.meters.contains_key(gpu));
        windows.retain(|gpu, _| memory.meters.contains_key(gpu));
        match windows.values().any(Windows::awaits_counter) {
            true => self.energy.need_at_once()?,
            false => self.energy.need(!is_steady, tick)?,
        }
        // Only a node with a card that has no counter pays for reading the power on every sample.
        if integrates && tick.is_full() {
            self.power = self.gpus.at(Period::Sample).number("power")?;
        }
        self.saved = Saved::V3(memory, windows);
        self.shares.end_tick(tick)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(Energy);
