//! Sets of columns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Column, TableKind};

/// The columns that one sample is to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnSet(BTreeSet<Column>);

impl ColumnSet {
    /// Every column of every table.
    pub fn all() -> Self {
        TableKind::ALL.into_iter().flat_map(TableKind::columns).collect()
    }

    pub fn insert(&mut self, column: Column) {
        self.0.insert(column);
    }

    pub fn contains(&self, column: Column) -> bool {
        self.0.contains(&column)
    }

    /// The columns of `table` in this set.
    pub fn of(&self, table: TableKind) -> impl Iterator<Item = Column> + Clone {
        self.0.range(Column::at(table, 0)..=Column::at(table, u16::MAX)).copied()
    }

    /// Whether any column of `table` is in this set.
    pub fn touches(&self, table: TableKind) -> bool {
        self.of(table).next().is_some()
    }
}

impl FromIterator<Column> for ColumnSet {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self(columns.into_iter().collect())
    }
}
