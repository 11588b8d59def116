//! `increase()` equals what a source gained, across dips, glitches, resets and restarts of the agent in any order.
//!
//! Seeded histories go through the series store and the real exporters. Their true gain is known from how they are made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use gpulse_model::{Attributes, Value};
use gpulse_series::{AttributeSet, Batch, Declaration, Input, Kind, Record, SavedTotals, Store, Unmapped};

use super::receiver::{Receiver, attribute};
use super::rig::{Clock, ENDPOINT, Rig, metric};
use super::stores::Victoria;
use crate::nvidia::fake::{Card, FakeNvml};
use crate::support::agent::{Agent, eventually, get, gpulse};

const TICKS: usize = 60;
const SECONDS_PER_TICK: u64 = 10;
const SOURCES: usize = 40;

/// One source's reading at each tick, and what it really gained from the first to the last.
#[derive(Debug)]
struct History {
    readings: Vec<Option<f64>>,
    level: u32,
    gained: u32,
}

impl History {
    fn generate(random: &mut Rng) -> Self {
        let level = random.u32(5000..1_000_000);
        let mut history = Self { readings: vec![Some(level.into())], level, gained: 0 };
        while history.readings.len() < TICKS - 10 {
            match random.u32(0..6) {
                0 => history.hide(random, Some(0)),
                1 => {
                    let dip = random.u32(1..1000);
                    history.hide(random, Some(history.level - dip));
                }
                2 => history.hide(random, None),
                3 => {
                    // A step back, by more than the next gain. Otherwise nothing could tell it from a glitch.
                    history.level -= random.u32(101..1000);
                    history.readings.push(Some(history.level.into()));
                }
                4 => {
                    history.level = 0;
                    history.grow(random.u32(0..=100));
                }
                _ => {}
            }
            history.grow(random.u32(1..=100));
            if history.level < 5000 {
                history.grow(5000);
            }
        }
        while history.readings.len() < TICKS {
            history.grow(random.u32(0..=100));
        }
        history
    }

    fn grow(&mut self, amount: u32) {
        self.level += amount;
        self.gained += amount;
        self.readings.push(Some(self.level.into()));
    }

    /// The source grows for a few ticks, and gives a wrong `reading` meanwhile.
    fn hide(&mut self, random: &mut Rng, reading: Option<u32>) {
        for _ in 0..random.u32(1..=3) {
            self.grow(random.u32(0..=100));
            *self.readings.last_mut().unwrap() = reading.map(f64::from);
        }
    }
}

/// What Prometheus's `increase()` makes of samples, without its extrapolation.
fn increase(samples: &[f64]) -> f64 {
    samples.windows(2).map(|pair| if pair[1] < pair[0] { pair[1] } else { pair[1] - pair[0] }).sum()
}

fn batch(declarations: &Arc<Vec<Declaration>>, histories: &[History], tick: usize) -> Batch {
    let record = |(source, history): (i64, &History)| {
        let attributes = Attributes::from_iter([("source", Value::Integer(source))]);
        Some(Record {
            instrument: 0,
            set: Arc::new(AttributeSet::new(attributes, None)),
            value: history.readings[tick]?,
        })
    };
    Batch {
        declarations: declarations.clone(),
        records: (0..).zip(histories).filter_map(record).collect(),
        ends: Vec::new(),
    }
}

/// Runs a seed's histories through agents that restart at random, scraping every tick and pushing every third.
/// Gives the histories, and each source's scraped samples.
fn run(seed: u64, variables: &[(&str, &str)], clock: Clock) -> (Vec<History>, BTreeMap<usize, Vec<f64>>) {
    let mut random = Rng::with_seed(seed);
    let histories: Vec<_> = (0..SOURCES).map(|_| History::generate(&mut random)).collect();
    let descriptor = metric("mirror", Kind::Counter, "", []).descriptor;
    let declarations =
        Arc::new(vec![Declaration { descriptor, input: Input::TotalFromSource, internal: false, expire: None }]);
    let mut scraped = BTreeMap::<usize, Vec<f64>>::new();
    let mut saved = SavedTotals::default();
    let mut first = 0;
    while first < TICKS {
        let end = TICKS.min(first + random.usize(1..=25));
        let mut rig = Rig::start(variables);
        let mut store = Store::new(Duration::from_secs(3 * SECONDS_PER_TICK));
        store.restore_totals(saved);
        for tick in first..end {
            let uptime = Duration::from_secs((tick - first) as u64 * SECONDS_PER_TICK);
            store.begin_tick(clock.at(tick as u64 * SECONDS_PER_TICK), uptime);
            store.commit(&"test".into(), batch(&declarations, &histories, tick), SOURCES, &mut |it| panic!("{it}"));
            for Unmapped { place, identity, .. } in store.waiting(0) {
                store.arrive(&place, 0, identity);
            }
            let snapshot = store.publish();
            rig.show(snapshot.time, snapshot.metrics.clone());
            for line in rig.page().lines().filter_map(|line| line.strip_prefix("mirror_total{source=\"")) {
                let (source, value) = line.split_once("\"} ").unwrap();
                scraped.entry(source.parse().unwrap()).or_default().push(value.parse().unwrap());
            }
            if (tick - first) % 3 == 0 || tick == end - 1 {
                rig.sink.export(Arc::new(snapshot));
            }
        }
        rig.shutdown();
        saved = store.saved_totals();
        first = end;
    }
    (histories, scraped)
}

#[test]
fn the_increase_of_what_is_pushed_and_of_what_is_scraped_is_what_the_source_gained() {
    for seed in 0..8 {
        let receiver = Receiver::start();
        let (histories, scraped) = run(seed, &[(ENDPOINT, &receiver.url())], Clock::new());
        let mut pushed = BTreeMap::<usize, Vec<_>>::new();
        for point in receiver.points("mirror") {
            pushed.entry(attribute(&point.attributes, "source").unwrap().parse().unwrap()).or_default().push(point);
        }
        for (source, history) in histories.iter().enumerate() {
            let points = &pushed[&source];
            assert!(points.is_sorted_by(|a, b| a.time / 1_000_000 < b.time / 1_000_000), "seed {seed}: {points:?}");
            let values: Vec<f64> = points.iter().filter_map(|point| point.value).collect();
            for samples in [&values, &scraped[&source]] {
                assert_eq!(increase(samples), f64::from(history.gained), "seed {seed}: {history:?} gave {samples:?}");
            }
        }
    }
}

#[test]
fn victoria_metrics_finds_what_each_source_gained() {
    let store = Victoria::start();
    let (histories, _) = run(100, &[(ENDPOINT, &store.endpoint()), ("OTEL_LOGS_EXPORTER", "none")], Clock::new());
    let expected: BTreeMap<_, _> = histories.iter().map(|history| f64::from(history.gained)).enumerate().collect();
    // Points show a moment after they are accepted.
    eventually(&format!("the gains {expected:?}"), || {
        let series = store.query("increase_prometheus(mirror_total[2h])", None);
        let found: BTreeMap<usize, _> =
            series.iter().map(|it| (it.labels["source"].parse().unwrap(), it.value())).collect();
        (found == expected).then_some(())
    });
}

fn scraped(agent: &Agent, error_type: &str) -> Option<f64> {
    let page = get(&agent.address(), "/metrics").unwrap().1;
    let label = format!("error_type=\"{error_type}\"");
    let line = page.lines().find(|line| line.starts_with("hw_errors_total") && line.contains(&label))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[test]
fn a_reset_clears_the_error_count_and_a_step_back_outlasts_a_restart() {
    let card = Card::h100().with("ecc.uncorrected.volatile", 2).with("ecc.corrected.volatile", 5000);
    let mut fake = FakeNvml::new([card]);
    let state = tempfile::tempdir().unwrap();
    let start = |fake: &FakeNvml| {
        let mut command = gpulse(&["run", "--only", "hardware", "--listen", "127.0.0.1:0", "--kernel-log", "off"]);
        Agent::spawn(command.args(["--export-interval", "200ms", "--state-dir"]).arg(state.path()).envs(fake.env()))
    };
    let mut agent = start(&fake);
    eventually("the errors", || scraped(&agent, "uncorrected").filter(|count| *count == 2.0));
    fake.gpu(0, |card| card.set("ecc.uncorrected.volatile", 0).set("ecc.corrected.volatile", 4000));
    eventually("the reset", || scraped(&agent, "uncorrected").filter(|count| *count == 0.0));
    assert_eq!(scraped(&agent, "corrected"), Some(5000.0));
    agent.terminate();

    fake.gpu(0, |card| card.set("ecc.corrected.volatile", 4007));
    let agent = start(&fake);
    assert_eq!(eventually("the count", || scraped(&agent, "corrected")), 5007.0);
}
