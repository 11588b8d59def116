//! A driver call, and the columns that it fills.

use std::time::{Duration, Instant};

use super::calls::Gpu;
use super::errors::{NvmlResult, ReadPass, Retry};
use gpulse_model::{Cell, Column, ColumnSet, Row};

type Fill = dyn Fn(&Gpu, &mut dyn FnMut(Column, Cell)) -> NvmlResult<()> + Send;

/// For how long the answer to a fixed query is trusted.
const FIXED_FOR: Duration = Duration::from_secs(600);

pub struct Query {
    pub columns: Vec<Column>,
    pub retry: Retry,
    fill: Box<Fill>,
    /// There for a property of the card.
    fixed: Option<Fixed>,
}

#[derive(Default)]
struct Fixed {
    cells: Vec<(Column, Cell)>,
    /// When the driver gave these cells for the second time in a row. One answer alone could be a glitch.
    confirmed: Option<Instant>,
}

/// A query for one column.
pub fn one<T: Into<Cell>>(column: Column, read: impl Fn(&Gpu) -> NvmlResult<T> + Send + 'static) -> Query {
    several([column], move |gpu| read(gpu).map(|value| [value]))
}

/// A query for columns that share a call.
pub fn several<const N: usize, T: Into<Cell>>(
    columns: [Column; N],
    read: impl Fn(&Gpu) -> NvmlResult<[T; N]> + Send + 'static,
) -> Query {
    let fill = move |gpu: &Gpu, store: &mut dyn FnMut(Column, Cell)| {
        for (column, value) in columns.into_iter().zip(read(gpu)?) {
            store(column, value.into());
        }
        Ok(())
    };
    Query { columns: columns.into(), retry: Retry::default(), fill: Box::new(fill), fixed: None }
}

impl Query {
    /// Marks a property of the card, such as its top clock, which need not be asked for on every reading.
    pub fn fixed(self) -> Self {
        Self { fixed: Some(Fixed::default()), ..self }
    }

    /// Has the call made when it is next due, whatever it gave before.
    pub fn reset(&mut self) {
        self.retry.reset();
        if let Some(fixed) = &mut self.fixed {
            fixed.confirmed = None;
        }
    }

    /// Fills those of its columns that are due, and makes no call if none is.
    pub fn read_due(&mut self, gpu: &Gpu, pass: &mut ReadPass, due: &ColumnSet, row: &mut Row) {
        if !self.columns.iter().any(|column| due.contains(*column)) {
            return;
        }
        let mut store = |column, cell| {
            if due.contains(column) {
                row.set(column, cell);
            }
        };
        let Some(mut fixed) = self.fixed.take() else {
            self.read(gpu, pass, store);
            return;
        };
        if fixed.confirmed.is_none_or(|at| at.elapsed() >= FIXED_FOR) {
            let mut cells = Vec::new();
            self.read(gpu, pass, |column, cell| cells.push((column, cell)));
            let is_sure = cells == fixed.cells && cells.iter().all(|(_, cell)| matches!(cell, Cell::Number(_)));
            fixed = Fixed { cells, confirmed: is_sure.then(Instant::now) };
        }
        for (column, cell) in &fixed.cells {
            store(*column, cell.clone());
        }
        self.fixed = Some(fixed);
    }

    /// Gives `store` a cell for each column, and says whether the call was answered.
    pub fn read(&mut self, gpu: &Gpu, pass: &mut ReadPass, mut store: impl FnMut(Column, Cell)) -> bool {
        let outcome = pass.ask(&mut self.retry, || (self.fill)(gpu, &mut store));
        if let Err(absence) = &outcome {
            for column in &self.columns {
                store(*column, absence.clone().into());
            }
        }
        outcome.is_ok()
    }
}
