//! Whether a device is up, allocated, idle or throttled.

use gpulse_plugin::prelude::*;

use crate::devices::Device;

/// OpenLIT's throttle reasons in its order, each with its column and whether it counts as being throttled.
const REASONS: [(&str, &str, bool); 9] = [
    ("gpu_idle", "throttle.idle", false),
    ("apps_clocks", "throttle.application_clocks", false),
    ("sw_power_cap", "throttle.power_cap", true),
    ("hw_slowdown", "throttle.hw_slowdown", true),
    ("sync_boost", "throttle.sync_boost", false),
    ("sw_thermal", "throttle.sw_thermal", true),
    ("hw_thermal", "throttle.hw_thermal", true),
    ("hw_power_brake", "throttle.power_brake", true),
    ("display_clock", "throttle.display_clock", false),
];

/// The columns that GPUs and MIG instances both have.
struct Load {
    utilization: Number,
    process_count: Number,
}

impl Load {
    fn open(table: &Table) -> Result<Self> {
        Ok(Self { utilization: table.number("utilization")?, process_count: table.number("process.count")? })
    }
}

pub struct Activity {
    state: Text,
    of_gpu: Load,
    of_instance: Load,
    reasons: Vec<(&'static str, Number, bool)>,
    threshold: f64,
    up: Gauge,
    allocated: Gauge,
    idle: Gauge,
    throttled: Gauge,
}

impl Activity {
    pub fn open(settings: &Settings, gpus: &Table, partitions: &Table) -> Result<Self> {
        let threshold: f64 = settings.get("allocated_threshold")?;
        if !(0.0..=1.0).contains(&threshold) {
            return Err(
                "`allocated_threshold` (OTEL_GPU_ALLOCATED_UTIL_THRESHOLD) must be from 0 to 1, such as 0.05".into()
            );
        }
        let gauge = |name, description| Metric::new(name).unit("1").description(description).gauge();
        let reason = |(name, column, counts)| Ok((name, gpus.number(column)?, counts));
        Ok(Self {
            state: gpus.text("state")?,
            of_gpu: Load::open(gpus)?,
            of_instance: Load::open(partitions)?,
            reasons: REASONS.into_iter().map(reason).collect::<Result<_>>()?,
            threshold,
            up: gauge("hw.gpu.up", "0 if the GPU is hung, lost, failed or missing")?,
            allocated: gauge("hw.gpu.allocated", "1 if the device is busy or a process holds its memory")?,
            idle: gauge("hw.gpu.idle", "The share of time in which the device ran no work")?,
            throttled: gauge("hw.gpu.throttled", "1 if the clocks are down for power or heat")?,
        })
    }

    pub fn record(&self, device: &Device, is_held: bool) {
        // Nothing is known of a GPU that the agent was told to let go of.
        let state = device.gpu.get(self.state).filter(|state| *state != "released");
        self.up.set(&device.labels, state.map(|state| f64::from(matches!(state, "ok" | "suspended"))));

        let load = if device.instance.is_some() { &self.of_instance } else { &self.of_gpu };
        let utilization = device.row().get(load.utilization);
        self.idle.set(&device.labels, utilization.map(|share| 1.0 - share));

        // Without the list of processes, a quiet device may be allocated or not.
        let is_allocated = is_held || utilization.is_some_and(|share| share >= self.threshold);
        let is_known = is_allocated || device.row().get(load.process_count).is_some();
        self.allocated.set(&device.labels, is_known.then_some(f64::from(is_allocated)));

        if device.instance.is_none() {
            self.record_throttling(device);
        }
    }

    fn record_throttling(&self, Device { gpu, labels, .. }: &Device) {
        if self.reasons.iter().all(|(_, column, _)| gpu.get(*column).is_none()) {
            return;
        }
        let active = || self.reasons.iter().filter(|(_, column, _)| gpu.get(*column) == Some(1.0));
        let names = active().map(|(name, ..)| *name).collect::<Vec<_>>().join(",");
        let labels = labels.and("hw.gpu.throttle_reasons", if names.is_empty() { "none" } else { &names });
        self.throttled.set(&labels, f64::from(active().any(|(.., counts)| *counts)));
    }
}
