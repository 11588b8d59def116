//! GPUs that a pod, a job or a process holds but does not use. Time without a reading is unknown: it is neither idle
//! nor busy.
//!
//! A partitioned GPU is judged by its partitions, whose time counts by their share of it.

mod devices;
mod owners;
mod state;
#[cfg(test)]
mod tests;
mod timeline;
mod usage;

use std::collections::BTreeMap;
use std::time::Duration;

use devices::{Device, Devices};
use gpulse_plugin::prelude::*;
use gpulse_plugin::{Interval, Intervals, OnDemand, Owner};
use owners::{OwnerTimes, interval_of, is_exclusive};
use state::{Memory, Saved, Stretches};
use timeline::{Activity, Timeline};
use usage::{Judge, Usage};

/// Beyond this many, the clocks of absent holders are dropped even while the scheduler cannot say that they have gone.
const MOST_STRETCHES: usize = 1024;

struct IdleAllocated {
    devices: Devices,
    intervals: Intervals,
    owners: OwnerTimes,
    judge: Judge,
    process_utilization: OnDemand,
    window: Duration,
    flag: Gauge,
    duration: Gauge,
    count: Gauge,
    idle_time: Counter,
    allocated_time: Counter,
    unknown_time: Counter,
    saved: Saved,
}

impl IdleAllocated {
    fn extend_timeline(&self, device: &Device, memory: &mut Memory, keep_from: f64, tick: &Tick) {
        let now = memory.billed.now();
        let activity = match device.utilization.map(|utilization| self.judge.utilization(utilization)) {
            _ if tick.observed().is_none() => Some(Activity::Unobserved),
            _ if !device.is_fresh => None,
            Some(Usage::Busy) => Some(Activity::Busy),
            Some(_) => Some(Activity::Idle),
            None => Some(Activity::Unmeasured),
        };
        let timeline = memory.timelines.entry(device.id).or_insert_with(|| Timeline::starting_at(now));
        if let Some(activity) = activity {
            timeline.record(activity, now, keep_from);
        }
    }

    /// Counts the tick for a device, and gives for how long it has been idle, if that is known.
    fn count(&self, device: &Device, intervals: &[&Interval], memory: &mut Memory, tick: &Tick) -> Option<Duration> {
        let labels = &device.labels;
        let holding = &device.holding;
        let timed = || holding.holders.iter().map(|holder| interval_of(device, holder, intervals));
        let is_suspended = holding.is_allocated && timed().all(|it| it.is_some_and(|it| it.times.is_suspended));
        let usage = if is_suspended { Usage::Free } else { self.judge.device(device) };

        // The first idle sample only starts the clock: when in the time before it the work stopped is not known.
        let is_observed = tick.observed().is_some();
        let was_idle = is_observed && usage == Usage::Idle && memory.stretches.contains_key(&device.id);
        let is_held = !is_suspended && (holding.is_allocated || device.processes.is_some_and(|count| count > 0.0));
        // The time of a holder that has all of the device comes from the scheduler.
        let by_ticks = !timed().flatten().any(|it| !it.times.has_ended && is_exclusive(device, it));
        let seconds_if = |condition: bool| if condition { tick.elapsed().as_secs_f64() * device.share } else { 0.0 };
        self.idle_time.add(labels, seconds_if(by_ticks && was_idle));
        self.allocated_time.add(labels, seconds_if(by_ticks && is_observed && is_held));
        self.unknown_time.add(labels, seconds_if(!is_observed || usage == Usage::Unknown));

        let longest = self.owners.tick(device, usage, intervals, memory, tick);
        let all = &mut memory.stretches;
        // The clock starts anew when the device has passed to others.
        let is_handed_on = usage == Usage::Idle && holding.is_allocated && longest.is_zero();
        if is_handed_on && all.get_mut(&device.id).is_some_and(|it| std::mem::take(it).announced) {
            emit("gpu.idle_allocated.end", Severity::Info, "The GPU has a new holder", labels);
        }
        match usage {
            Usage::Unknown => None,
            Usage::Free | Usage::Busy => {
                if all.remove(&device.id).is_some_and(|stretch| stretch.announced) {
                    let labels = with_owner(labels, holding.owner());
                    emit("gpu.idle_allocated.end", Severity::Info, "The GPU is in use again, or free", &labels);
                }
                Some(Duration::ZERO)
            }
            Usage::Idle => {
                let stretch = all.entry(device.id).or_default();
                stretch.idle += if was_idle && !is_handed_on { tick.elapsed() } else { Duration::ZERO };
                if stretch.idle > self.window && !std::mem::replace(&mut stretch.announced, true) {
                    let message = format!("The GPU is allocated and has been idle for {} s", stretch.idle.as_secs());
                    emit("gpu.idle_allocated.start", Severity::Warn, &message, &with_owner(labels, holding.owner()));
                }
                Some(stretch.idle)
            }
        }
    }

    /// The allocations with times that lie on the device.
    fn intervals_on(&self, device: &Device) -> Vec<&Interval> {
        self.intervals.on(device.gpu).filter(|interval| device.part_of(interval) > 0.0).collect()
    }

    /// Bills what the allocations have gained, after a new reading of them.
    fn bill(&self, devices: &[Device], memory: &mut Memory) {
        let mut verdicts = BTreeMap::new();
        for device in devices {
            let exclusive = self.owners.bill(device, &self.intervals_on(device), memory, &mut verdicts);
            self.allocated_time.add(&device.labels, exclusive.held * device.share);
            self.idle_time.add(&device.labels, exclusive.idle * device.share);
        }
        for of_gpu in devices.chunk_by(|a, b| a.gpu == b.gpu) {
            let gpu = of_gpu[0].gpu;
            for interval in self.intervals.on(gpu).filter(|it| of_gpu.iter().all(|device| device.part_of(it) == 0.0)) {
                self.owners.bill_unplaced(self.devices.labels(gpu).unwrap_or_default(), interval);
            }
        }
        memory.verdicts = verdicts;
        memory.timelines.retain(|id, _| devices.iter().any(|device| device.id == *id));
    }
}

fn with_owner(labels: &Attributes, owner: Option<Owner>) -> Attributes {
    owner.map_or_else(|| labels.clone(), |owner| owner.add(labels.clone()))
}

/// A driver that is not up yet lists no GPUs, and a silent GPU no partitions. Afterwards their clocks go on.
fn forget_absent(devices: &[Device], stretches: &mut Stretches) {
    let is_known = |device: &Device| device.processes.is_some() && !device.holding.may_have_others;
    if !devices.is_empty() && (devices.iter().all(is_known) || stretches.len() > MOST_STRETCHES) {
        let holders = devices.iter().flat_map(|it| it.holding.holders.iter().map(|holder| holder.tenant.key_on(it.id)));
        let present: Vec<RowId> = devices.iter().map(|device| device.id).chain(holders).collect();
        stretches.retain(|id, _| present.contains(id));
    }
}

impl Derive for IdleAllocated {
    fn describe(manifest: &Manifest) -> Result<()> {
        let threshold = "A GPU is idle while its utilization is 0 or below this many percent.";
        manifest.setting(Setting::new("threshold", 5.0, threshold))?;
        let window = "How long an allocated GPU must have been idle before it is flagged.";
        manifest.setting(Setting::new("window", Duration::from_secs(300), window))
    }

    fn start(settings: &Settings) -> Result<Self> {
        let threshold: f64 = settings.get("threshold")?;
        if !(0.0..=100.0).contains(&threshold) {
            return Err(format!("`threshold` is {threshold}; it must be a percentage from 0 to 100").into());
        }
        let seconds = |name, description| Metric::new(name).unit("s").description(description);
        let plain = |name, description| Metric::new(name).description(description);
        let processes = Table::open("process")?;
        let process_utilization = OnDemand::process_utilization(&processes, Period::slow()?)?;
        let judge = Judge { threshold: threshold / 100.0, process_utilization: process_utilization.column };
        Ok(Self {
            devices: Devices::open(&processes)?,
            intervals: Intervals::open(&processes)?,
            owners: OwnerTimes::open(judge)?,
            judge,
            process_utilization,
            window: settings.get("window")?,
            flag: plain("gpu.idle_allocated", "1 if the GPU is allocated and idle for longer than the window")
                .integer()
                .gauge()?,
            count: plain("gpu.idle_allocated.gpus", "GPUs that are flagged as idle; a partition counts by its share")
                .unit("{gpu}")
                .gauge()?,
            duration: seconds("gpu.idle_allocated.duration", "How long the allocated GPU has been idle now").gauge()?,
            idle_time: seconds("gpu.idle_allocated.time", "Time spent allocated and idle, however briefly")
                .counter()?,
            allocated_time: seconds("gpu.allocated.time", "Time spent allocated").counter()?,
            unknown_time: seconds("gpu.idle_unknown.time", "Time for which idleness is unknown").counter()?,
            saved: Saved::V2(Memory::default()),
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let mut memory = self.saved.take();
        let devices = self.devices.list(tick);
        let keep_from = memory.billed.pending_from();
        let is_read = self.intervals.advance(tick, &mut memory.billed);

        let mut flagged = None;
        for device in &devices {
            self.extend_timeline(device, &mut memory, keep_from, tick);
            let idle = self.count(device, &self.intervals_on(device), &mut memory, tick);
            if let Some(idle) = idle.filter(|_| tick.is_full()) {
                let flag = f64::from(idle > self.window);
                let owner = device.holding.owner().filter(|_| device.holding.holders.len() == 1);
                let labels = with_owner(&device.labels, owner);
                self.flag.set(&labels, flag);
                self.duration.set(&labels, idle.as_secs_f64());
                *flagged.get_or_insert(0.0) += flag * device.share;
            }
        }
        self.count.set(&Attributes::new(), flagged);
        if is_read {
            self.bill(&devices, &mut memory);
        }
        if tick.is_full() {
            forget_absent(&devices, &mut memory.stretches);
        }
        self.saved = Saved::V2(memory);
        self.process_utilization.need(devices.iter().any(Device::needs_process_utilization), tick)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(IdleAllocated);
