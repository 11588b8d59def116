//! What to send for each snapshot, given what the receiver has been sent before.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::settings::{EndMarkers, Temporality};
use gpulse_model::{Attributes, Timestamp};
use gpulse_series::{BeforeReset, Descriptor, Histogram, Kind, Metric, Point, PointValue, Snapshot};

/// Stores keep milliseconds, so two points of one series must be this far apart.
pub const RESOLUTION: Duration = Duration::from_millis(1);
/// How long the last total of a counter whose reading is missing is kept.
const LONGEST_ABSENCE: Duration = Duration::from_secs(6 * 3600);

/// The points to send for one metric.
#[derive(Clone)]
pub struct Group {
    pub plugin: Arc<str>,
    pub descriptor: Arc<Descriptor>,
    pub temporality: Temporality,
    pub samples: Vec<Sample>,
}

#[derive(Clone)]
pub struct Sample {
    pub attributes: Attributes,
    pub start: Timestamp,
    pub time: Timestamp,
    pub value: PointValue,
    /// Whether it only marks the end of the series. It repeats the last value, or a store that ignores the flag would
    /// record a 0.
    pub is_marker: bool,
}

/// What was last sent of a series. The times are steady ones, as in a snapshot.
struct Sent {
    plugin: Arc<str>,
    descriptor: Arc<Descriptor>,
    attributes: Attributes,
    /// The start as the snapshot gave it, and as it was sent.
    start: (Timestamp, Timestamp),
    /// When `value` was current.
    time: Timestamp,
    value: PointValue,
    ended: Option<Timestamp>,
    /// The time of the latest snapshot that held it.
    listed: Timestamp,
    /// When its end was marked, if nothing has been sent since.
    closed: Option<Timestamp>,
}

pub struct Stream {
    temporality: Temporality,
    end_markers: EndMarkers,
    sent: FxHashMap<u64, Sent>,
    /// The latest start of any forgotten counter. An unknown one that is no younger may have been sent before.
    forgotten: Option<Timestamp>,
    latest: Option<Timestamp>,
}

fn accumulates(kind: Kind) -> bool {
    matches!(kind, Kind::Counter | Kind::Histogram)
}

impl Stream {
    pub fn new(temporality: Temporality, end_markers: EndMarkers) -> Self {
        Self { temporality, end_markers, sent: FxHashMap::default(), forgotten: None, latest: None }
    }

    /// The points that bring the receiver up to `snapshot`, grouped by plugin and with wall-clock times.
    pub fn advance(&mut self, snapshot: &Snapshot) -> Vec<Group> {
        if self.latest >= Some(snapshot.time) {
            return Vec::new();
        }
        self.latest = Some(snapshot.time);
        let mut groups = Vec::with_capacity(snapshot.metrics.len());
        // A reset that was not sent must not wait for the next reading: the agent may stop before that.
        let is_sent = |point: &Point| self.sent.get(&point.series).is_some_and(|sent| sent.start.0 == point.start);
        let unsent: Vec<_> = snapshot.unread_since_reset.iter().filter(|it| !it.points.iter().all(is_sent)).collect();
        for metric in snapshot.metrics.iter().chain(unsent) {
            let mut group = group(&metric.plugin, &metric.descriptor, self.temporality);
            for point in &metric.points {
                self.follow(metric, point, snapshot.time, &mut group);
            }
            groups.push(group);
        }
        self.close(snapshot, &mut groups);
        groups.retain(|group| !group.samples.is_empty());
        for sample in groups.iter_mut().flat_map(|group| &mut group.samples) {
            sample.start = snapshot.wall_time(sample.start);
            sample.time = snapshot.wall_time(sample.time);
        }
        groups.sort_by(|a, b| a.plugin.cmp(&b.plugin));
        groups
    }

    fn follow(&mut self, metric: &Metric, point: &Point, now: Timestamp, group: &mut Group) {
        let accumulates = accumulates(metric.descriptor.kind);
        let delta = group.temporality == Temporality::Delta;
        let mut push = |start, time, value| {
            group.samples.push(Sample { attributes: point.attributes.clone(), start, time, value, is_marker: false });
        };
        let beginning = |after: Timestamp| {
            let start =
                point.start.min(Timestamp(now.0.saturating_sub(RESOLUTION.as_nanos() as u64))).max(after).min(now);
            Sent {
                plugin: metric.plugin.clone(),
                descriptor: metric.descriptor.clone(),
                attributes: point.attributes.clone(),
                start: (point.start, start),
                time: start,
                value: initial(point),
                ended: None,
                listed: now,
                closed: None,
            }
        };
        let runs = point.before_reset.as_deref().unwrap_or_default();
        let (sent, is_new) = match self.sent.entry(point.series) {
            Entry::Occupied(entry) if entry.get().start.0 == point.start => (entry.into_mut(), false),
            Entry::Occupied(mut entry) => {
                let old = entry.get();
                let mut next = old.closed.unwrap_or(old.time) + RESOLUTION;
                // What the counter gained between the last export and its source's reset.
                let unsent = runs.iter().find(|it| it.start == old.start.0 && it.value > old.value.amount());
                if let Some(total) = unsent.map(|before| PointValue::Number(before.value)) {
                    if delta {
                        push(old.time, next, increase(&old.value, &total, metric.descriptor.integer));
                    } else {
                        push(old.start.1, next, total);
                    }
                    next = next + RESOLUTION;
                }
                let unseen = &runs[runs.partition_point(|it| it.start <= old.start.0)..];
                entry.insert(beginning(push_runs(unseen, next, delta, &mut push)));
                (entry.into_mut(), true)
            }
            Entry::Vacant(entry) if accumulates && Some(point.start) <= self.forgotten => {
                // How much of its total has been sent is unknown, so its deltas begin here.
                (entry.insert(Sent { time: now, value: point.value.clone(), ..beginning(Timestamp(0)) }), false)
            }
            Entry::Vacant(entry) => {
                let unseen = &runs[runs.partition_point(|it| Some(it.start) <= self.forgotten)..];
                let next = unseen.first().map_or(Timestamp(0), |first| first.start);
                (entry.insert(beginning(push_runs(unseen, next, delta, &mut push))), true)
            }
        };
        sent.listed = now;
        if point.ended.is_some() && point.ended == sent.ended {
            return;
        }
        if !delta {
            if is_new && accumulates && sent.time + RESOLUTION <= now {
                push(sent.start.1, sent.time, sent.value.clone());
            }
            push(sent.start.1, now, point.value.clone());
        } else if is_new || sent.time < now {
            push(sent.time, now, increase(&sent.value, &point.value, metric.descriptor.integer));
        }
        sent.plugin.clone_from(&metric.plugin);
        sent.value.clone_from(&point.value);
        sent.time = now;
        sent.ended = point.ended;
        sent.closed = None;
    }

    /// Marks the end of each series that had no point in this export, and forgets those that cannot return.
    fn close(&mut self, snapshot: &Snapshot, groups: &mut Vec<Group>) {
        let now = snapshot.time;
        self.sent.retain(|series, sent| {
            if sent.time < now && sent.closed.is_none() {
                sent.closed = Some(now);
                let mut fresh = group(&sent.plugin, &sent.descriptor, self.temporality);
                let is_marked = match self.end_markers {
                    EndMarkers::All => true,
                    EndMarkers::NotForOpenlit => !sent.plugin.starts_with("openlit"),
                    EndMarkers::None => false,
                };
                if is_marked && fresh.temporality == Temporality::Cumulative && !has_successor(sent, snapshot) {
                    let marker = Sample {
                        attributes: sent.attributes.clone(),
                        start: sent.start.1,
                        time: now,
                        value: sent.value.clone(),
                        is_marker: true,
                    };
                    match groups
                        .iter_mut()
                        .find(|group| group.descriptor == sent.descriptor && group.plugin == sent.plugin)
                    {
                        Some(group) => group.samples.push(marker),
                        None => {
                            fresh.samples.push(marker);
                            groups.push(fresh);
                        }
                    }
                }
            }
            if sent.listed == now || !accumulates(sent.descriptor.kind) {
                return sent.listed == now;
            }
            // One export longer than its marker, so that a successor's first point comes after that.
            let kept = sent.closed == Some(now)
                || snapshot.awaiting_remap.contains(series)
                || (sent.ended.is_none() && now.since(sent.listed) < LONGEST_ABSENCE);
            if !kept {
                self.forgotten = self.forgotten.max(Some(sent.start.0));
            }
            kept
        });
    }
}

/// Gives the points of a counter's `runs` that began and were reset between two exports, and the next free time.
fn push_runs(
    runs: &[BeforeReset],
    mut next: Timestamp,
    is_delta: bool,
    push: &mut impl FnMut(Timestamp, Timestamp, PointValue),
) -> Timestamp {
    for run in runs.iter().filter(|run| run.value > 0.0) {
        let end = next + RESOLUTION;
        if is_delta {
            push(next, end, PointValue::Number(run.value - run.initial));
        } else {
            push(next, next, PointValue::Number(run.initial));
            push(next, end, PointValue::Number(run.value));
        }
        next = end + RESOLUTION;
    }
    next
}

fn group(plugin: &Arc<str>, descriptor: &Arc<Descriptor>, preference: Temporality) -> Group {
    let temporality = if accumulates(descriptor.kind) { preference } else { Temporality::Cumulative };
    Group { plugin: plugin.clone(), descriptor: descriptor.clone(), temporality, samples: Vec::new() }
}

/// Whether a series of another form now has the same name and attributes, so that a marker would end that one too.
fn has_successor(sent: &Sent, snapshot: &Snapshot) -> bool {
    let name = &sent.descriptor.name;
    let later = &snapshot.metrics[snapshot.metrics.partition_point(|metric| metric.descriptor.name < *name)..];
    let others = later.iter().take_while(|metric| metric.descriptor.name == *name);
    let mut points = others.filter(|metric| metric.descriptor != sent.descriptor).flat_map(|metric| &metric.points);
    points.any(|point| point.ended.is_none() && point.attributes == sent.attributes)
}

fn initial(point: &Point) -> PointValue {
    match &point.value {
        PointValue::Number(_) => PointValue::Number(point.initial),
        PointValue::Histogram(histogram) => PointValue::Histogram(Histogram {
            buckets: vec![0; histogram.buckets.len()],
            count: 0,
            sum: 0.0,
            range: None,
        }),
    }
}

fn increase(before: &PointValue, after: &PointValue, integer: bool) -> PointValue {
    match (before, after) {
        (PointValue::Number(before), PointValue::Number(after)) => {
            // The totals are rounded, not the difference, so that fractions add up.
            PointValue::Number(if integer { after.round() - before.round() } else { after - before }.max(0.0))
        }
        (PointValue::Histogram(before), PointValue::Histogram(after)) => PointValue::Histogram(Histogram {
            buckets: after.buckets.iter().zip(&before.buckets).map(|(a, b)| a.saturating_sub(*b)).collect(),
            count: after.count.saturating_sub(before.count),
            sum: after.sum - before.sum,
            // The range covers the series' whole life, which is this interval's only the first time.
            range: after.range.filter(|_| before.count == 0),
        }),
        _ => after.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ended_series_is_not_sent_again_after_a_slow_change_of_mappers() {
        let at = |seconds| Timestamp(0) + Duration::from_secs(seconds);
        let descriptor = Arc::new(Descriptor {
            name: "c".into(),
            kind: Kind::Counter,
            unit: "".into(),
            description: "".into(),
            integer: false,
            verbatim: false,
            bounds: [].into(),
        });
        let point = Point {
            series: 7,
            attributes: Attributes::default(),
            start: at(1),
            initial: 0.0,
            value: PointValue::Number(5.0),
            ended: Some(at(2)),
            before_reset: None,
        };
        let metric = Metric { descriptor, plugin: "p".into(), points: vec![point] };
        let listed = |seconds| Snapshot { time: at(seconds), metrics: vec![metric.clone()], ..Snapshot::default() };
        let hidden = Snapshot { time: at(4), awaiting_remap: [7].into_iter().collect(), ..Snapshot::default() };

        let mut stream = Stream::new(Temporality::Cumulative, EndMarkers::All);
        let sent = [listed(2), listed(3), hidden, listed(5)].map(|snapshot| {
            let samples = stream.advance(&snapshot).into_iter().flat_map(|group| group.samples);
            samples.map(|sample| (sample.value.amount(), sample.is_marker)).collect::<Vec<_>>()
        });
        assert_eq!(sent, [&[(0.0, false), (5.0, false)][..], &[(5.0, true)], &[], &[]]);
    }
}
