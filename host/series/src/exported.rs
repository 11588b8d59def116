//! The series that exporters see: after mapping, and merged where mapping made them equal.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::producer::Instrument;
use super::recorded::{Series, just_before};
use super::route::Route;
use super::{BeforeReset, Descriptor, Input, Kind, Metric, Point, PointValue, Snapshot};
use gpulse_model::Timestamp;

/// How many ended series linger at most, unless there are more live ones than this.
pub(super) const MOST_ENDED: usize = 10_000;
/// How many resets of one counter can lie between two exports without loss.
const MOST_RESETS: usize = 4;
/// `mapped_since` is this much after the latest tick, whose events the earlier mappers may have let through.
const REMAP_MARGIN: Duration = Duration::from_millis(10);

struct Output {
    point: Point,
    descriptor: Arc<Descriptor>,
    plugin: Arc<str>,
    form: u64,
    is_level: bool,
    awaiting_remap: bool,
    /// The time of the latest snapshot in which a counter had grown.
    grown: Timestamp,
    /// What the series that lead here have said since the last snapshot.
    sources: Sources,
}

#[derive(Default)]
struct Sources {
    seen: usize,
    live: bool,
    present: bool,
    /// What they have gained.
    gained: f64,
    /// If one has begun anew with its source: its value now.
    after_reset: Option<f64>,
}

#[derive(Default)]
pub(super) struct Exported {
    outputs: IndexMap<u64, Output, FxBuildHasher>,
    /// For the snapshot being made: the form that each name has, and who gave it that.
    forms: BTreeMap<Arc<str>, (u64, Arc<str>)>,
    /// The time of the last snapshot.
    time: Timestamp,
    mapped_since: Timestamp,
    /// The outputs from this position on are new since then.
    known: usize,
    pub conflicts: Vec<String>,
}

impl Exported {
    /// The time for a snapshot of the tick at `time`: later than the last, with room for a start time between them.
    pub fn next_time(&self, time: Timestamp) -> Timestamp {
        time.max(self.time + Duration::from_millis(2))
    }

    /// Moves what each series has gained into the exported series that it is mapped to.
    pub fn take(&mut self, plugin: &Arc<str>, instrument: &mut Instrument, tick: u64, time: Timestamp) {
        let Instrument { declaration, form, declared, series, .. } = instrument;
        for series in series.values_mut().filter(|series| !series.is_withheld()) {
            if series.settled {
                // New mappers that lead it to the same place let its final value out, which a reader may still lack.
                if let Route::Mapped { id, .. } = &series.route
                    && let Some(output) = self.outputs.get_mut(id)
                {
                    output.awaiting_remap = false;
                }
                continue;
            }
            let present = series.is_present(declaration, tick);
            let Route::Mapped { id, identity } = &series.route else {
                if matches!(series.route, Route::Dropped) {
                    series.pass_over(&declaration.descriptor);
                }
                continue;
            };
            if declaration.is_level() && !present {
                series.settled = series.ended.is_some();
                continue;
            }
            if *declared && let Some(other) = self.claim(&identity.name, *form, plugin) {
                let name = &identity.name;
                let own = &declaration.descriptor.name;
                self.conflicts.push(format!(
                    "`{own}` of {plugin} is withheld: a mapper names it `{name}`, as {other} does a metric of another \
                     kind, unit or bounds"
                ));
                series.pass_over(&declaration.descriptor);
                continue;
            }

            let entry = self.outputs.entry(*id);
            let is_new = entry.index() >= self.known;
            let output = entry.or_insert_with(|| Output {
                point: Point {
                    series: *id,
                    attributes: identity.attributes.clone(),
                    start: series.start.min(just_before(time)).max(self.time + Duration::from_millis(1)),
                    initial: 0.0,
                    value: PointValue::zero(&declaration.descriptor),
                    ended: None,
                    before_reset: None,
                },
                descriptor: declaration.descriptor.clone(),
                plugin: plugin.clone(),
                form: *form,
                is_level: declaration.is_level(),
                awaiting_remap: false,
                grown: time,
                sources: Sources::default(),
            });
            if output.sources.seen == 0 {
                output.plugin = plugin.clone();
                output.describe(&identity.name, &declaration.descriptor);
            }
            if output.is_level {
                let others = if output.sources.seen == 0 { 0.0 } else { output.point.value.amount() };
                output.point.value = PointValue::Number(others + series.total.amount());
            } else {
                if std::mem::take(&mut series.was_reset) {
                    output.sources.after_reset = Some(series.total.amount());
                } else if is_new && declaration.input == Input::TotalFromSource {
                    let earlier = series.total.amount() - series.pending.amount();
                    output.point.initial += earlier;
                    output.point.value.absorb(&mut PointValue::Number(earlier));
                }
                output.sources.gained += series.pending.amount();
                output.point.value.absorb(&mut series.pending);
            }
            output.sources.seen += 1;
            output.sources.live |= series.ended.is_none();
            output.sources.present |= present;
            series.settled = series.ended.is_some();
        }
    }

    /// Gives `name` a form, or says who has given it another.
    fn claim(&mut self, name: &Arc<str>, form: u64, plugin: &Arc<str>) -> Option<Arc<str>> {
        match self.forms.entry(name.clone()) {
            Entry::Occupied(claim) => (claim.get().0 != form).then(|| claim.get().1.clone()),
            Entry::Vacant(free) => {
                free.insert((form, plugin.clone()));
                None
            }
        }
    }

    /// Ends the series that nothing leads to any more, and gives all that have a value.
    pub fn snapshot(&mut self, time: Timestamp, linger: Duration) -> Snapshot {
        let mut metrics: BTreeMap<(Arc<str>, u64), Metric> = BTreeMap::new();
        let mut unread_since_reset = Vec::new();
        let mut awaiting_remap = FxHashSet::default();
        let mut ends: Vec<_> = self.outputs.values().filter_map(|output| output.point.ended).collect();
        let mut excess = ends.len().saturating_sub(MOST_ENDED.max(self.outputs.len() - ends.len()));
        // The earliest to end give way, since a reader may still lack the final values of the others.
        let last_to_go = excess.checked_sub(1).map(|last| *ends.select_nth_unstable(last).1);
        self.outputs.retain(|_, output| {
            let Sources { seen, live, present, gained, after_reset } = std::mem::take(&mut output.sources);
            // A sum of several sources goes on: if it fell, a store would count the others' totals again.
            if let Some(value) = after_reset.filter(|_| seen == 1) {
                let reached = if gained > value { time } else { output.grown };
                output.restart(value, self.time + Duration::from_millis(1), reached);
            }
            if gained > 0.0 {
                output.grown = time;
            }
            if output.is_level && seen == 0 {
                return false;
            }
            if output.descriptor.kind == Kind::Gauge && seen > 1 {
                self.conflicts.push(format!(
                    "`{}` is withheld: mapping made several gauges equal; keep an attribute that tells them apart, or \
                     combine them with the `aggregate` plugin",
                    output.descriptor.name
                ));
                return false;
            }
            match output.point.ended {
                _ if live => output.point.ended = None,
                Some(ended)
                    if seen == 0 && (excess > 0 && Some(ended) <= last_to_go || time.since(ended) >= linger) =>
                {
                    excess = excess.saturating_sub(1);
                    return false;
                }
                Some(_) if seen == 0 => {}
                _ => output.point.ended = Some(time),
            }
            output.awaiting_remap &= seen == 0;
            awaiting_remap.extend(output.awaiting_remap.then_some(output.point.series));
            if output.awaiting_remap || !output.point.value.amount().is_finite() {
                return true;
            }
            let new = |points| Metric { descriptor: output.descriptor.clone(), plugin: output.plugin.clone(), points };
            if present || !live {
                let metric = metrics.entry((output.descriptor.name.clone(), output.form));
                metric.or_insert_with(|| new(Vec::new())).points.push(output.point());
            } else if output.point.before_reset.is_some() {
                unread_since_reset.push(new(vec![output.point()]));
            }
            true
        });
        self.forms.clear();
        self.time = time;
        self.known = self.outputs.len();
        Snapshot {
            time,
            mapped_since: self.mapped_since,
            metrics: metrics.into_values().collect(),
            unread_since_reset,
            awaiting_remap,
            ..Snapshot::default()
        }
    }

    /// Hides every series until the mappers, which have just changed, lead to it again. It may hold what they remove.
    pub fn await_remap(&mut self, now: Timestamp) {
        self.mapped_since = now + REMAP_MARGIN;
        for output in self.outputs.values_mut() {
            output.awaiting_remap = true;
        }
    }
}

impl Output {
    /// Begins the counter anew, no earlier than `earliest`. The last `value` that it has gained came after the reset.
    fn restart(&mut self, value: f64, earliest: Timestamp, reached: Timestamp) {
        let point = &mut self.point;
        if point.start < earliest {
            let round = |number: f64| if self.descriptor.integer { number.round() } else { number };
            let last = round(point.value.amount() - value);
            let latest = BeforeReset { initial: round(point.initial), value: last, start: point.start, reached };
            let earlier = point.before_reset.as_deref().unwrap_or_default();
            let kept = &earlier[earlier.len().saturating_sub(MOST_RESETS - 1)..];
            point.before_reset = Some(kept.iter().copied().chain([latest]).collect());
            point.start = earliest;
        }
        point.initial = 0.0;
        point.value = PointValue::Number(value);
    }

    fn describe(&mut self, name: &Arc<str>, source: &Arc<Descriptor>) {
        if *name == source.name {
            self.descriptor = source.clone();
        } else if self.descriptor.name != *name || self.descriptor.description != source.description {
            self.descriptor = Arc::new(Descriptor { name: name.clone(), ..Descriptor::clone(source) });
        }
    }

    fn point(&self) -> Point {
        let mut point = self.point.clone();
        if let (true, PointValue::Number(number)) = (self.descriptor.integer, &mut point.value) {
            *number = number.round();
            point.initial = point.initial.round();
        }
        point
    }
}

impl Series {
    /// Lets what it has gained go unexported.
    pub(super) fn pass_over(&mut self, descriptor: &Descriptor) {
        self.pending = PointValue::zero(descriptor);
        self.was_reset = false;
        self.settled = self.ended.is_some();
    }
}
