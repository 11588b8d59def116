//! The `tables` interface.

use std::hash::{Hash, Hasher};

use wasmtime::component::Resource;
use wasmtime::{Result, bail, ensure, format_err};
use wildmatch::WildMatch;

use super::options::Options;
use super::series_columns::{BUCKETS, COLUMNS, SeriesColumn};
use super::types::Pairs;
use super::wit::tables::{self, NumberBlock, Table};
use super::{Guest, to_pairs};
use crate::failure::one_line;
use crate::{Interest, Period};
use gpulse_config::nearest;
use gpulse_model::catalogue::Shape;
use gpulse_model::{Attributes, Cell, Column, TableKind, Tables};
use gpulse_series::SeriesRow;

const MOST_COLUMNS: usize = 256;
const MOST_PATTERNS: usize = 128;

#[derive(Default)]
pub struct OpenTables(Vec<Option<OpenTable>>);

struct OpenTable {
    rows: Rows,
    columns: Vec<OpenColumn>,
}

enum Rows {
    Readings(TableKind),
    Series(WildMatch, Period),
}

struct OpenColumn {
    name: String,
    cells: Cells,
    period: Period,
    /// Whether each cell is multiplied by the seconds since the plugin's previous tick.
    is_integral: bool,
    /// Whether it keeps its period when other plugins read this one's metrics more often.
    is_pinned: bool,
}

enum Cells {
    Readings(Column),
    /// One key of an attributes column.
    ReadingsKey(Column, String),
    Series(SeriesColumn),
    SeriesKey(String),
}

impl OpenColumn {
    fn is_number(&self) -> bool {
        match self.cells {
            Cells::Readings(column) => column.definition().shape == Shape::Number,
            Cells::Series(column) => matches!(column, SeriesColumn::Number(_)),
            Cells::ReadingsKey(..) | Cells::SeriesKey(_) => false,
        }
    }

    fn catalogued(&self) -> Option<Column> {
        if let Cells::Readings(column) | Cells::ReadingsKey(column, _) = self.cells { Some(column) } else { None }
    }
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name: String = one_line(name).chars().take(80).collect();
    format!("there is no {what} `{name}`; the nearest is `{}`", nearest(&name, known).unwrap_or_default())
}

impl Rows {
    fn cells(&self, name: &str) -> Result<Cells, String> {
        let key_of = |column: &str| Some(name.strip_prefix(column)?.strip_prefix('.')?.to_owned());
        let Self::Readings(table) = self else {
            let column = COLUMNS.iter().find(|(known, _)| *known == name).map(|(_, column)| Cells::Series(*column));
            let cells = column.or_else(|| key_of("attributes").map(Cells::SeriesKey));
            return cells.ok_or_else(|| unknown("column of metrics", name, COLUMNS.map(|(known, _)| known)));
        };
        let mut keyed = table.columns().filter(|column| column.definition().shape == Shape::Attributes);
        let cells = table.column(name).map(Cells::Readings);
        let cells = cells.or_else(|| keyed.find_map(|column| Some(Cells::ReadingsKey(column, key_of(column.name())?))));
        cells.ok_or_else(|| unknown(&format!("`{}` column", table.name()), name, table.columns().map(Column::name)))
    }
}

/// An opened table on the present tick.
struct View<'a> {
    table: &'a OpenTable,
    readings: &'a Tables,
    series: &'a [SeriesRow],
}

impl<'a> View<'a> {
    fn series(&self) -> impl Iterator<Item = &'a SeriesRow> {
        // A metric's series lie together, so most rows need no match of their own.
        let rows = &self.table.rows;
        let mut last = None;
        self.series.iter().filter(move |row| {
            let name: &str = &row.descriptor.name;
            let known = last.filter(|(last, _)| std::ptr::eq(*last, name));
            let matches = || matches!(rows, Rows::Series(pattern, _) if pattern.matches(name));
            last.insert(known.unwrap_or_else(|| (name, matches()))).1
        })
    }

    fn column(&self, id: u32) -> Result<&'a OpenColumn> {
        self.table.columns.get(id as usize).ok_or_else(|| format_err!("this table has no column with the id {id}"))
    }

    fn read<T>(&self, column: Column, read: impl Fn(&Cell) -> Option<T>) -> impl Iterator<Item = Option<T>> {
        self.readings.cells(column).map(move |cell| read(cell?))
    }
}

fn attributes(cell: &Cell) -> Option<&Attributes> {
    if let Cell::Attributes(attributes) = cell { Some(attributes) } else { None }
}

impl Guest {
    fn view(&self, handle: &Resource<Table>) -> Result<View<'_>> {
        let table = self.tables.0.get(handle.rep() as usize).and_then(Option::as_ref);
        let table = table.ok_or_else(|| format_err!("the table is closed"))?;
        Ok(match &self.input {
            Some(input) => View { table, readings: &input.tables, series: &input.series },
            None => View { table, readings: &self.version.platform.tables, series: &[] },
        })
    }

    fn open_table(&mut self, rows: Rows) -> Resource<Table> {
        let tables = &mut self.tables.0;
        let position = tables.iter().position(Option::is_none).unwrap_or_else(|| {
            tables.push(None);
            tables.len() - 1
        });
        tables[position] = Some(OpenTable { rows, columns: Vec::new() });
        self.is_interest_new = true;
        Resource::new_own(position as u32)
    }

    fn open_column(&mut self, table: usize, name: String, options: Pairs) -> Result<u32, String> {
        let table = self.tables.0.get_mut(table).and_then(Option::as_mut).ok_or("the table is closed")?;
        let options = Options::new(options, &["period", "integral", "pinned"])?;
        let sample_interval = self.version.platform.sample_interval;
        let period = options.period(sample_interval)?;
        let is_integral = options.flag("integral")?;
        let is_pinned = options.flag("pinned")?;
        if name.len() > 512 || table.columns.len() >= MOST_COLUMNS {
            return Err(format!("a table can have {MOST_COLUMNS} columns open, with names of up to 512 bytes"));
        }
        let cells = table.rows.cells(&name)?;
        let mut opened = OpenColumn { cells, name, period: period.unwrap_or(Period::FULL), is_integral, is_pinned };
        if is_integral && !opened.is_number() {
            return Err(format!("`{}` is not a number column, so it has no integral", opened.name));
        }
        if let Some(column) = opened.catalogued() {
            if column.definition().sensitive && !self.version.config.grants.columns.contains(&column) {
                return Err(format!(
                    "`{column}` is sensitive; add \"{column}\" to `grants` in {}.toml",
                    self.version.name
                ));
            }
            opened.period = period.unwrap_or(Period::of_pace(column.definition().pace, sample_interval));
        }
        // An integral needs a reading on each of the plugin's ticks.
        if is_integral && opened.period == Period::FULL {
            opened.period = Period::SAMPLE;
        }
        let is_same = |known: &OpenColumn| {
            known.name == opened.name && (known.is_integral, known.is_pinned) == (is_integral, is_pinned)
        };
        let id = table.columns.iter().position(is_same).unwrap_or(table.columns.len());
        match table.columns.get_mut(id) {
            Some(known) if known.period <= opened.period => return Ok(id as u32),
            Some(known) => known.period = opened.period,
            None => table.columns.push(opened),
        }
        self.is_interest_new = true;
        Ok(id as u32)
    }

    /// What the instance has opened and declared, if that has changed since this was last asked.
    pub fn take_interest(&mut self) -> Option<Interest> {
        if !std::mem::take(&mut self.is_interest_new) {
            return None;
        }
        let declarations = self.recorder.declarations().clone();
        let mut interest = Interest { wake: self.wake, declarations, ..Interest::default() };
        // Any one column brings a table's rows.
        let rows_of = |table: TableKind| table.columns().take(1);
        for OpenTable { rows, columns } in self.tables.0.iter().flatten() {
            match rows {
                Rows::Readings(table) => rows_of(*table).for_each(|column| interest.add(column, Period::FULL)),
                Rows::Series(pattern, period) => {
                    interest
                        .metrics
                        .push((pattern.clone(), columns.iter().map(|it| it.period).fold(*period, Ord::min)));
                }
            }
            for (column, opened) in columns.iter().filter_map(|opened| Some((opened.catalogued()?, opened))) {
                let period = opened.period;
                interest.add(column, period);
                let is_first = interest.opened.insert(column);
                if !opened.is_pinned {
                    interest.pinned.remove(&column);
                } else if is_first {
                    interest.pinned.insert(column);
                }
                if let Shape::Link(target) = column.definition().shape {
                    rows_of(target).for_each(|column| interest.add(column, period));
                }
            }
        }
        Some(interest)
    }
}

impl tables::Host for Guest {
    fn open(&mut self, name: String) -> Result<Result<Resource<Table>, String>> {
        let table =
            TableKind::named(&name).ok_or_else(|| unknown("table", &name, TableKind::published().map(TableKind::name)));
        Ok(table.map(|table| self.open_table(Rows::Readings(table))))
    }

    fn open_metrics(&mut self, pattern: String, options: Pairs) -> Result<Result<Resource<Table>, String>> {
        let open = self.tables.0.iter().flatten().filter(|table| matches!(table.rows, Rows::Series(..))).count();
        if pattern.len() > 255 || open >= MOST_PATTERNS {
            return Ok(Err(format!("a plugin can have {MOST_PATTERNS} patterns open, of up to 255 bytes each")));
        }
        let period = Options::new(options, &["period"]).and_then(|it| it.period(self.version.platform.sample_interval));
        Ok(period.map(|period| self.open_table(Rows::Series(WildMatch::new(&pattern), period.unwrap_or(Period::FULL)))))
    }
}

impl tables::HostTable for Guest {
    fn column(&mut self, table: Resource<Table>, name: String, options: Pairs) -> Result<Result<u32, String>> {
        Ok(self.open_column(table.rep() as usize, name, options))
    }

    fn rows(&mut self, table: Resource<Table>) -> Result<Vec<u64>> {
        let view = self.view(&table)?;
        Ok(match view.table.rows {
            Rows::Readings(table) => view.readings.ids(table).map(|id| id.0).collect(),
            Rows::Series(..) => view.series().map(|row| row.id.0).collect(),
        })
    }

    fn revision(&mut self, table: Resource<Table>) -> Result<u64> {
        let view = self.view(&table)?;
        if let Rows::Readings(table) = view.table.rows {
            return Ok(view.readings.revision(table, view.table.columns.iter().filter_map(OpenColumn::catalogued)));
        }
        let mut hasher = std::hash::DefaultHasher::new();
        view.series().for_each(|row| (row.id, &row.plugin, &row.descriptor.description).hash(&mut hasher));
        if view.table.columns.iter().any(|column| column.name == BUCKETS) {
            self.input.as_ref().map(|input| input.time).hash(&mut hasher);
        }
        Ok(hasher.finish())
    }

    fn numbers(&mut self, table: Resource<Table>, ids: Vec<u32>) -> Result<NumberBlock> {
        let view = self.view(&table)?;
        ensure!(ids.len() <= view.table.columns.len(), "`numbers` was asked for more columns than are open");
        let observed = self.input.as_ref().filter(|input| !input.has_missed).map(|input| input.elapsed.as_secs_f64());
        let mut values = Vec::new();
        for id in ids {
            let opened = view.column(id)?;
            let start = values.len();
            match opened.cells {
                Cells::Readings(column) if column.definition().shape == Shape::Number => {
                    let cells = view.read(column, |cell| if let Cell::Number(it) = cell { Some(*it) } else { None });
                    values.extend(cells.map(|number| number.unwrap_or(f64::NAN)));
                }
                Cells::Series(SeriesColumn::Number(read)) => {
                    values.extend(view.series().map(|row| read(row).unwrap_or(f64::NAN)));
                }
                _ => bail!("`{}` is not a number column", opened.name),
            }
            if opened.is_integral {
                for value in &mut values[start..] {
                    *value *= observed.unwrap_or(f64::NAN);
                }
            }
        }
        Ok(NumberBlock { present: values.iter().map(|value| u8::from(!value.is_nan())).collect(), values })
    }

    fn texts(&mut self, table: Resource<Table>, id: u32) -> Result<Vec<Option<String>>> {
        let view = self.view(&table)?;
        let opened = view.column(id)?;
        Ok(match &opened.cells {
            Cells::Readings(column) if column.definition().shape == Shape::Text => view
                .read(*column, |cell| if let Cell::Text(text) = cell { Some(text.to_string()) } else { None })
                .collect(),
            Cells::ReadingsKey(column, key) => {
                view.read(*column, |cell| Some(attributes(cell)?.get(key)?.to_string())).collect()
            }
            Cells::Series(SeriesColumn::Text(read)) => view.series().map(|row| Some(read(row).to_owned())).collect(),
            Cells::SeriesKey(key) => view.series().map(|row| Some(row.attributes.get(key)?.to_string())).collect(),
            _ => bail!("`{}` is not a text column", opened.name),
        })
    }

    fn links(&mut self, table: Resource<Table>, id: u32) -> Result<Vec<Option<u64>>> {
        let view = self.view(&table)?;
        let opened = view.column(id)?;
        match opened.cells {
            Cells::Readings(column) if matches!(column.definition().shape, Shape::Link(_)) => {
                Ok(view.read(column, |cell| if let Cell::Link(row) = cell { Some(row.0) } else { None }).collect())
            }
            _ => bail!("`{}` is not a link column", opened.name),
        }
    }

    fn attributes(&mut self, table: Resource<Table>, id: u32) -> Result<Vec<Pairs>> {
        let view = self.view(&table)?;
        let opened = view.column(id)?;
        match opened.cells {
            Cells::Readings(column) if column.definition().shape == Shape::Attributes => {
                Ok(view.read(column, |cell| attributes(cell).map(to_pairs)).map(Option::unwrap_or_default).collect())
            }
            Cells::Series(SeriesColumn::Pairs(read)) => Ok(view.series().map(read).collect()),
            _ => bail!("`{}` is not an attributes column", opened.name),
        }
    }

    fn read_time(&mut self, table: Resource<Table>, id: u32) -> Result<Option<u64>> {
        let view = self.view(&table)?;
        let time = match view.column(id)?.catalogued() {
            Some(column) => view.readings.read_time(column),
            None => self.input.as_ref().map(|input| input.time),
        };
        Ok(time.map(|time| time.0))
    }

    fn drop(&mut self, table: Resource<Table>) -> Result<()> {
        self.tables.0.get_mut(table.rep() as usize).and_then(Option::take);
        self.is_interest_new = true;
        Ok(())
    }
}
