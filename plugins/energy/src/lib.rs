//! Energy and cost, by GPU and by owner.
//!
//! The energy counter is read on the same ticks as the process lists, so each interval's joules (`meter`) are divided by
//! the work that was done in that interval (`shares`), and then priced (`cost`).

mod cost;
mod meter;
mod shares;

use std::collections::BTreeMap;
use std::time::Duration;

use cost::{Cost, IdleSeconds};
use gpulse_plugin::prelude::*;
use gpulse_plugin::{GpuIdentity, Owner};
use meter::Meter;
use serde::{Deserialize, Serialize};
use shares::{Share, Shares};

struct Energy {
    gpus: Table,
    gpu: GpuIdentity,
    energy: Number,
    power: Number,
    shares: Shares,
    cost: Option<Cost>,
    total: Counter,
    by_owner: Counter,
    saved: Saved,
}

/// A case for each layout, so that a later version can still read this one.
#[derive(Serialize, Deserialize)]
enum Saved {
    V1(BTreeMap<RowId, Meter>, IdleSeconds),
}

/// A counter whose series end when a full tick does not record them: when their owner has gone, or the readings have.
fn counter(name: &str, unit: &str, description: &str) -> Result<Counter> {
    Metric::new(name).unit(unit).description(description).expire(Duration::ZERO).counter()
}

impl Energy {
    fn account(&self, gpu: &Row, meter: &mut Meter, mut shares: Vec<Share>, idle: &IdleSeconds, tick: &Tick) {
        let (labels, seconds) = (self.gpu.of(gpu), tick.elapsed().as_secs_f64());
        let used = meter.read(gpu.get(self.energy), gpu.get(self.power), seconds, tick.observed().is_some());
        if seconds > 0.0 && used.as_ref().is_some_and(|used| used.spans_gap) {
            shares.iter_mut().for_each(|share| (share.time, share.energy) = (0.0, 0.0));
            shares.push(Share::whole(Owner::unknown()));
        }
        let joules = used.map(|used| used.joules);
        let source = if meter.has_counter() { "counter" } else { "power" };
        self.total.add(&labels.and("hw.type", "gpu").with("gpu.energy.source", source), joules);
        self.by_owner.add(&Owner::none().add(labels.clone()), joules.map(|_| 0.0));

        for (share, part) in shares.iter().zip(shares::divide(joules.unwrap_or(0.0), &shares)) {
            let (labels, joules) = (share.owner.add(labels.clone()), joules.map(|_| part));
            self.by_owner.add(&labels, joules);
            if let Some(cost) = &self.cost {
                let idle = self.idle_part(gpu, share, idle, seconds);
                cost.charge(&labels, joules, share.time * seconds, idle);
            }
        }
    }

    /// The part of the last `seconds` for which the share's GPU or partition was allocated and idle.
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
        let (gpus, period) = (Table::open("gpu")?, Period::slow()?);
        Ok(Self {
            gpu: GpuIdentity::open(&gpus)?,
            energy: gpus.at(period).number("energy")?,
            power: gpus.at(Period::Full).number("power")?,
            shares: Shares::open(&gpus, period)?,
            cost: Cost::open(settings, period)?,
            total: counter("hw.energy", "J", "Energy used by the GPU")?,
            by_owner: counter("hw.gpu.owner.energy", "J", "The owner's share of the GPU's energy")?,
            saved: Saved::V1(BTreeMap::new(), IdleSeconds::new()),
            gpus,
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let fresh = Saved::V1(BTreeMap::new(), IdleSeconds::new());
        let Saved::V1(mut before, mut idle_totals) = std::mem::replace(&mut self.saved, fresh);
        // A new agent's counters start at zero, so what was used while none ran is not theirs.
        if tick.elapsed().is_zero() {
            before.clear();
        }
        let idle = self.cost.as_ref().map(|cost| cost.idle_since(&mut idle_totals)).unwrap_or_default();

        let (gpus, mut meters, mut integrates) = (self.gpus.rows(), BTreeMap::new(), false);
        for (gpu, shares) in gpus.clone().zip(self.shares.of_each(gpus)) {
            let mut meter = before.remove(&gpu.id()).unwrap_or_default();
            self.account(&gpu, &mut meter, shares, &idle, tick);
            integrates |= !meter.has_counter() && gpu.get(self.power).is_some();
            meters.insert(gpu.id(), meter);
        }
        // Only a node with a card that has no counter pays for reading the power on every sample.
        if integrates && tick.is_full() {
            self.power = self.gpus.at(Period::Sample).number("power")?;
        }
        self.saved = Saved::V1(meters, idle_totals);
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(Energy);
