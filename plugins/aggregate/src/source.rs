//! The series of the metric that a rule reads.

use gpulse_plugin::prelude::*;
use serde::{Deserialize, Serialize};

use crate::summary::Summary;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Gauge,
    UpDownCounter,
    Counter,
    Histogram,
}

pub struct Source {
    pub table: Table,
    pub attributes: Pairs,
    pub start_time: Number,
    kind: Text,
    unit: Text,
    value: Number,
    /// What a counter began at: 0, unless it carries on from a driver's total.
    pub start_value: Number,
    histogram: [Number; 4],
    buckets: Pairs,
}

impl Source {
    pub fn open(metric: &str, period: Period) -> Result<Self> {
        let table = Table::metrics(metric, period)?;
        Ok(Self {
            attributes: table.pairs("attributes")?,
            start_time: table.number("start.time")?,
            kind: table.text("kind")?,
            unit: table.text("unit")?,
            value: table.number("value")?,
            start_value: table.number("start.value")?,
            histogram: [table.number("count")?, table.number("sum")?, table.number("min")?, table.number("max")?],
            buckets: table.pairs("buckets")?,
            table,
        })
    }

    /// The metric's kind and unit, which only its series tell.
    pub fn form(&self) -> Option<(Kind, String)> {
        let series = self.table.rows().next()?;
        let kind = match series.get(self.kind)? {
            "gauge" => Kind::Gauge,
            "up-down-counter" => Kind::UpDownCounter,
            "counter" => Kind::Counter,
            "histogram" => Kind::Histogram,
            _ => return None,
        };
        Some((kind, series.get(self.unit).unwrap_or_default().to_owned()))
    }

    /// A series' value, or all the observations of a histogram.
    pub fn read(&self, series: &Row) -> Option<Summary> {
        if let Some(value) = series.get(self.value) {
            return Some(Summary::of(value));
        }
        let [count, sum, min, max] = self.histogram.map(|column| series.get(column));
        let mut summary = Summary { is_histogram: true, ..Summary::default() };
        // The buckets come in the order of their keys as text, and merging puts them in that of their bounds.
        let bucket = |(bound, count): &(String, Value)| Some((bound.parse().ok()?, count.as_number()? as u64));
        let spread = series.get(self.buckets).iter().map(bucket).collect::<Option<_>>()?;
        summary.merge(&Summary { count: count? as u64, sum: sum?, range: min.zip(max), spread, is_histogram: true });
        Some(summary)
    }
}
