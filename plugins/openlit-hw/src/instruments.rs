//! The three kinds of instrument that OpenLIT uses.

use gpulse_plugin::prelude::*;

pub fn gauge(name: &str, unit: &str, description: &str) -> Result<Gauge> {
    Metric::new(name).unit(unit).description(description).gauge()
}

/// A whole amount, as an up-down counter.
pub fn level(name: &str, unit: &str, description: &str) -> Result<Gauge> {
    Metric::new(name).unit(unit).description(description).integer().level()
}

/// A whole running total, as its source counts it.
pub fn total(name: &str, unit: &str, description: &str) -> Result<Total> {
    Metric::new(name).unit(unit).description(description).integer().total_from_source()
}
