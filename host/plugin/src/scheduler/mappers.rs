//! Takes new series, and events, through the map plugins.
//!
//! Whatever a mapper has not answered for stays with it. So a mapper that is slow, failing or not loaded withholds what
//! it selects, and nothing goes out unmapped.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::budget::Budget;
use super::context::Context;
use super::derivers::Derivers;
use super::restart::RestartPolicy;
use crate::sandbox::Ticker;
use crate::{Failure, Grants, Item, LogMode, Mapper, Refusals, Selection, Version, grant_slices};
use gpulse_model::{Attributes, Value};
use gpulse_series::{Event, Identity, Place, Unmapped};

/// How many events can wait for one mapper. Beyond that the oldest are dropped.
const WAITING_EVENTS: usize = 1024;

/// What an item stands for.
#[derive(Clone)]
enum Subject {
    Series(Place),
    /// The event as it was emitted.
    Event(Arc<(Event, Arc<Grants>)>),
}

type Work = VecDeque<(Subject, Item)>;

struct Stage {
    /// `None` while the mapper has never loaded.
    version: Option<Arc<Version>>,
    instance: Option<Box<dyn Mapper>>,
    selection: Selection,
    job: Option<Job>,
    events: Work,
    restart: RestartPolicy,
    refusals: Refusals,
    /// The series on which it has failed once. They are tried last, and dropped if it fails on them again.
    suspects: Vec<Place>,
}

struct Job {
    task: JoinHandle<Done>,
    /// Whether the mappers have changed since it began, so that its answers do not count.
    is_outdated: bool,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Done {
    answers: Vec<(Subject, Option<Item>)>,
    /// After a failure, the first of these is the one that it failed on.
    rest: Work,
    instance: Result<Box<dyn Mapper>, Failure>,
}

#[derive(Default)]
pub struct Mappers {
    stages: BTreeMap<Arc<str>, Stage>,
}

pub fn series_item(series: Unmapped, derivers: &Derivers, context: &Context) -> Item {
    let Unmapped { place: Place { plugin, .. }, descriptor, identity } = series;
    // A plugin that has been removed still has series that are about to end.
    let grants = derivers.grants(&plugin).unwrap_or(&context.all_grants).clone();
    let kind = descriptor.kind.name();
    let unit = descriptor.unit.clone();
    Item { kind, plugin, grants, unit, identity, message: String::new(), is_discarded: false }
}

fn event_work(emitted: Arc<(Event, Arc<Grants>)>) -> (Subject, Item) {
    let (Event { name, plugin, message, attributes, .. }, grants) = (*emitted).clone();
    let identity = Identity { name, attributes };
    (
        Subject::Event(emitted),
        Item { kind: "event", plugin, grants, unit: "".into(), identity, message, is_discarded: false },
    )
}

async fn work(version: Arc<Version>, instance: Option<Box<dyn Mapper>>, mut rest: Work) -> Done {
    let mut answers = Vec::new();
    let started = Instant::now();
    let mut yielded = started;
    let instance = async {
        let mut instance = match instance {
            Some(instance) => instance,
            None => version.start_mapper(LogMode::Write).await?,
        };
        // A long queue is answered in parts, so that its head does not wait for its tail.
        while let Some((_, item)) = rest.front().filter(|_| answers.is_empty() || started.elapsed().as_secs() < 1) {
            let answer = instance.rewrite(item.clone()).await?;
            answers.extend(rest.pop_front().map(|(subject, _)| (subject, answer)));
            if yielded.elapsed().as_millis() >= 4 {
                tokio::task::yield_now().await;
                yielded = Instant::now();
            }
        }
        Ok(instance)
    };
    let instance = instance.await;
    Done { answers, rest, instance }
}

impl Mappers {
    pub fn are_at_rest(&self) -> bool {
        self.stages.values().all(|stage| stage.job.is_none() && stage.events.is_empty())
    }

    /// Puts a started mapper in its place; or, with `None`, a barrier that withholds everything until one comes.
    pub fn install(&mut self, name: &Arc<str>, mapper: Option<(Arc<Version>, Box<dyn Mapper>)>, context: &mut Context) {
        self.rewind(context);
        let (version, instance) = mapper.unzip();
        let selection = instance.as_ref().map_or(Selection::Everything, |instance| instance.selection().clone());
        let instance = instance.filter(|_| !selection.is_empty());
        self.stages.insert(
            name.clone(),
            Stage {
                version,
                instance,
                selection,
                job: None,
                events: Work::new(),
                restart: RestartPolicy::new(context.interval),
                refusals: Refusals::default(),
                suspects: Vec::new(),
            },
        );
    }

    pub fn remove(&mut self, name: &str, context: &mut Context) -> bool {
        if self.stages.contains_key(name) {
            self.rewind(context);
        }
        self.stages.remove(name).is_some()
    }

    /// Sends all that is on its way back to the start, because the mappers are about to change.
    fn rewind(&mut self, context: &mut Context) {
        context.store.remap();
        let mut waiting = Vec::new();
        for stage in self.stages.values_mut().rev() {
            if let Some(job) = &mut stage.job {
                job.is_outdated = true;
            }
            waiting.extend(stage.events.drain(..).filter_map(|(subject, _)| subject.emitted()));
        }
        context.emitted.splice(0..0, waiting);
    }

    /// Maps the events that wait and, with `is_full`, the series too.
    pub async fn run(
        &mut self,
        is_full: bool,
        derivers: &Derivers,
        ticker: &Ticker,
        budget: &mut Budget,
        context: &mut Context,
    ) {
        let mut events: Work = context.emitted.drain(..).map(|emitted| event_work(Arc::new(emitted))).collect();
        for (position, (name, stage)) in self.stages.iter_mut().enumerate() {
            let (selected, mut passed): (Work, Work) =
                events.into_iter().partition(|(_, item)| stage.selection.includes(&item.identity.name));
            stage.events.extend(selected);
            let dropped = stage.events.drain(..stage.events.len().saturating_sub(WAITING_EVENTS)).len();
            if dropped > 0 {
                context.statuses.update(name, |status| status.refused += dropped as u64);
            }

            let finished = stage.job.as_mut().and_then(|job| tokio::task::unconstrained(&mut job.task).now_or_never());
            if let Some(done) = finished {
                stage.finish(done, position, &mut passed, context);
            }
            context.release(name, &mut stage.restart);
            if stage.begin(position, is_full, derivers, context)
                && let Some(job) = &mut stage.job
            {
                grant_slices(ticker, || job.task.is_finished()).await;
                if let Some(done) = budget.wait(Duration::ZERO, &mut job.task).await {
                    stage.finish(done, position, &mut passed, context);
                }
            }
            events = passed;
        }

        let mark = |attributes: Attributes, is_simulated| {
            if is_simulated { attributes.with("simulated", Value::Bool(true)) } else { attributes }
        };
        for (subject, Item { identity: Identity { name, attributes }, message, .. }) in events {
            let attributes = mark(attributes, context.is_simulated);
            context.outgoing.extend(subject.emitted().map(|(event, _)| Event { name, attributes, message, ..event }));
        }
        for Unmapped { place, identity, .. } in
            if is_full { context.store.waiting(self.stages.len()) } else { Vec::new() }
        {
            let identity = Identity { attributes: mark(identity.attributes, context.is_simulated), ..identity };
            context.store.arrive(&place, self.stages.len(), identity);
        }
    }
}

impl Subject {
    fn emitted(self) -> Option<(Event, Arc<Grants>)> {
        if let Self::Event(emitted) = self { Some(Arc::unwrap_or_clone(emitted)) } else { None }
    }
}

impl Stage {
    /// Lets pass what the mapper does not select, and starts it on the rest if it can run. Says whether it did.
    fn begin(&mut self, position: usize, is_full: bool, derivers: &Derivers, context: &mut Context) -> bool {
        let mut series = Vec::new();
        for waiting in if is_full { context.store.waiting(position) } else { Vec::new() } {
            if self.selection.includes(&waiting.identity.name) {
                series.push(waiting);
            } else {
                context.store.advance(&waiting.place, position, Some(waiting.identity));
            }
        }
        let can_run = self.job.is_none() && self.restart.allows(context.place);
        let Some(version) = self.version.clone().filter(|_| can_run && series.len() + self.events.len() > 0) else {
            return false;
        };
        series.sort_by_key(|waiting| self.suspects.contains(&waiting.place));
        let mut queue = std::mem::take(&mut self.events);
        queue.extend(
            series.into_iter().map(|it| (Subject::Series(it.place.clone()), series_item(it, derivers, context))),
        );
        let task = tokio::task::spawn_local(work(version, self.instance.take(), queue));
        self.job = Some(Job { task, is_outdated: false });
        true
    }

    fn finish(
        &mut self,
        done: Result<Done, tokio::task::JoinError>,
        position: usize,
        passed: &mut Work,
        context: &mut Context,
    ) {
        let (Some(job), Some(version)) = (self.job.take(), &self.version) else { return };
        let Done { answers, mut rest, instance } = done.unwrap_or_else(|error| {
            let instance = Err(anyhow!("the host failed while running it: {error}").into());
            Done { answers: Vec::new(), rest: Work::new(), instance }
        });
        match instance {
            Ok(mut instance) => {
                context.statuses.update(&version.name, |status| {
                    status.succeed(answers.len() as u64, instance.usage());
                    status.refuse(&mut self.refusals, instance.take_refusals());
                });
                self.instance = Some(instance);
                self.restart.reset();
            }
            Err(failure) => {
                context.fail(version, &failure, &mut self.restart, ", and until then what it would map is withheld");
                // An event gets no second try, unless the machine was at fault.
                let failed_on = rest.pop_front_if(|_| !failure.is_transient());
                if let Some((Subject::Series(place), _)) = failed_on.filter(|_| !job.is_outdated) {
                    match self.suspects.iter().position(|suspect| *suspect == place) {
                        Some(known) => context.store.advance(&self.suspects.swap_remove(known), position, None),
                        None => self.suspects.insert(0, place),
                    }
                    self.suspects.truncate(64);
                }
            }
        }

        if job.is_outdated {
            let subjects = answers.into_iter().map(|(subject, _)| subject).chain(rest.into_iter().map(|it| it.0));
            return context.emitted.extend(subjects.filter_map(Subject::emitted));
        }
        for (subject, answer) in answers {
            match subject {
                Subject::Series(place) => context.store.advance(&place, position, answer.map(|item| item.identity)),
                event => passed.extend(answer.map(|item| (event, item))),
            }
        }
        rest.retain(|(subject, _)| matches!(subject, Subject::Event(_)));
        rest.append(&mut self.events);
        self.events = rest;
    }
}
