//! What a share costs, and how much of that bought nothing.

use std::collections::BTreeMap;

use gpulse_plugin::prelude::*;

use crate::counter;

/// Idle GPU-seconds, by the UUID of a GPU or a partition.
pub type IdleSeconds = BTreeMap<String, f64>;

pub struct Cost {
    per_joule: Option<f64>,
    per_second: Option<f64>,
    currency: String,
    cost: Counter,
    idle_cost: Counter,
    /// The `idle-allocated` plugin's counter, so that there is one definition of idleness.
    idle: Table,
    gpu: Text,
    partition: Text,
    seconds: Number,
}

impl Cost {
    pub fn describe(manifest: &Manifest) -> Result<()> {
        manifest.setting(Setting::new("price_per_kwh", None::<f64>, "The price of a kilowatt-hour."))?;
        manifest.setting(Setting::new("price_per_gpu_hour", None::<f64>, "The price of one GPU for an hour."))?;
        manifest.setting(Setting::new("currency", "USD".to_owned(), "The `currency` attribute of the costs."))
    }

    /// `None` if no price is set.
    pub fn open(settings: &Settings, period: Period) -> Result<Option<Self>> {
        let price = |name: &str, units: f64| -> Result<_> {
            match settings.get::<Option<f64>>(name)? {
                Some(price) if price < 0.0 => Err(format!("`{name}` is {price}; it cannot be negative").into()),
                price => Ok(price.map(|price| price / units)),
            }
        };
        let per_joule = price("price_per_kwh", 3.6e6)?;
        let per_second = price("price_per_gpu_hour", 3600.0)?;
        if per_joule.or(per_second).is_none() {
            return Ok(None);
        }
        let idle = Table::metrics("gpu.idle_allocated.time", period)?;
        Ok(Some(Self {
            per_joule,
            per_second,
            currency: settings.get("currency")?,
            cost: counter("hw.gpu.cost", "{currency}", "What the owner's share of energy and of GPU time cost")?,
            idle_cost: counter("hw.gpu.idle_cost", "{currency}", "The part of the cost that was allocated and idle")?,
            gpu: idle.text("attributes.gpu.uuid")?,
            partition: idle.text("attributes.gpu.partition.uuid")?,
            seconds: idle.number("value")?,
            idle,
        }))
    }

    /// Each device's idle GPU-seconds since the `totals` were taken, which it then brings up to date.
    pub fn idle_since(&self, totals: &mut IdleSeconds) -> IdleSeconds {
        let before = std::mem::take(totals);
        let mut grown = IdleSeconds::new();
        for series in self.idle.rows() {
            let Some(uuid) = series.get(self.partition).or(series.get(self.gpu)) else { continue };
            *totals.entry(uuid.into()).or_default() += series.get(self.seconds).unwrap_or(0.0);
        }
        for (uuid, total) in totals.iter() {
            grown.insert(uuid.clone(), before.get(uuid).map_or(0.0, |before| (total - before).max(0.0)));
        }
        grown
    }

    /// Charges for `joules`, of which the part `idle` was spent idle.
    pub fn charge_energy(&self, labels: &Attributes, joules: f64, idle: Option<f64>) {
        self.charge(labels, "energy", self.per_joule.map(|price| price * joules), idle);
    }

    pub fn charge_time(&self, labels: &Attributes, gpu_seconds: f64, idle: Option<f64>) {
        self.charge(labels, "time", self.per_second.map(|price| price * gpu_seconds), idle);
    }

    fn charge(&self, labels: &Attributes, kind: &str, cost: Option<f64>, idle: Option<f64>) {
        let labels = labels.and("currency", &self.currency);
        self.cost.add(&labels.and("gpu.cost.type", kind), cost);
        self.idle_cost.add(&labels, cost.zip(idle).map(|(cost, idle)| cost * idle));
    }
}
