//! Runs the derive plugins that are due, and commits what they record.
//!
//! They share one thread in short slices. A tick waits for them only so long; one that is slower goes on in the
//! background, and misses its own ticks and nobody else's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::budget::Budget;
use super::context::{Context, Verdict};
use super::plan::{Cycle, Plan, Schedule};
use super::sample::Sample;
use super::slot::{Candidate, GoodTick, Offer, Outcome, Slot, Turn, take_turn};
use super::view::View;
use crate::sandbox::Ticker;
use crate::{Failure, Grants, Interest, Period, TickInput, grant_slices};
use gpulse_series::SeriesRow;

#[derive(Default)]
pub struct Derivers {
    pub slots: BTreeMap<Arc<str>, Slot>,
    /// `None` when something has changed since it was made.
    plan: Option<Arc<Plan>>,
}

impl Derivers {
    /// The plan for the current versions, with `change` in place of one.
    fn plan_with(&self, change: Option<(&Arc<str>, &Interest)>) -> Result<Plan, Cycle> {
        let none = Interest::default();
        let is_other = |name| change.is_none_or(|(changed, _)| changed != name);
        let others = self.slots.iter().filter(|(name, _)| is_other(*name));
        let others = others.map(|(name, slot)| (name, slot.current.as_ref().map_or(&none, |it| &it.interest)));
        Plan::new(&others.chain(change).collect::<Vec<_>>())
    }

    pub fn plan(&mut self) -> Arc<Plan> {
        let plan = self.plan.take().unwrap_or_else(|| {
            // A plugin's first tick must already come after those of the plugins that it reads.
            let interests = self.slots.iter().filter_map(|(name, slot)| Some((name, &*slot.latest()?.interest)));
            let plan = Plan::new(&interests.collect::<Vec<_>>()).or_else(|_| self.plan_with(None));
            let mut plan = plan.expect("no interest that closes a cycle is made current");
            for candidate in self.slots.values().flat_map(|slot| slot.current.iter().chain(slot.latest())) {
                plan.add_demand(&candidate.interest, Period::FULL);
            }
            Arc::new(plan)
        });
        self.plan.insert(plan).clone()
    }

    /// How many events the plugin that is furthest behind has seen.
    pub fn events_seen(&self) -> Option<u64> {
        self.slots.values().map(|slot| slot.events_seen).min()
    }

    /// Lets a version that has passed its trial take over on the next full tick.
    pub fn offer(&mut self, offer: Offer, events_seen: u64, interval: Duration) -> Result<(), Failure> {
        let name = offer.candidate.version.name.clone();
        self.plan_with(Some((&name, &offer.candidate.interest))).map_err(anyhow::Error::from)?;
        let slot = self.slots.entry(name).or_insert_with(|| Slot::new(events_seen, interval));
        let state = offer.state.or(slot.offer.take().and_then(|earlier| earlier.state));
        slot.offer = Some(Offer { state, ..offer });
        self.plan = None;
        Ok(())
    }

    /// Starts the plugin again from `state` on the next full tick. If that tick fails, it goes on as it was.
    pub fn restore(&mut self, name: &str, state: Arc<[u8]>) {
        let Some(slot) = self.slots.get_mut(name) else { return };
        slot.offer = slot.latest().cloned().map(|candidate| Offer { candidate, state: Some(state) });
    }

    /// Gives another try to each plugin whose quarantine is over.
    pub fn release(&mut self, context: &mut Context) {
        let mut released = Vec::new();
        for (name, slot) in &mut self.slots {
            if context.release(name, &mut slot.restart) {
                released.push((name.clone(), std::mem::take(&mut slot.suspended_interest)));
            }
        }
        for (name, interest) in released {
            // If it would now close a cycle, its tick fails for that.
            let fits = self.plan_with(Some((&name, &interest))).is_ok();
            let Some(current) = self.slots.get_mut(&name).and_then(|slot| slot.current.as_mut()) else { continue };
            if fits {
                current.interest = interest;
            }
            context.store.replace(&name, current.version.config.priority);
            self.plan = None;
        }
    }

    /// Takes back a version that has not taken over yet.
    pub fn withdraw(&mut self, name: &str) {
        if self.slots.get_mut(name).is_some_and(|slot| slot.offer.take().is_some()) {
            self.plan = None;
        }
    }

    pub fn remove(&mut self, name: &str, context: &mut Context) -> bool {
        context.store.retire(name);
        self.plan = None;
        self.slots.remove(name).is_some()
    }

    pub fn has_offer(&self) -> bool {
        self.slots.values().any(|slot| slot.offer.is_some())
    }

    pub fn grants(&self, name: &str) -> Option<&Arc<Grants>> {
        Some(&self.slots.get(name)?.current.as_ref()?.version.config.grants)
    }

    /// The series of other plugins that `reader` has opened and has the grants for, and what it is denied.
    pub fn series_for(&self, reader: &Candidate, context: &Context) -> (Arc<[SeriesRow]>, Option<String>) {
        let Candidate { version, interest } = reader;
        let mut denied = None;
        if interest.metrics.is_empty() {
            return (Arc::default(), None);
        }
        let rows = context.store.read(|producer, metric| {
            let wanted =
                self.grants(producer).filter(|_| *producer != *version.name && interest.reads(metric).is_some());
            let Some(grants) = wanted else { return false };
            let Some(lacking) = version.config.grants.lacking(grants) else { return true };
            denied =
                Some(format!("to read the metrics of {producer}, add {lacking} to `grants` in {}.toml", version.name));
            false
        });
        (rows.into(), denied)
    }

    /// Commits the turns that have finished in the background.
    pub fn collect(&mut self, context: &mut Context) {
        let is_finished = |slot: &Slot| slot.turn.as_ref().is_some_and(|turn| turn.task.is_finished());
        let names: Vec<_> =
            self.slots.iter().filter(|(_, slot)| is_finished(slot)).map(|(name, _)| name.clone()).collect();
        for name in &names {
            self.finish(name, None, context);
        }
    }

    pub async fn run(&mut self, sample: Sample<'_>, ticker: &Ticker, budget: &mut Budget, context: &mut Context) {
        let plan = self.plan();
        for (depth, level) in plan.levels.iter().enumerate() {
            let started: Vec<_> =
                level.iter().filter(|(name, schedule)| self.begin(name, schedule, sample, context)).collect();
            if started.is_empty() {
                continue;
            }
            // A slow producer must leave its readers their share of the time.
            let left = budget.left();
            let reserve = left - left / (plan.levels.len() - depth) as u32;
            let turns = || started.iter().filter_map(|(name, _)| self.slots.get(name)?.turn.as_ref());
            grant_slices(ticker, || turns().all(|turn| turn.task.is_finished())).await;
            for (name, _) in started {
                let Some(turn) = self.slots.get_mut(name).and_then(|slot| slot.turn.as_mut()) else { continue };
                match budget.wait(reserve, &mut turn.task).await {
                    Some(outcome) => self.finish(name, Some(outcome.unwrap_or_else(Outcome::of_panic)), context),
                    None => context.store.miss(name),
                }
            }
        }
    }

    /// Starts the plugin's turn if it is due, and says whether it did.
    fn begin(
        &mut self,
        name: &Arc<str>,
        Schedule { periods, driven }: &Schedule,
        sample: Sample<'_>,
        context: &mut Context,
    ) -> bool {
        let Sample { tick, tables, events } = sample;
        let Some(slot) = self.slots.get_mut(name) else { return false };
        let has_unseen = slot.events_seen < events.count();
        let has_events = |it: &Candidate| has_unseen && it.interest.reads_events();
        let is_due = tick.is_full
            || periods.iter().any(|period| period.is_due(tick.places.0, tick.places.1))
            || slot.current.as_ref().is_some_and(has_events);
        match &slot.current {
            Some(current) if is_due || View::is_reread(&current.interest, sample) => {
                slot.view.update(&current.interest, *driven, has_events(current), sample);
            }
            None if tick.is_full => slot.view.tables.catch_up(tables),
            _ => {}
        }
        let Some(slot) = self.slots.get(name).filter(|_| is_due) else { return false };
        let offer = slot.offer.clone().filter(|_| tick.is_full && slot.turn.is_none());
        let offer_state = offer.as_ref().and_then(|offer| offer.state.clone());
        let has_own_state = offer_state.is_some();
        let offer = offer.map(|offer| offer.candidate);
        let current = slot.current.clone().filter(|_| slot.turn.is_none() && slot.restart.allows(tick.places.1));

        let elapsed = slot.last_good.map(|then| tick.uptime.saturating_sub(then));
        // The agent itself can have been stopped, or have stalled.
        let expected = periods[0].duration(context.interval).unwrap_or(Duration::MAX).min(context.export_interval);
        let has_missed =
            slot.has_missed || elapsed.is_none_or(|it| it > expected + (expected * 2).max(Duration::from_secs(2)));
        let mut denied = None;
        let [of_offer, of_current] = [&offer, &current].map(|candidate| {
            let candidate = candidate.as_ref()?;
            let unseen = if has_events(candidate) { events.after(slot.events_seen) } else { Vec::new() };
            let (series, denial) = self.series_for(candidate, context);
            denied = denied.take().or(denial);
            let tables = slot.view.tables.with_events(unseen, tick.time);
            let owners = context.store.owners().clone();
            let elapsed = elapsed.unwrap_or_default();
            let input =
                TickInput { time: tick.time, is_full: tick.is_full, elapsed, has_missed, tables, series, owners };
            Some((candidate.version.clone(), input))
        });

        let Some(slot) = self.slots.get_mut(name) else { return false };
        if let Some(denial) = denied.filter(|denial| slot.refusals.note(denial)) {
            tracing::warn!("plugin {name}: {denial}");
        }
        if of_offer.is_none() && of_current.is_none() {
            if slot.current.is_some() {
                slot.has_missed = true;
                context.store.miss(name);
                context.statuses.update(name, |status| status.missed_ticks += 1);
            }
            return false;
        }
        slot.offer.take_if(|_| offer.is_some());
        slot.has_missed = false;
        let task = tokio::task::spawn_local(take_turn(
            of_offer,
            offer_state,
            of_current,
            slot.instance.take(),
            slot.state.clone(),
        ));
        slot.turn = Some(Turn { task, tick, event_count: events.count(), offer, has_own_state });
        true
    }

    /// Ends the plugin's turn. Without an `outcome`, its task has finished after the tick stopped waiting.
    fn finish(&mut self, name: &Arc<str>, outcome: Option<Outcome>, context: &mut Context) {
        let Some(mut turn) = self.slots.get_mut(name).and_then(|slot| slot.turn.take()) else { return };
        let is_late = outcome.is_none();
        let finished =
            || tokio::task::unconstrained(&mut turn.task).now_or_never().map(|it| it.unwrap_or_else(Outcome::of_panic));
        let Outcome { of_offer, of_current, spare } = outcome.or_else(finished).unwrap_or_default();

        let mut good = None;
        if let Some((offer, outcome)) = turn.offer.take().zip(of_offer) {
            self.plan = None;
            match outcome.and_then(|good| self.admit(name, good, None)) {
                Ok(first) => good = Some(self.switch(offer, first, context)),
                Err(failure) => context.verdicts.push(Verdict::Refused(offer.version, failure)),
            }
        }
        let Some(known) = self.slots.get(name).and_then(|slot| slot.current.clone()) else {
            self.slots.retain(|other, slot| other != name || slot.offer.is_some());
            return;
        };
        let of_current =
            of_current.map(|outcome| outcome.and_then(|good| self.admit(name, good, Some(&known.interest))));
        let Some(slot) = self.slots.get_mut(name) else { return };
        match good.map(Ok).or(of_current) {
            Some(Ok(good)) => {
                if !Arc::ptr_eq(&known.interest, good.instance.interest()) {
                    self.plan = None;
                }
                if is_late && turn.tick.is_full && !std::mem::replace(&mut slot.has_been_late, true) {
                    tracing::warn!(
                        "plugin {name}: a tick was too slow for its gauges to be exported; see `--sample-interval`"
                    );
                }
                slot.commit(good, &turn, context);
            }
            Some(Err(failure)) => {
                slot.fail(&failure, context);
                self.plan.take_if(|_| slot.restart.is_quarantined());
            }
            None => {
                slot.instance = spare;
                slot.has_missed = true;
                context.store.miss(name);
            }
        }
    }

    /// Fails a tick after which the plugin would be part of a cycle.
    fn admit(&self, name: &Arc<str>, good: GoodTick, known: Option<&Arc<Interest>>) -> Result<GoodTick, Failure> {
        if known.is_none_or(|known| !Arc::ptr_eq(known, good.instance.interest())) {
            self.plan_with(Some((name, good.instance.interest()))).map_err(anyhow::Error::from)?;
        }
        Ok(good)
    }

    /// Makes the offered version, whose first tick was good, the current one.
    fn switch(&mut self, offer: Candidate, first: GoodTick, context: &mut Context) -> GoodTick {
        let version = offer.version;
        context.store.replace(&version.name, version.config.priority);
        context.verdicts.push(Verdict::switch(&context.statuses, &version, first.instance.manifest()));
        if let Some(slot) = self.slots.get_mut(&version.name) {
            slot.restart.reset();
            slot.refusals = Default::default();
            slot.has_been_late = false;
            slot.current = Some(Candidate { version, interest: Arc::default() });
        }
        first
    }
}
