//! GPUs that a pod, a job or a process holds but does not use. Time without a reading is unknown: it is neither idle
//! nor busy.
//!
//! A partitioned GPU is judged by its partitions, whose time counts by their share of it.

mod devices;
mod sharers;

use std::collections::BTreeMap;
use std::time::Duration;

use devices::{Device, Devices};
use gpulse_plugin::Owner;
use gpulse_plugin::prelude::*;
use serde::{Deserialize, Serialize};
use sharers::Sharers;

/// Beyond this many, the clocks of absent holders are dropped even while the scheduler cannot say that they have gone.
const MOST_STRETCHES: usize = 1024;

struct IdleAllocated {
    devices: Devices,
    sharers: Sharers,
    threshold: f64,
    window: Duration,
    flag: Gauge,
    duration: Gauge,
    count: Gauge,
    idle_time: Counter,
    allocated_time: Counter,
    unknown_time: Counter,
    saved: Saved,
}

/// A case for each layout, so that a later version can still read this one.
#[derive(Serialize, Deserialize)]
enum Saved {
    V1(Stretches),
}

/// By device, and by holder of a device.
type Stretches = BTreeMap<RowId, Stretch>;

/// A present stretch of allocated idleness.
#[derive(Default, Serialize, Deserialize)]
struct Stretch {
    idle: Duration,
    announced: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Free,
    Busy,
    Idle,
    Unknown,
}

impl Use {
    fn at(utilization: f64, threshold: f64) -> Self {
        if utilization >= threshold && utilization > 0.0 { Self::Busy } else { Self::Idle }
    }
}

impl IdleAllocated {
    fn judge(&self, device: &Device) -> Use {
        let (is_allocated, is_empty) = (device.holding.is_allocated, device.processes == Some(0.0));
        match device.utilization.map(|utilization| Use::at(utilization, self.threshold)) {
            Some(usage) if is_allocated => usage,
            None if is_allocated && is_empty => Use::Idle,
            _ if is_empty && device.holding.is_in_doubt => Use::Unknown,
            _ if is_empty => Use::Free,
            Some(usage) if usage == Use::Busy || device.processes.is_some() => usage,
            _ => Use::Unknown,
        }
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
        Ok(Self {
            devices: Devices::open(&processes)?,
            sharers: Sharers::open(&processes)?,
            threshold: threshold / 100.0,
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
            saved: Saved::V1(BTreeMap::new()),
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let (elapsed, observed, full) = (tick.elapsed(), tick.observed().is_some(), tick.is_full());
        let (devices, mut flagged) = (self.devices.list(), None);
        for device in &devices {
            let seconds_if = |condition: bool| if condition { elapsed.as_secs_f64() * device.share } else { 0.0 };
            let (labels, usage) = (&device.labels, self.judge(device));
            let Saved::V1(stretches) = &mut self.saved;

            // The first idle sample only starts the clock: when in the time before it the work stopped is not known.
            let was_idle = observed && usage == Use::Idle && stretches.contains_key(&device.id);
            let held = device.holding.is_allocated || device.processes.is_some_and(|count| count > 0.0);
            self.idle_time.add(labels, seconds_if(was_idle));
            self.allocated_time.add(labels, seconds_if(observed && held));
            self.unknown_time.add(labels, seconds_if(!observed || usage == Use::Unknown));

            let longest = self.sharers.account(device, usage, self.threshold, stretches, tick);
            // The clock starts anew when the device has passed to others.
            let is_handed_on = usage == Use::Idle && device.holding.is_allocated && longest.is_zero();
            if is_handed_on && stretches.get_mut(&device.id).is_some_and(|it| std::mem::take(it).announced) {
                emit("gpu.idle_allocated.end", Severity::Info, "The GPU has a new holder", labels);
            }
            let with_owner = |owner: Option<Owner>| owner.iter().fold(labels.clone(), |labels, it| it.add(labels));

            let idle = match usage {
                Use::Unknown => continue,
                Use::Free | Use::Busy => {
                    if stretches.remove(&device.id).is_some_and(|stretch| stretch.announced) {
                        let labels = with_owner(device.holding.owner());
                        emit("gpu.idle_allocated.end", Severity::Info, "The GPU is in use again, or free", &labels);
                    }
                    Duration::ZERO
                }
                Use::Idle => {
                    let stretch = stretches.entry(device.id).or_default();
                    stretch.idle += if was_idle && !is_handed_on { elapsed } else { Duration::ZERO };
                    if stretch.idle > self.window && !std::mem::replace(&mut stretch.announced, true) {
                        let message =
                            format!("The GPU is allocated and has been idle for {} s", stretch.idle.as_secs());
                        emit("gpu.idle_allocated.start", Severity::Warn, &message, &with_owner(device.holding.owner()));
                    }
                    stretch.idle
                }
            };
            if full {
                let flag = f64::from(idle > self.window);
                let labels = with_owner(device.holding.owner().filter(|_| device.holding.holders.len() == 1));
                self.flag.set(&labels, flag);
                self.duration.set(&labels, idle.as_secs_f64());
                *flagged.get_or_insert(0.0) += flag * device.share;
            }
        }
        self.count.set(&Attributes::new(), flagged);

        // A driver that is not up yet lists no GPUs, and a silent GPU no partitions. Afterwards their clocks go on.
        let Saved::V1(stretches) = &mut self.saved;
        let is_known = |device: &Device| device.processes.is_some() && !device.holding.is_in_doubt;
        if full && !devices.is_empty() && (devices.iter().all(is_known) || stretches.len() > MOST_STRETCHES) {
            let holders =
                devices.iter().flat_map(|it| it.holding.holders.iter().map(|holder| sharers::key(it, holder)));
            let present: Vec<RowId> = devices.iter().map(|device| device.id).chain(holders).collect();
            stretches.retain(|id, _| present.contains(id));
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(IdleAllocated);
