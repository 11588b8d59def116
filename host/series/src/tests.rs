mod clock;
mod model;
mod totals;

use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use gpulse_model::{Attributes, RowId, Timestamp, Value};

fn declaration(name: &str, kind: Kind, input: Input) -> Declaration {
    let bounds = if kind == Kind::Histogram { vec![1.0, 2.0] } else { Vec::new() };
    let name = name.into();
    let unit = "".into();
    let description = "".into();
    let descriptor =
        Descriptor { name, kind, unit, description, integer: false, verbatim: false, bounds: bounds.into() };
    Declaration { descriptor: Arc::new(descriptor), input, internal: false, expire: None }
}

fn record((row, value): &(u64, f64)) -> Record {
    let attributes = Attributes::from_iter([("row", Value::Integer(*row as i64))]);
    Record { instrument: 0, set: Arc::new(AttributeSet::new(attributes, Some(RowId(*row)))), value: *value }
}

/// A store with a clock, in which a series' only attribute and its row are one small number.
struct Bench {
    store: Store,
    /// The monotonic clock, and how far the wall clock is ahead of it.
    uptime: Duration,
    wall: Timestamp,
    limit: usize,
    refusals: Vec<Refusal>,
    /// Whether mapping removes the attribute.
    merge: bool,
}

impl Bench {
    fn new() -> Self {
        let wall = Timestamp(0) + Duration::from_secs(1_000_000);
        Self { store: Store::default(), uptime: Duration::ZERO, wall, limit: 100, refusals: Vec::new(), merge: false }
    }

    fn wait(&mut self, time: Duration) {
        self.uptime += time;
        self.store.begin_tick(self.wall + self.uptime, self.uptime);
    }

    /// A full tick in which the rows are those that `records` and `other_rows` name.
    fn tick(&mut self, plugin: &str, declaration: &Declaration, records: &[(u64, f64)], other_rows: &[u64]) {
        self.wait(Duration::from_secs(1));
        let declarations = Arc::new(vec![declaration.clone()]);
        let batch = Batch { declarations, records: records.iter().map(record).collect(), ends: Vec::new() };
        self.store.commit(&plugin.into(), batch, self.limit, &mut |refusal| self.refusals.push(refusal));
        self.store.sweep(plugin, &|row| other_rows.contains(&row.0));
    }

    fn snapshot(&mut self) -> Snapshot {
        for Unmapped { place, mut identity, .. } in self.store.waiting(0) {
            if self.merge {
                identity.attributes = Attributes::default();
            }
            self.store.arrive(&place, 0, identity);
        }
        self.store.publish()
    }

    fn points(&mut self) -> Vec<Point> {
        self.snapshot().metrics.into_iter().flat_map(|metric| metric.points).collect()
    }

    /// Each point's value, and whether it has ended.
    fn values(&mut self) -> Vec<(f64, bool)> {
        self.points().iter().map(|point| (point.value.amount(), point.ended.is_some())).collect()
    }
}

#[test]
fn a_gauge_is_absent_unless_the_latest_due_tick_recorded_it() {
    let mut bench = Bench::new();
    let gauge = declaration("g", Kind::Gauge, Input::Increment);
    bench.tick("p", &gauge, &[(1, 5.0), (2, 6.0)], &[]);
    assert_eq!(bench.values(), [(5.0, false), (6.0, false)]);
    bench.tick("p", &gauge, &[(2, 7.0)], &[1]);
    assert_eq!(bench.values(), [(7.0, false)]);
    bench.store.miss("p");
    assert_eq!(bench.values(), []);
}

#[test]
fn a_counter_that_lives_between_two_snapshots_is_counted_and_then_forgotten() {
    let mut bench = Bench::new();
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(1, 2.0), (1, 3.0)], &[]);
    bench.tick("p", &counter, &[], &[]);
    assert_eq!(bench.values(), [(5.0, true)]);
    bench.wait(store::LINGER);
    assert_eq!(bench.values(), []);
}

#[test]
fn of_too_many_ended_series_the_earliest_to_end_are_forgotten() {
    let mut bench = Bench { limit: usize::MAX, ..Bench::new() };
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(0, 5.0)], &[]);
    let brief: Vec<_> = (1..=exported::MOST_ENDED as u64).map(|row| (row, 1.0)).collect();
    for (records, rows) in [(&brief[..], &[0][..]), (&[], &[0]), (&[], &[])] {
        bench.tick("p", &counter, records, rows);
        bench.snapshot();
    }
    let values = bench.values();
    assert_eq!((values.len(), values[0]), (exported::MOST_ENDED, (5.0, true)));
}

#[test]
fn a_running_total_is_followed_across_a_gap() {
    for (input, initial) in [(Input::Total, 0.0), (Input::TotalFromSource, 100.0)] {
        let mut bench = Bench::new();
        let counter = declaration("c", Kind::Counter, input);
        bench.tick("p", &counter, &[(1, 100.0)], &[]);
        let first = bench.points().remove(0);
        assert_eq!((first.initial, first.value.amount()), (initial, initial));
        bench.tick("p", &counter, &[], &[1]);
        assert_eq!(bench.values(), [], "a missing reading is absent");
        bench.tick("p", &counter, &[(1, 110.0)], &[]);
        let last = bench.points().remove(0);
        assert_eq!((last.start, last.value.amount()), (first.start, initial + 10.0));
        assert_eq!(bench.store.read(|_, _| true)[0].initial, initial);
    }
}

#[test]
fn a_histogram_s_bounds_are_inclusive() {
    let mut bench = Bench::new();
    let histogram = declaration("h", Kind::Histogram, Input::Increment);
    bench.tick("p", &histogram, &[(1, 1.0), (1, 1.5), (1, 2.0), (1, 9.0)], &[]);
    let expected = Histogram { buckets: vec![1, 2, 1], count: 4, sum: 13.5, range: Some((1.0, 9.0)) };
    assert_eq!(bench.points()[0].value, PointValue::Histogram(expected));
}

#[test]
fn another_unit_starts_another_series() {
    let mut bench = Bench::new();
    let mut counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(1, 5.0)], &[]);
    Arc::make_mut(&mut counter.descriptor).unit = "By".into();
    bench.store.replace(&"p".into(), 0);
    bench.tick("p", &counter, &[(1, 1.0)], &[]);
    let mut values = bench.values();
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert_eq!(values, [(1.0, false), (5.0, true)]);
}

#[test]
fn a_new_version_ends_what_it_stops_recording_but_not_a_rare_counter() {
    let mut bench = Bench::new();
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(1, 1.0), (2, 1.0), (3, 1.0)], &[]);
    bench.tick("p", &counter, &[(2, 1.0), (3, 1.0)], &[1]);
    bench.store.replace(&"p".into(), 0);
    bench.tick("p", &counter, &[(3, 1.0)], &[1, 2]);
    assert_eq!(bench.values(), [(1.0, false), (2.0, true), (3.0, false)]);
}

#[test]
fn a_rare_counter_outlasts_a_swap_that_follows_its_latest_increment() {
    let mut bench = Bench::new();
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[], &[]);
    bench.tick("p", &counter, &[(1, 1.0)], &[]);
    bench.store.replace(&"p".into(), 0);
    bench.tick("p", &counter, &[(2, 2.0)], &[1]);
    assert_eq!(bench.values(), [(1.0, false), (2.0, false)]);
}

#[test]
fn an_ended_counter_stays_for_two_export_intervals() {
    let hour = Duration::from_secs(3600);
    let counter = declaration("c", Kind::Counter, Input::Increment);
    let mut bench = Bench { store: Store::new(hour), ..Bench::new() };
    bench.tick("p", &counter, &[(1, 5.0)], &[]);
    bench.tick("p", &counter, &[], &[]);
    for expected in [&[(5.0, true)][..], &[(5.0, true)], &[]] {
        assert_eq!(bench.values(), expected);
        bench.wait(hour);
    }
}

#[test]
fn the_higher_priority_owns_a_name_until_it_leaves() {
    let mut bench = Bench::new();
    let gauge = declaration("g", Kind::Gauge, Input::Increment);
    bench.store.replace(&"b".into(), 1);
    bench.tick("a", &gauge, &[(1, 1.0)], &[]);
    bench.tick("b", &gauge, &[(1, 2.0)], &[]);
    assert_eq!(bench.values(), [(2.0, false)]);
    bench.store.retire("b");
    assert_eq!(bench.values(), [(1.0, false)]);
}

#[test]
fn merged_gauges_are_a_conflict_and_merged_levels_a_sum() {
    for (kind, expected) in [(Kind::Gauge, &[][..]), (Kind::UpDownCounter, &[(3.0, false)])] {
        let mut bench = Bench { merge: true, ..Bench::new() };
        bench.tick("p", &declaration("g", kind, Input::Total), &[(1, 1.0), (2, 2.0)], &[]);
        assert_eq!(bench.values(), expected);
    }
}

#[test]
fn a_changed_mapping_hides_the_old_series_and_the_same_mapping_continues_it() {
    let mut bench = Bench::new();
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(1, 5.0)], &[]);
    bench.points();
    bench.store.remap();
    bench.tick("p", &counter, &[(1, 1.0)], &[]);
    assert_eq!(bench.values(), [(6.0, false)]);
    bench.merge = true;
    bench.store.remap();
    bench.tick("p", &counter, &[(1, 2.0)], &[]);
    assert_eq!(bench.values(), [(2.0, false)]);
}

#[test]
fn an_ended_series_keeps_its_final_value_across_a_change_of_mappers_unless_they_change_it() {
    let mut bench = Bench::new();
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(1, 5.0)], &[]);
    bench.tick("p", &counter, &[], &[]);
    assert_eq!(bench.values(), [(5.0, true)]);
    let series = bench.points()[0].series;
    bench.store.remap();
    let unmapped = bench.store.publish();
    assert_eq!((unmapped.metrics.len(), Vec::from_iter(unmapped.awaiting_remap)), (0, vec![series]));
    assert_eq!(bench.values(), [(5.0, true)]);
    bench.merge = true;
    bench.store.remap();
    assert_eq!(bench.values(), []);
}

#[test]
fn bad_values_and_series_beyond_the_limit_are_refused() {
    let mut bench = Bench { limit: 2, ..Bench::new() };
    let counter = declaration("c", Kind::Counter, Input::Increment);
    bench.tick("p", &counter, &[(1, f64::MAX), (1, f64::MAX), (1, f64::NAN), (2, -1.0), (2, 1.0), (3, 1.0)], &[]);
    assert_eq!(bench.values(), [(f64::MAX, false), (1.0, false)]);
    let name = || Arc::from("c");
    let expected = [
        Refusal::NotFinite(name()),
        Refusal::NotFinite(name()),
        Refusal::Negative(name()),
        Refusal::TooMany(name(), 2),
    ];
    assert_eq!(bench.refusals, expected);
}

#[test]
fn gauges_that_come_and_go_do_not_use_up_the_limit() {
    let mut bench = Bench { limit: 2, ..Bench::new() };
    let gauge = declaration("g", Kind::Gauge, Input::Increment);
    for round in 0..10 {
        bench.tick("p", &gauge, &[(round * 2, 1.0), (round * 2 + 1, 2.0)], &[]);
    }
    assert_eq!((bench.values().len(), bench.refusals.len()), (2, 0));
}

#[test]
fn names_and_units_are_checked() {
    assert!(["a", "gpu.memory/used-x_1", "gpulsed"].into_iter().all(|name| check_name(name).is_ok()));
    assert!(["", "1a", "a b", "é", "gpulse.x", "gpulse_x"].into_iter().all(|name| check_name(name).is_err()));
    assert!(["", "1", "By/s", "{error}/s", "%"].into_iter().all(|unit| check_unit(unit).is_ok()));
    assert!(["°C", "a b", "{a", "a}", "{{a}}"].into_iter().all(|unit| check_unit(unit).is_err()));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Whatever comes, goes, traps or is swapped, merged counters add up to exactly what was recorded.
    #[test]
    fn no_increment_is_lost_or_doubled(steps in prop::collection::vec((0..6u8, prop::collection::vec((0..5u64, 0..9u8), 0..4)), 1..60)) {
let mut bench = Bench { merge: true, ..Bench::new() };
let counter = declaration("c", Kind::Counter, Input::Increment);
let mut recorded = 0.0;
let mut start = None;
        for (action, records) in steps {
            match action {
                0 => bench.store.miss("p"),
                1 => bench.store.replace(&"p".into(), 0),
                2 => bench.store.retire("p"),
                _ => {}
            }
            let records: Vec<_> = records.into_iter().map(|(row, value)| (row, f64::from(value))).collect();
            recorded += records.iter().map(|(_, value)| value).sum::<f64>();
            bench.tick("p", &counter, &records, &[0]);
            if action == 3 && let Some(point) = bench.points().pop() {
                prop_assert_eq!(point.value.amount(), recorded);
                prop_assert_eq!(*start.get_or_insert(point.start), point.start);
            }
        }
        prop_assert_eq!(bench.values().iter().map(|(value, _)| value).sum::<f64>(), recorded);
    }
}
