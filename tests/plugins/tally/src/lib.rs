//! A well-behaved plugin that counts its ticks: in a counter, in a histogram and in its own state. All should agree.

use std::time::Duration;

use gpulse_plugin::prelude::*;

struct Tally {
    prefix: String,
    label: Option<String>,
    count: u64,
    ticks: Counter,
    sizes: Histogram,
    remembered: Gauge,
    /// Ticks that followed a time of which nothing is known.
    gaps: Counter,
    /// Two series each, told apart by `side`.
    halves: Counter,
    sides: Gauge,
    gauges: Vec<Gauge>,
    value: f64,
    reads: Option<(Table, Number, Gauge)>,
    xids: Option<(Table, Number, Counter)>,
    announces: bool,
    _processes: Option<Table>,
}

impl Derive for Tally {
    fn describe(manifest: &Manifest) -> Result<()> {
        let settings = [
            Setting::new("prefix", "tally".to_owned(), "What its metrics' names start with."),
            Setting::new("label", None::<String>, "An attribute of `remembered`.").env("TALLY_LABEL"),
            Setting::new("gauges", Vec::<String>::new(), "The names of further gauges."),
            Setting::new("value", 1.0, "Their value."),
            Setting::new("internal", false, "Whether they are internal."),
            Setting::new("eager", true, "Whether it asks for every sample, or only for full ticks."),
            Setting::new("reads", None::<String>, "A pattern of metrics, whose sum is `read`."),
            Setting::new("xids", false, "Whether it counts Xids, by their code."),
            Setting::new("announces", false, "Whether each tick emits an event."),
            Setting::new("column", None::<String>, "A column of `process` to open."),
        ];
        settings.into_iter().try_for_each(|setting| manifest.setting(setting))
    }

    fn start(settings: &Settings) -> Result<Self> {
        let prefix: String = settings.get("prefix")?;
        let metric = |name: &str| Metric::new(format!("{prefix}.{name}"));
        let (eager, internal): (bool, bool) = (settings.get("eager")?, settings.get("internal")?);
        if eager {
            gpulse_plugin::wake_every(Duration::ZERO);
        }
        let reads = settings.get::<Option<String>>("reads")?.map(|pattern| -> Result<_> {
            let table = Table::metrics(&pattern, if eager { Period::Sample } else { Period::Full })?;
            let value = table.number("value")?;
            Ok((table, value, metric("read").gauge()?))
        });
        let xids = settings.get::<bool>("xids")?.then(|| -> Result<_> {
            let table = Table::open("event")?;
            let code = table.number("code")?;
            Ok((table, code, metric("xids").counter()?))
        });
        let processes = settings.get::<Option<String>>("column")?.map(|column| -> Result<_> {
            let table = Table::open("process")?;
            table.text(&column).map(|_| table)
        });
        let gauges = settings.get::<Vec<String>>("gauges")?.into_iter();
        Ok(Self {
            label: settings.get("label")?,
            count: 0,
            ticks: metric("ticks").counter()?,
            sizes: metric("sizes").histogram(&[1.0])?,
            remembered: metric("remembered").gauge()?,
            gaps: metric("gaps").counter()?,
            halves: metric("halves").counter()?,
            sides: metric("sides").gauge()?,
            gauges: gauges.map(|name| Metric::new(name).option("internal", internal).gauge()).collect::<Result<_>>()?,
            value: settings.get("value")?,
            reads: reads.transpose()?,
            xids: xids.transpose()?,
            announces: settings.get("announces")?,
            _processes: processes.transpose()?,
            prefix,
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let none = Attributes::new();
        self.count += 1;
        self.ticks.add(&none, 1.0);
        self.sizes.observe(&none, 1.0);
        self.remembered.set(&none.and("label", self.label.as_deref()), self.count as f64);
        self.gaps.add(&none, f64::from(tick.observed().is_none()));
        for side in ["left", "right"].map(|side| none.and("side", side)) {
            self.halves.add(&side, 0.5);
            self.sides.set(&side, 1.0);
        }
        self.gauges.iter().for_each(|gauge| gauge.set(&none, self.value));
        if let Some((table, value, read)) = &self.reads {
            read.set(&none, table.rows().filter_map(|row| row.get(*value)).reduce(|sum, value| sum + value));
        }
        if let Some((table, code, xids)) = &self.xids {
            for code in table.rows().filter_map(|row| row.get(*code)) {
                xids.add(&none.and("code", code as i64), 1.0);
            }
        }
        if self.announces {
            let attributes = none.and("count", self.count as i64).with("side", "left");
            emit(&format!("{}.ticked", self.prefix), Severity::Info, "A tick", &attributes);
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.count)
    }
}

derive_plugin!(Tally);
