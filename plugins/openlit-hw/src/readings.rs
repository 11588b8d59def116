//! Metrics that are a table's columns as they stand.

use gpulse_plugin::prelude::*;

#[derive(Clone, Copy)]
pub enum Instrument {
    Gauge(Gauge),
    Total(Total),
}

pub fn gauge(name: &str, unit: &str, description: &str) -> Result<Instrument> {
    Metric::new(name).unit(unit).description(description).gauge().map(Instrument::Gauge)
}

/// A whole amount, as an up-down counter.
pub fn level(name: &str, unit: &str, description: &str) -> Result<Instrument> {
    Metric::new(name).unit(unit).description(description).integer().level().map(Instrument::Gauge)
}

/// A whole running total, as its source counts it.
pub fn total(name: &str, unit: &str, description: &str) -> Result<Instrument> {
    Metric::new(name).unit(unit).description(description).integer().total_from_source().map(Instrument::Total)
}

struct Reading {
    instrument: Instrument,
    column: Number,
    attribute: Option<(&'static str, &'static str)>,
}

pub struct Readings {
    pub table: Table,
    list: Vec<Reading>,
}

impl Readings {
    pub fn of(table: &Table) -> Self {
        Self { table: table.clone(), list: Vec::new() }
    }

    /// Adds a metric with one series for each row.
    pub fn one(mut self, instrument: Instrument, column: &str) -> Result<Self> {
        self.list.push(Reading { instrument, column: self.table.number(column)?, attribute: None });
        Ok(self)
    }

    /// Adds a metric with a series for each of `cases`: a value of the attribute `key`, and its column.
    pub fn by(mut self, instrument: Instrument, key: &'static str, cases: &[(&'static str, &str)]) -> Result<Self> {
        for &(value, column) in cases {
            self.list.push(Reading { instrument, column: self.table.number(column)?, attribute: Some((key, value)) });
        }
        Ok(self)
    }

    pub fn record(&self, row: &Row, labels: &Attributes) {
        for reading in &self.list {
            let extended = reading.attribute.map(|(key, value)| labels.and(key, value));
            let labels = extended.as_ref().unwrap_or(labels);
            match reading.instrument {
                Instrument::Gauge(gauge) => gauge.set(labels, row.get(reading.column)),
                Instrument::Total(total) => total.follow(labels, row.get(reading.column)),
            }
        }
    }
}
