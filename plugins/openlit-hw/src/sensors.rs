//! A device's utilization, memory, heat, power, clocks and traffic.

use std::collections::BTreeMap;

use gpulse_plugin::Readout;
use gpulse_plugin::prelude::*;

use crate::devices::Device;
use crate::instruments::{gauge, level};

const TASK: &str = "hw.gpu.task";
const DIRECTION: &str = "network.io.direction";

pub struct Sensors {
    of_gpu: Readout,
    of_instance: Readout,
    clocks: [(Gauge, Number); 2],
    interconnect: Option<Interconnect>,
}

impl Sensors {
    pub fn open(settings: &Settings, gpus: &Table, partitions: &Table) -> Result<Self> {
        let utilization = gauge("hw.gpu.utilization", "1", "The share of time spent on the task")?;
        let (mut of_gpu, mut of_instance) = (Readout::new(gpus), Readout::new(partitions));
        for readout in [&mut of_gpu, &mut of_instance] {
            readout.add_with(utilization, &[(TASK, "general")], "utilization")?;
            readout.add(level("hw.gpu.memory.limit", "By", "Installed GPU memory")?, "memory.total")?;
            readout.add(level("hw.gpu.memory.usage", "By", "GPU memory in use")?, "memory.used")?;
            readout.add(level("hw.gpu.memory.free", "By", "Free GPU memory")?, "memory.free")?;
        }
        let codecs = [("encoder", "utilization.encoder"), ("decoder", "utilization.decoder")];
        of_gpu.add_each(utilization, TASK, &codecs)?;
        let busy =
            gauge("hw.gpu.memory.utilization", "1", "The share of time in which the memory controller was busy")?;
        of_gpu.add(busy, "utilization.memory")?;
        let temperature = gauge("hw.gpu.temperature", "Cel", "The sensor's temperature")?;
        of_gpu.add_each(temperature, "sensor", &[("die", "temperature"), ("memory", "temperature.memory")])?;
        of_gpu.add(gauge("hw.gpu.fan_speed", "{rpm}", "Fan speed")?, "fan.rpm")?;
        of_gpu.add(gauge("hw.gpu.power.draw", "W", "Power draw")?, "power")?;
        of_gpu.add(gauge("hw.gpu.power.limit", "W", "The power limit that was set")?, "power.limit.configured")?;
        let energy = Metric::new("hw.gpu.energy.consumed").unit("J").description("Energy used since the driver loaded");
        of_gpu.add(energy.total_from_source()?, "energy")?;
        let pcie = gauge("hw.gpu.pcie.throughput", "By/s", "Traffic over PCIe")?;
        of_gpu.add_each(pcie, DIRECTION, &[("receive", "pcie.receive"), ("transmit", "pcie.transmit")])?;

        let clock = |part: &str| -> Result<_> {
            let metric = Metric::new(format!("hw.gpu.clock.{part}")).unit("MHz");
            Ok((metric.description(&format!("The {part} clock")).gauge()?, gpus.number(&format!("clock.{part}"))?))
        };
        Ok(Self {
            of_gpu,
            of_instance,
            clocks: [clock("graphics")?, clock("memory")?],
            interconnect: settings.get::<bool>("interconnect")?.then(|| Interconnect::open(gpus)).transpose()?,
        })
    }

    pub fn record(&mut self, tick: &Tick, devices: &[Device]) {
        for Device { gpu, instance, labels, .. } in devices {
            if let Some(instance) = instance {
                self.of_instance.record(instance, labels);
                continue;
            }
            self.of_gpu.record(gpu, labels);
            for (clock, column) in self.clocks {
                clock.set(labels, gpu.get(column).map(|hertz| hertz / 1e6));
            }
        }
        self.interconnect.iter_mut().for_each(|interconnect| interconnect.record(tick, devices));
    }
}

/// NVLink or XGMI traffic, as the mean since the full tick before.
struct Interconnect {
    kind: Text,
    totals: [(&'static str, Number); 2],
    throughput: Gauge,
    then: f64,
    before: BTreeMap<(RowId, &'static str), f64>,
}

impl Interconnect {
    fn open(gpus: &Table) -> Result<Self> {
        let metric = Metric::new("hw.gpu.interconnect.throughput").unit("By/s");
        Ok(Self {
            kind: gpus.text("interconnect.type")?,
            totals: [
                ("receive", gpus.number("interconnect.received")?),
                ("transmit", gpus.number("interconnect.transmitted")?),
            ],
            throughput: metric.description("Traffic over all NVLink or XGMI links").gauge()?,
            then: 0.0,
            before: BTreeMap::new(),
        })
    }

    fn record(&mut self, tick: &Tick, devices: &[Device]) {
        let now = tick.time().as_secs_f64();
        let (seconds, before) = (now - std::mem::replace(&mut self.then, now), std::mem::take(&mut self.before));
        for Device { gpu, labels, .. } in devices.iter().filter(|device| device.instance.is_none()) {
            for (direction, column) in self.totals {
                let (key, Some(total)) = ((gpu.id(), direction), gpu.get(column)) else { continue };
                self.before.insert(key, total);
                let growth = before.get(&key).map(|bytes| total - bytes).filter(|it| *it >= 0.0 && seconds > 0.0);
                let labels = labels.and(DIRECTION, direction).with("hw.gpu.interconnect.type", gpu.get(self.kind));
                self.throughput.set(&labels, growth.map(|bytes| bytes / seconds));
            }
        }
    }
}
