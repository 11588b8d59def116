//! Runs the plugins on each sample: the derivers that are due, then the mappers, and in the end a snapshot.

mod budget;
mod context;
mod derivers;
mod mappers;
mod plan;
mod restart;
mod sample;
mod slot;
mod source_slot;
mod sources;
mod totals_file;
mod view;

use std::sync::Arc;
use std::time::Duration;

use self::budget::Budget;
use self::context::Context;
pub use self::context::Verdict;
use self::derivers::Derivers;
use self::mappers::Mappers;
pub use self::mappers::series_item;
pub use self::plan::Plan;
pub use self::restart::LONG_BACKOFF;
pub use self::sample::Tick;
use self::sample::{EventLog, Sample};
pub use self::slot::{Candidate, Offer, run_tick};
pub use self::source_slot::collect;
pub use self::sources::SourceOffer;
use self::sources::SourcePlugins;
use self::totals_file::TotalsFile;
use crate::sandbox::Ticker;
use crate::settings::Options;
use crate::state_dir::StateDir;
use crate::{Grants, Period, StatusRegistry};
use gpulse_model::{Row, TableKind, Tables, Timestamp};
use gpulse_series::{Event, Snapshot, Store};

/// Every so many samples, changed state goes to the state directory.
const SAVE_EVERY: u64 = 5;

pub struct Scheduler {
    pub sources: SourcePlugins,
    pub derivers: Derivers,
    pub mappers: Mappers,
    pub context: Context,
    pub events: EventLog,
    /// The tables as of the latest full tick, on which a new version is tried.
    pub full_tables: Tables,
    /// Whether a plugin has come or gone since the latest snapshot.
    pub is_changed: bool,
    ticker: Arc<Ticker>,
    state_dir: Option<StateDir>,
    totals_file: Option<TotalsFile>,
}

impl Scheduler {
    /// `tables` holds the `resource` row.
    pub fn new(
        options: &Options,
        tables: Tables,
        statuses: StatusRegistry,
        ticker: Arc<Ticker>,
        state_dir: Option<StateDir>,
    ) -> Self {
        let sensitive = TableKind::all().flat_map(TableKind::columns).filter(|it| it.definition().sensitive);
        let context = Context {
            store: Store::new(options.export_interval),
            statuses,
            time: Timestamp::now(),
            place: 0,
            interval: options.sample_interval,
            export_interval: options.export_interval,
            is_simulated: options.is_simulated,
            counts_readings: false,
            all_grants: Arc::new(Grants { columns: sensitive.collect(), ..Grants::default() }),
            emitted: Vec::new(),
            outgoing: Vec::new(),
            verdicts: Vec::new(),
        };
        Self {
            sources: SourcePlugins::new(&options.sources),
            derivers: Derivers::default(),
            mappers: Mappers::default(),
            context,
            events: EventLog::default(),
            full_tables: tables,
            is_changed: false,
            ticker,
            state_dir,
            totals_file: None,
        }
    }

    /// Lets counters go on from where the last agent left them. A simulation begins anew with each agent.
    pub async fn restore_totals(&mut self) {
        if let Some(state_dir) = self.state_dir.clone().filter(|_| !self.context.is_simulated) {
            self.totals_file = Some(TotalsFile::open(state_dir, &mut self.context.store).await);
        }
    }

    pub fn wants_full_tick(&self) -> bool {
        self.is_changed || self.derivers.has_offer()
    }

    pub fn is_idle(&mut self) -> bool {
        let is_at_rest = |slot: &slot::Slot| slot.turn.is_none() && !slot.has_missed;
        let plan = self.derivers.plan();
        plan.levels.iter().flatten().all(|(_, schedule)| schedule.periods == [Period::FULL])
            && plan.demand.keys().eq([&Period::FULL])
            && self.derivers.slots.values().all(is_at_rest)
            && self.mappers.are_at_rest()
            && self.context.emitted.is_empty()
            && self.context.outgoing.is_empty()
    }

    /// Commits what has finished since the last tick, and gives the plan for this one.
    pub fn begin_tick(&mut self, tick: Tick) -> Arc<Plan> {
        self.context.time = tick.time;
        self.context.store.begin_tick(tick.time, tick.uptime);
        self.context.place = tick.places.1;
        self.derivers.collect(&mut self.context);
        self.derivers.release(&mut self.context);
        self.derivers.plan()
    }

    /// Runs the plugins, and waits for them no longer than `timeout`. A full tick gives a snapshot.
    pub async fn finish_tick(
        &mut self,
        tick: Tick,
        tables: &Tables,
        new_events: Vec<Row>,
        timeout: Duration,
    ) -> Option<Arc<Snapshot>> {
        let Self { derivers, mappers, context, events, ticker, .. } = self;
        events.forget(derivers.events_seen().unwrap_or(events.count()));
        events.extend(new_events);
        let mut budget = Budget::new(timeout);
        derivers.run(Sample { tick, tables, events }, ticker, &mut budget, context).await;
        let mut budget = Budget::new(budget.left().max(timeout / 8));
        mappers.run(tick.is_full, derivers, ticker, &mut budget, context).await;

        // Also with each snapshot, so that an agent that is killed does not count again what it has exported.
        if tick.is_full || tick.places.0 / SAVE_EVERY != tick.places.1 / SAVE_EVERY {
            self.save_states();
        }
        tick.is_full.then(|| {
            self.full_tables = tables.clone();
            self.is_changed = false;
            if let Some(file) = &mut self.totals_file {
                file.save(&self.context.store);
            }
            Arc::new(self.context.store.publish())
        })
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.context.outgoing)
    }

    /// Stops a plugin, of any world, and ends its series.
    pub fn remove(&mut self, name: &str) {
        self.is_changed |= self.sources.remove(name);
        self.is_changed |= self.derivers.remove(name, &mut self.context) | self.mappers.remove(name, &mut self.context);
    }

    fn save_states(&mut self) {
        let Some(state_dir) = &self.state_dir else { return };
        let of_derivers =
            self.derivers.slots.iter_mut().map(|(name, slot)| (name, &slot.state, &mut slot.is_state_new));
        let of_sources = self.sources.slots.iter_mut().map(|(name, slot)| (name, &slot.state, &mut slot.is_state_new));
        for (name, state, is_new) in of_derivers.chain(of_sources) {
            if std::mem::take(is_new) {
                state_dir.save_state(name, state.clone());
            }
        }
    }

    /// Writes all that the state directory should hold.
    pub async fn save(&mut self) {
        self.save_states();
        if let Some(state_dir) = &self.state_dir {
            state_dir.flush().await;
        }
    }
}
