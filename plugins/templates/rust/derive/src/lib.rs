use gpulse_plugin::prelude::*;

struct Plugin {
    threshold: f64,
    gpus: Table,
    uuid: Text,
    utilization: Number,
    power: Number,
    limit: Number,
    busy: Counter,
    headroom: Gauge,
}

impl Derive for Plugin {
    fn describe(manifest: &Manifest) -> Result<()> {
        manifest.setting(Setting::new("threshold", 50.0, "A GPU is busy from this many percent of utilization."))
    }

    fn start(settings: &Settings) -> Result<Self> {
        let gpus = Table::open("gpu")?;
        let busy = Metric::new("my_plugin.busy.time").unit("s").description("Time spent busy");
        let headroom = Metric::new("my_plugin.power.headroom").unit("W").description("Power left below the limit");
        Ok(Self {
            threshold: settings.get::<f64>("threshold")? / 100.0,
            uuid: gpus.text("uuid")?,
            utilization: gpus.number("utilization")?,
            power: gpus.number("power")?,
            limit: gpus.number("power.limit")?,
            busy: busy.counter()?,
            headroom: headroom.gauge()?,
            gpus,
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let observed = tick.observed().map(|time| time.as_secs_f64());
        for gpu in self.gpus.rows() {
            let labels = Attributes::of(&gpu).with("gpu.uuid", gpu.get(self.uuid));
            if let Some(utilization) = gpu.get(self.utilization) {
                self.busy.add(&labels, if utilization >= self.threshold { observed } else { Some(0.0) });
            }
            if let (Some(limit), Some(power)) = (gpu.get(self.limit), gpu.get(self.power)) {
                self.headroom.set(&labels, limit - power);
            }
        }
        Ok(())
    }
}

derive_plugin!(Plugin);
