//! GPUs that a process holds but does not use. Time without a reading is unknown: it is neither idle nor busy.
//!
//! A partitioned GPU is judged by its partitions, whose time counts by their share of it.

mod devices;

use std::collections::BTreeMap;
use std::time::Duration;

use devices::{Device, Devices};
use gpulse_plugin::prelude::*;
use serde::{Deserialize, Serialize};

struct IdleAllocated {
    devices: Devices,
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
    V1(BTreeMap<RowId, Stretch>),
}

/// A device's present stretch of allocated idleness.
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

impl IdleAllocated {
    fn judge(&self, device: &Device) -> Use {
        match (device.holders, device.utilization) {
            (Some(0.0), _) => Use::Free,
            (_, Some(utilization)) if utilization >= self.threshold && utilization > 0.0 => Use::Busy,
            (Some(_), Some(_)) => Use::Idle,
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
        Ok(Self {
            devices: Devices::open()?,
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
            let held = device.holders.is_some_and(|holders| holders > 0.0);
            self.idle_time.add(labels, seconds_if(was_idle));
            self.allocated_time.add(labels, seconds_if(observed && held));
            self.unknown_time.add(labels, seconds_if(!observed || usage == Use::Unknown));

            let idle = match usage {
                Use::Unknown => continue,
                Use::Free | Use::Busy => {
                    if stretches.remove(&device.id).is_some_and(|stretch| stretch.announced) {
                        emit("gpu.idle_allocated.end", Severity::Info, "The GPU is in use again, or free", labels);
                    }
                    Duration::ZERO
                }
                Use::Idle => {
                    let stretch = stretches.entry(device.id).or_default();
                    stretch.idle += if was_idle { elapsed } else { Duration::ZERO };
                    if stretch.idle > self.window && !std::mem::replace(&mut stretch.announced, true) {
                        let message =
                            format!("The GPU is allocated and has been idle for {} s", stretch.idle.as_secs());
                        emit("gpu.idle_allocated.start", Severity::Warn, &message, labels);
                    }
                    stretch.idle
                }
            };
            if full {
                let flag = f64::from(idle > self.window);
                self.flag.set(labels, flag);
                self.duration.set(labels, idle.as_secs_f64());
                *flagged.get_or_insert(0.0) += flag * device.share;
            }
        }
        self.count.set(&Attributes::new(), flagged);

        // A driver that is not up yet lists no GPUs, and a silent GPU no partitions. Afterwards their clocks go on.
        if full && !devices.is_empty() && devices.iter().all(|device| device.holders.is_some()) {
            let Saved::V1(stretches) = &mut self.saved;
            stretches.retain(|id, _| devices.iter().any(|device| device.id == *id));
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(IdleAllocated);
