//! Allocations as intervals, with the scheduler's own start and end.

use crate::{Billed, Gain, Holder, Holding, Link, Number, Result, Row, RowId, Table, Tenant, Tenants, Tick, Times};

/// An allocation that has times, and what it has gained since the reading before.
pub struct Interval {
    pub gpu: RowId,
    pub partition: Option<RowId>,
    pub tenant: Tenant,
    /// How much of the physical GPU it is, if that is known.
    pub share: Option<f64>,
    pub times: Times,
    pub gain: Gain,
}

/// The columns that the `allocation` and the `ended-allocation` table both have.
struct Columns {
    table: Table,
    gpu: Link,
    partition: Link,
    tenants: Tenants,
    share: Number,
    start: Number,
    age: Number,
    held: Number,
    suspended: Number,
}

impl Columns {
    fn open(table: Table) -> Result<Self> {
        Ok(Self {
            gpu: table.link("gpu")?,
            partition: table.link("partition")?,
            tenants: Tenants::open(&table, "container")?,
            share: table.number("share")?,
            start: table.number("start.time")?,
            age: table.number("age")?,
            held: table.number("held.time")?,
            suspended: table.number("suspended.time")?,
            table,
        })
    }

    fn times(&self, row: &Row) -> Option<Times> {
        Some(Times {
            start: row.get(self.start)?,
            age: row.get(self.age)?,
            held: row.get(self.held)?,
            suspended: row.get(self.suspended)?,
            ..Times::default()
        })
    }

    /// An allocation whose owner cannot be named yet is not billed yet.
    fn interval(&self, row: &Row, id: RowId, times: Times, billed: &mut Billed) -> Option<Interval> {
        let gpu = row.get(self.gpu)?;
        let tenant = self.tenants.of(row)?;
        let partition = row.get(self.partition);
        let share = row.get(self.share);
        let gain = billed.bill(id, tenant.key_on(partition.unwrap_or(gpu)), &times);
        Some(Interval { gpu, partition, tenant, share, times, gain })
    }
}

/// Follows the allocations that have times, at the period of the `process` table. The others, such as those of an old
/// recording, are only in [`Holders`](crate::Holders), and must be counted by ticks: see [`Billed::count`].
pub struct Intervals {
    present: Columns,
    is_suspended: Number,
    is_unconfirmed: Number,
    ended: Columns,
    ended_id: Link,
    resource: Table,
    /// An older host has no such column.
    between_pushes: Option<Number>,
    latest: Vec<Interval>,
}

impl Intervals {
    pub fn open(processes: &Table) -> Result<Self> {
        let present = processes.beside("allocation")?;
        let ended = processes.beside("ended-allocation")?;
        let resource = Table::open("resource")?;
        Ok(Self {
            between_pushes: resource.number("between.pushes").ok(),
            resource,
            is_suspended: present.number("suspended")?,
            is_unconfirmed: present.number("unconfirmed")?,
            ended_id: ended.link("allocation")?,
            present: Columns::open(present)?,
            ended: Columns::open(ended)?,
            latest: Vec::new(),
        })
    }

    /// Call it on every tick. It says whether the tables were read anew; if not, no interval has a gain.
    pub fn advance(&mut self, tick: &Tick, billed: &mut Billed) -> bool {
        billed.advance(tick.time().as_secs_f64(), tick.elapsed().as_secs_f64());
        if !tick.is_full() && self.present.table.read_time(self.present.held) != Some(tick.time()) {
            for interval in &mut self.latest {
                interval.gain = Gain::default();
            }
            return false;
        }

        self.latest.clear();
        for row in self.ended.table.rows() {
            if let Some((id, times)) = row.get(self.ended_id).zip(self.ended.times(&row)) {
                self.latest.extend(self.ended.interval(&row, id, Times { has_ended: true, ..times }, billed));
            }
        }
        for row in self.present.table.rows() {
            if let Some(mut times) = self.present.times(&row) {
                times.is_suspended = row.get(self.is_suspended) == Some(1.0);
                times.is_unconfirmed = row.get(self.is_unconfirmed) == Some(1.0);
                self.latest.extend(self.present.interval(&row, row.id(), times, billed));
            }
        }
        let is_unpushed = |own: Row| self.between_pushes.and_then(|column| own.get(column)) == Some(1.0);
        billed.close(tick.is_full() && !self.resource.rows().any(is_unpushed));
        true
    }

    /// Those on a GPU or its partitions: those that go on, and those that have ended lately.
    pub fn on(&self, gpu: RowId) -> impl Iterator<Item = &Interval> + Clone {
        self.latest.iter().filter(move |interval| interval.gpu == gpu)
    }
}

impl Interval {
    pub fn is_of(&self, tenant: &Tenant) -> bool {
        self.tenant.id == tenant.id && self.tenant.container == tenant.container
    }

    /// Whether it has ended and all of it has been billed, so that there is nothing to record.
    pub fn is_settled(&self) -> bool {
        self.times.has_ended && self.gain.held == 0.0 && self.gain.suspended == 0.0
    }

    /// The interval by which a holder's time is billed, or `None` if it must be counted by ticks. Processes that
    /// outlast their allocation are not billed, as the scheduler does not bill them.
    pub fn behind<'a>(holding: &Holding, holder: &Holder, mut all: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        all.find(|interval| interval.is_of(&holder.tenant) && interval.times.has_ended != holding.is_allocated)
    }
}
