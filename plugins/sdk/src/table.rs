//! Tables, read row by row here and fetched column by column from the host.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use crate::host::tables;
use crate::{Result, Value};

/// Names a row's subject for good, across swaps and restarts.
pub type RowId = u64;

/// How often readings are wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Period {
    /// On every sample.
    Sample,
    /// At least this often.
    Every(Duration),
    /// Only before an export or a scrape.
    Full,
}

impl Period {
    /// Every tenth sample, and at least every 10 s: on the same ticks as the process lists and the health readings are
    /// by default.
    pub fn slow() -> Result<Self> {
        let resource = Table::open("resource")?;
        let interval = resource.number("sample.interval")?;
        let seconds = resource.rows().next().and_then(|row| row.get(interval)).ok_or("no sample interval")?;
        Ok(Self::Every(Duration::from_secs_f64(seconds.min(1.0) * 10.0)))
    }

    fn options(period: Option<Self>) -> Vec<(String, Value)> {
        let value = period.map(|period| match period {
            Self::Sample => Value::Float(0.0),
            Self::Every(period) => Value::Float(period.as_secs_f64()),
            Self::Full => Value::Text("full".into()),
        });
        value.map(|value| ("period".into(), value)).into_iter().collect()
    }
}

/// An opened table, such as `gpu` or `process`. A clone is the same table.
#[derive(Clone)]
pub struct Table {
    opened: Rc<Opened>,
    period: Option<Period>,
}

struct Opened {
    handle: tables::Table,
    name: String,
    /// Tells it from the others that this instance has opened.
    serial: u32,
    numbers: RefCell<Vec<u32>>,
    columns: Cell<usize>,
    stable: RefCell<Option<Rc<Stable>>>,
}

thread_local! {
    static TABLES_OPENED: Cell<u32> = Cell::default();
    /// The names of each opened column and of its table, for messages.
    static NAMES: RefCell<Vec<(String, String)>> = RefCell::default();
}

/// Names a column. The host's id means something only to the table that gave it out.
#[derive(Clone, Copy)]
struct Handle {
    id: u32,
    table: u32,
    /// Its place in `NAMES`.
    names: u32,
}

impl Handle {
    /// The host's id, if this is the table that opened the column.
    #[track_caller]
    fn id_in(self, Opened { name, serial, .. }: &Opened) -> u32 {
        if self.table != *serial {
            let (column, table) = NAMES.with_borrow(|names| names[self.names as usize].clone());
            let other = if table == *name { "another `Table` of " } else { "" };
            panic!("the column `{column}` of the table `{table}` was used on a row of {other}`{name}`");
        }
        self.id
    }
}

/// What holds for as long as the table's revision does. Each column is fetched when it is first read.
struct Stable {
    revision: u64,
    ids: Vec<RowId>,
    positions: OnceCell<HashMap<RowId, usize>>,
    columns: Vec<Fetched>,
}

#[derive(Default)]
struct Fetched {
    texts: OnceCell<Vec<Option<String>>>,
    links: OnceCell<Vec<Option<RowId>>>,
    pairs: OnceCell<Vec<Vec<(String, Value)>>>,
}

/// The table on one tick.
struct Frame {
    opened: Rc<Opened>,
    stable: Rc<Stable>,
    numbers: OnceCell<Vec<f64>>,
}

impl Table {
    /// Opens a table of readings. `gpulse readings` shows them all.
    pub fn open(name: &str) -> Result<Self> {
        Ok(Self::new(name, tables::open(name)?))
    }

    /// Opens other plugins' series whose names match `pattern`, in which `*` stands for any text.
    pub fn metrics(pattern: &str, period: Period) -> Result<Self> {
        Ok(Self::new(pattern, tables::open_metrics(pattern, &Period::options(Some(period)))?))
    }

    fn new(name: &str, handle: tables::Table) -> Self {
        let serial = TABLES_OPENED.replace(TABLES_OPENED.get().wrapping_add(1));
        let opened = Opened {
            handle,
            name: name.into(),
            serial,
            numbers: RefCell::default(),
            columns: 0.into(),
            stable: RefCell::default(),
        };
        Self { opened: Rc::new(opened), period: None }
    }

    /// The same table, but columns opened through it are read at `period` rather than at their default.
    #[must_use]
    pub fn at(&self, period: Period) -> Self {
        Self { opened: self.opened.clone(), period: Some(period) }
    }

    pub(crate) fn name(&self) -> &str {
        &self.opened.name
    }

    /// Opens another table, whose columns are read at the same period as this one's.
    pub(crate) fn beside(&self, name: &str) -> Result<Self> {
        Ok(Self { period: self.period, ..Self::open(name)? })
    }

    fn column(&self, name: &str) -> Result<Handle> {
        self.column_with(name, None)
    }

    fn column_with(&self, name: &str, option: Option<(String, Value)>) -> Result<Handle> {
        let mut options = Period::options(self.period);
        options.extend(option);
        let id = self.opened.handle.column(name, &options)?;
        self.opened.columns.set(self.opened.columns.get().max(id as usize + 1));
        self.opened.stable.take();
        let names = NAMES.with_borrow_mut(|names| {
            let entry = (name.to_owned(), self.opened.name.clone());
            position_in(names, entry) as u32
        });
        Ok(Handle { id, table: self.opened.serial, names })
    }

    /// Opens a column of numbers. Many are read only on full ticks unless [`Self::at`] says otherwise, so use
    /// [`Self::integral`] to add one up over time.
    pub fn number(&self, name: &str) -> Result<Number> {
        self.column(name).map(|handle| self.adopt_number(handle))
    }

    /// Opens a column whose cell is the reading times the seconds since the plugin's previous tick: joules, for `power`.
    /// Add it to a counter on every tick. It is absent after a missed tick.
    pub fn integral(&self, name: &str) -> Result<Number> {
        let option = ("integral".into(), Value::Boolean(true));
        self.column_with(name, Some(option)).map(|handle| self.adopt_number(handle))
    }

    /// Opens a column of numbers that keeps its period when other plugins read this one's metrics more often.
    pub(crate) fn pinned_number(&self, name: &str) -> Result<Number> {
        let option = ("pinned".into(), Value::Boolean(true));
        self.column_with(name, Some(option)).map(|handle| self.adopt_number(handle))
    }

    fn adopt_number(&self, handle: Handle) -> Number {
        let mut numbers = self.opened.numbers.borrow_mut();
        Number { handle, position: position_in(&mut numbers, handle.id) }
    }

    pub fn text(&self, name: &str) -> Result<Text> {
        self.column(name).map(Text)
    }

    pub fn link(&self, name: &str) -> Result<Link> {
        self.column(name).map(Link)
    }

    pub fn pairs(&self, name: &str) -> Result<Pairs> {
        self.column(name).map(Pairs)
    }

    /// When the column's present values were read, since the Unix epoch.
    #[track_caller]
    pub fn read_time(&self, column: Number) -> Option<Duration> {
        self.opened.handle.read_time(column.handle.id_in(&self.opened)).map(Duration::from_nanos)
    }

    /// This tick's rows. Open the columns first.
    pub fn rows(&self) -> Rows {
        let opened = self.opened.clone();
        let revision = self.opened.handle.revision();
        let stable = opened.stable.take().filter(|stable| stable.revision == revision).unwrap_or_else(|| {
            let columns = (0..opened.columns.get()).map(|_| Fetched::default()).collect();
            Rc::new(Stable { revision, ids: opened.handle.rows(), positions: OnceCell::new(), columns })
        });
        opened.stable.replace(Some(stable.clone()));
        Rows { remaining: 0..stable.ids.len(), frame: Rc::new(Frame { opened, stable, numbers: OnceCell::new() }) }
    }
}

/// Where `item` is in `list`, to which it is added if it is new.
pub(crate) fn position_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// A table's rows on one tick.
#[derive(Clone)]
pub struct Rows {
    frame: Rc<Frame>,
    remaining: std::ops::Range<usize>,
}

impl Rows {
    /// The row that a link points to.
    pub fn by_id(&self, id: impl Into<Option<RowId>>) -> Option<Row> {
        let stable = &self.frame.stable;
        let positions = stable.positions.get_or_init(|| stable.ids.iter().copied().zip(0..).collect());
        Some(Row { frame: self.frame.clone(), position: *positions.get(&id.into()?)? })
    }
}

impl Iterator for Rows {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        self.remaining.next().map(|position| Row { frame: self.frame.clone(), position })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl ExactSizeIterator for Rows {}

/// One subject's readings. It is good for one tick; keep its id for longer.
#[derive(Clone)]
pub struct Row {
    frame: Rc<Frame>,
    position: usize,
}

impl Row {
    pub fn id(&self) -> RowId {
        self.frame.stable.ids[self.position]
    }

    /// The cell of a column that this row's table opened, or `None` if the reading is missing. Another table's column
    /// is a panic.
    #[track_caller]
    pub fn get<C: Column>(&self, column: C) -> C::Cell<'_> {
        column.read(self)
    }

    #[track_caller]
    fn fetched(&self, column: Handle) -> (&Fetched, &tables::Table) {
        (&self.frame.stable.columns[column.id_in(&self.frame.opened) as usize], &self.frame.opened.handle)
    }
}

/// An opened column.
pub trait Column: Copy {
    type Cell<'a>;

    #[track_caller]
    fn read(self, row: &Row) -> Self::Cell<'_>;
}

/// A column of numbers, in base units.
#[derive(Clone, Copy)]
pub struct Number {
    handle: Handle,
    position: usize,
}

/// A column of texts.
#[derive(Clone, Copy)]
pub struct Text(Handle);

/// A column of rows in another table.
#[derive(Clone, Copy)]
pub struct Link(Handle);

/// A column of attributes.
#[derive(Clone, Copy)]
pub struct Pairs(Handle);

impl Column for Number {
    type Cell<'a> = Option<f64>;

    fn read(self, row: &Row) -> Option<f64> {
        let Frame { opened, stable, numbers } = &*row.frame;
        self.handle.id_in(opened);
        let numbers = numbers.get_or_init(|| opened.handle.numbers(&opened.numbers.borrow()).values);
        numbers.get(self.position * stable.ids.len() + row.position).copied().filter(|number| !number.is_nan())
    }
}

impl Column for Text {
    type Cell<'a> = Option<&'a str>;

    fn read(self, row: &Row) -> Option<&str> {
        let (fetched, table) = row.fetched(self.0);
        fetched.texts.get_or_init(|| table.texts(self.0.id))[row.position].as_deref()
    }
}

impl Column for Link {
    type Cell<'a> = Option<RowId>;

    fn read(self, row: &Row) -> Option<RowId> {
        let (fetched, table) = row.fetched(self.0);
        fetched.links.get_or_init(|| table.links(self.0.id))[row.position]
    }
}

impl Column for Pairs {
    type Cell<'a> = &'a [(String, Value)];

    fn read(self, row: &Row) -> &[(String, Value)] {
        let (fetched, table) = row.fetched(self.0);
        &fetched.pairs.get_or_init(|| table.attributes(self.0.id))[row.position]
    }
}

#[cfg(test)]
mod tests {
    use crate::prelude::*;
    use crate::testing::TestHost;

    struct Meter {
        gpus: Table,
        joules: Number,
        pid: Number,
        energy: Counter,
    }

    impl Derive for Meter {
        fn start(_: &Settings) -> Result<Self> {
            let gpus = Table::open("gpu")?;
            let pid = Table::open("process")?.number("pid")?;
            Ok(Self { joules: gpus.integral("power")?, pid, energy: Metric::new("energy").counter()?, gpus })
        }

        fn tick(&mut self, tick: &Tick) -> Result<()> {
            for gpu in self.gpus.rows() {
                self.energy.add(&Attributes::new(), gpu.get(if tick.is_full() { self.joules } else { self.pid }));
            }
            Ok(())
        }
    }

    #[test]
    fn an_integral_counts_the_time_that_was_observed() {
        let mut host = TestHost::<Meter>::start();
        host.row("gpu", 1).set("power", 300.0);
        host.tick(1.0);
        host.tick(2.0);
        host.try_tick(60.0, true, true).unwrap();
        assert_eq!(host.value("energy", &[]), Some(600.0));
    }

    #[test]
    #[should_panic = "the column `pid` of the table `process` was used on a row of `gpu`"]
    fn a_column_of_another_table_is_refused() {
        let mut host = TestHost::<Meter>::start();
        host.row("gpu", 1).set("power", 300.0);
        _ = host.try_tick(1.0, false, false);
    }
}
