//! The store against a model that is too simple to be wrong: a map from a series to its value.

use std::collections::BTreeMap;

use super::*;

const PLUGINS: [&str; 2] = ["one", "two"];
const ROWS: u64 = 4;
const INSTRUMENTS: [(&str, Kind, Input); 5] = [
    ("gauge", Kind::Gauge, Input::Increment),
    ("level", Kind::UpDownCounter, Input::Total),
    ("counter", Kind::Counter, Input::Increment),
    ("total", Kind::Counter, Input::Total),
    ("histogram", Kind::Histogram, Input::Increment),
];

/// A plugin, an instrument and a row.
type Key = (usize, usize, u64);
/// A number, or a histogram's sum; and a histogram's buckets.
type Amount = (f64, [u64; 3]);

#[derive(Clone, Debug)]
enum Action {
    /// A full tick's records, and the rows that exist.
    Tick(Vec<(usize, u64, u8)>, [bool; ROWS as usize]),
    Trap,
    Retire,
    Remap,
    Export,
    /// Everything that has ended is exported, and then forgotten.
    Age,
}

fn action() -> impl Strategy<Value = Action> {
    let records = prop::collection::vec((0..INSTRUMENTS.len(), 0..ROWS, 0..5u8), 0..8);
    prop_oneof![
        8 => (records, prop::array::uniform(prop::bool::weighted(0.8))).prop_map(|(it, rows)| Action::Tick(it, rows)),
        4 => Just(Action::Export),
        4 => prop::sample::select(vec![Action::Trap, Action::Retire, Action::Remap, Action::Age]),
    ]
}

#[derive(Default)]
struct Entry {
    amount: Amount,
    source: Option<f64>,
    /// Whether its plugin's latest tick recorded it.
    is_fresh: bool,
    has_ended: bool,
}

#[derive(Default)]
struct Model(BTreeMap<Key, Entry>);

fn is_level(key: &Key) -> bool {
    key.1 < 2
}

impl Model {
    fn of(&mut self, plugin: usize) -> impl Iterator<Item = (&Key, &mut Entry)> {
        self.0.iter_mut().filter(move |(key, _)| key.0 == plugin)
    }

    fn record(&mut self, key: Key, value: f64) {
        let entry = self.0.entry(key).or_default();
        entry.is_fresh = true;
        entry.has_ended = false;
        match INSTRUMENTS[key.1].0 {
            "gauge" | "level" => entry.amount.0 = value,
            "counter" => entry.amount.0 += value,
            "total" => {
                entry.amount.0 += value - entry.source.replace(value).unwrap_or(value);
            }
            _ => {
                entry.amount.0 += value;
                entry.amount.1[usize::from(value > 1.0) + usize::from(value > 2.0)] += 1;
            }
        }
    }

    /// What an export shows, and whether as ended. A reading that is missing is absent.
    fn shown(&self) -> BTreeMap<Key, (Amount, bool)> {
        let is_shown = |key: &Key, entry: &Entry| match INSTRUMENTS[key.1].0 {
            "gauge" | "level" => entry.is_fresh && !entry.has_ended,
            "total" => entry.is_fresh || entry.has_ended,
            _ => true,
        };
        let shown = self.0.iter().filter(|(key, entry)| is_shown(key, entry));
        shown.map(|(key, entry)| (*key, (entry.amount, entry.has_ended))).collect()
    }
}

fn name(plugin: usize, instrument: usize) -> String {
    format!("{}.{}", PLUGINS[plugin], INSTRUMENTS[instrument].0)
}

fn tick(bench: &mut Bench, plugin: usize, records: &[(usize, u64, f64)], rows: &[bool]) {
    let declare = |(at, (_, kind, input)): (usize, (_, Kind, Input))| declaration(&name(plugin, at), kind, input);
    let declarations = Arc::new(INSTRUMENTS.into_iter().enumerate().map(declare).collect());
    let records = records.iter().map(|&(instrument, row, value)| Record { instrument, ..record(&(row, value)) });
    let batch = Batch { declarations, records: records.collect(), ..Batch::default() };
    bench.store.commit(&PLUGINS[plugin].into(), batch, 100, &mut |refusal| panic!("{refusal}"));
    bench.store.sweep(PLUGINS[plugin], &|row| rows[row.0 as usize]);
}

/// Each exported series, with its start.
fn export(bench: &mut Bench) -> BTreeMap<Key, (Amount, bool, Timestamp)> {
    let mut all = BTreeMap::new();
    for metric in bench.snapshot().metrics {
        let mut places = (0..PLUGINS.len()).flat_map(|plugin| (0..INSTRUMENTS.len()).map(move |at| (plugin, at)));
        let (plugin, instrument) = places.find(|(plugin, at)| name(*plugin, *at) == *metric.descriptor.name).unwrap();
        for point in metric.points {
            let row = point.attributes.iter().next().unwrap().1.to_string().parse().unwrap();
            let amount = match &point.value {
                PointValue::Number(number) => (*number, [0; 3]),
                PointValue::Histogram(it) => (it.sum, it.buckets[..].try_into().unwrap()),
            };
            assert!(all.insert((plugin, instrument, row), (amount, point.ended.is_some(), point.start)).is_none());
        }
    }
    all
}

fn check(bench: &mut Bench, model: &Model, starts: &mut BTreeMap<Key, Timestamp>) -> Result<(), TestCaseError> {
    let exported = export(bench);
    let values: BTreeMap<_, _> = exported.iter().map(|(key, (amount, ended, _))| (*key, (*amount, *ended))).collect();
    prop_assert_eq!(values, model.shown());
    for (key, (.., start)) in exported.iter().filter(|(key, _)| !is_level(key)) {
        prop_assert_eq!(&*starts.entry(*key).or_insert(*start), start, "the start of {:?}", key);
    }
    Ok(())
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_store_exports_what_the_model_does(steps in prop::collection::vec((0..PLUGINS.len(), action()), 1..80)) {
        let mut bench = Bench::new();
        let mut model = Model::default();
        let mut starts = BTreeMap::new();
        let mut has_retired = false;
        let mut source = 0.0;
        for (plugin, action) in steps {
            bench.wait(Duration::from_secs(1));
            match action {
                Action::Tick(records, rows) => {
                    // The sources' totals only rise here. Their falls have tests of their own.
                    let rising = |(at, row, value): (usize, u64, u8)| {
                        source += f64::from(value);
                        (at, row, if INSTRUMENTS[at].0 == "total" { source } else { value.into() })
                    };
                    let records: Vec<_> = records.into_iter().map(rising).collect();
                    tick(&mut bench, plugin, &records, &rows);
                    for (key, entry) in model.of(plugin) {
                        entry.is_fresh = false;
                        entry.has_ended = entry.has_ended || !rows[key.2 as usize];
                    }
                    for (at, row, value) in records { model.record((plugin, at, row), value); }
                }
                Action::Trap => {
                    bench.store.miss(PLUGINS[plugin]);
                    for (_, entry) in model.of(plugin) { entry.is_fresh = false; }
                }
                Action::Retire => {
                    bench.store.retire(PLUGINS[plugin]);
                    has_retired = true;
                    for (_, entry) in model.of(plugin) { entry.has_ended = true; }
                    // Once that is exported, its sources' last totals are forgotten.
                    check(&mut bench, &model, &mut starts)?;
                    for (_, entry) in model.of(plugin) { entry.source = None; }
                }
                Action::Remap => {
                    // What a retired plugin has left cannot be mapped again, and so is hidden.
                    if std::mem::take(&mut has_retired) { age(&mut bench, &mut model, &mut starts)?; }
                    bench.store.remap();
                }
                Action::Export => check(&mut bench, &model, &mut starts)?,
                Action::Age => age(&mut bench, &mut model, &mut starts)?,
            }
        }
        check(&mut bench, &model, &mut starts)?;
        for plugin in PLUGINS { bench.store.retire(plugin); }
        for entry in model.0.values_mut() { entry.has_ended = true; }
        age(&mut bench, &mut model, &mut starts)?;
        prop_assert!(export(&mut bench).is_empty() && bench.store.examples().is_empty());
    }
}

fn age(bench: &mut Bench, model: &mut Model, starts: &mut BTreeMap<Key, Timestamp>) -> Result<(), TestCaseError> {
    check(bench, model, starts)?;
    bench.wait(store::LINGER + Duration::from_secs(1));
    model.0.retain(|_, entry| !entry.has_ended);
    starts.retain(|key, _| model.0.contains_key(key));
    check(bench, model, starts)
}
