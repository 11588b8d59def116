//! Columns that are exported as they are.

use crate::{Attributes, Gauge, Number, Result, Row, Table, Total, recorder};

/// An instrument that takes a column's value unchanged: a [`Gauge`] or a [`Total`].
#[derive(Clone, Copy)]
pub struct Reading(u32);

impl From<Gauge> for Reading {
    fn from(gauge: Gauge) -> Self {
        Self(gauge.0)
    }
}

impl From<Total> for Reading {
    fn from(total: Total) -> Self {
        Self(total.0)
    }
}

type Pair = (&'static str, &'static str);

/// A list of series for each row of a table. Fill it in `start`, and call [`Self::record`] on each row.
pub struct Readout {
    table: Table,
    series: Vec<(Reading, Number, Vec<Pair>)>,
}

impl Readout {
    /// An empty list, which opens columns through `table` and so at its period.
    pub fn new(table: &Table) -> Self {
        Self { table: table.clone(), series: Vec::new() }
    }

    /// Exports `column`.
    pub fn add(&mut self, instrument: impl Into<Reading>, column: &str) -> Result<()> {
        self.add_with(instrument, &[], column)
    }

    /// Exports `column` with further attributes.
    pub fn add_with(&mut self, instrument: impl Into<Reading>, attributes: &[Pair], column: &str) -> Result<()> {
        self.series.push((instrument.into(), self.table.number(column)?, attributes.to_vec()));
        Ok(())
    }

    /// Exports several columns under one name. Each pair is a value of the attribute `key`, and its column.
    pub fn add_each(&mut self, instrument: impl Into<Reading>, key: &'static str, columns: &[Pair]) -> Result<()> {
        let instrument = instrument.into();
        columns.iter().try_for_each(|&(value, column)| self.add_with(instrument, &[(key, value)], column))
    }

    /// Records each reading that `row` has.
    pub fn record(&self, row: &Row, attributes: &Attributes) {
        for (Reading(instrument), column, further) in &self.series {
            if let Some(value) = row.get(*column) {
                let all = further.iter().fold(attributes.clone(), |all, &(key, value)| all.with(key, value));
                recorder::record(*instrument, &all, Some(value));
            }
        }
    }
}
