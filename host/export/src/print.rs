//! A snapshot for the terminal, as `gpulse once` prints it.

use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use gpulse_config::Identity;
use gpulse_model::{Attributes, Value};
use gpulse_series::{Descriptor, Point, PointValue, Snapshot};

/// A value longer than this is said once, in a heading, and not on every line.
const SHORT: usize = 12;
const WIDTH: usize = 100;

type Pair<'a> = (&'a str, &'a Value);
type Series<'a> = (&'a Descriptor, &'a Point);

/// The series in one block for each subject, such as a GPU or a process, under the attributes that they share.
pub fn table(snapshot: &Snapshot, identity: &Identity) -> String {
    let mut text = String::new();
    if identity.is_simulated {
        text.push_str("SIMULATED: these values are not from real devices.\n\n");
    }
    let mut blocks: IndexMap<(&str, Vec<Pair>), Vec<Series>> = IndexMap::new();
    for metric in &snapshot.metrics {
        for point in &metric.points {
            let subject = point.attributes.iter().filter(|pair| names_subject(*pair)).collect();
            blocks.entry((&metric.plugin, subject)).or_default().push((&metric.descriptor, point));
        }
    }
    blocks.sort_by_cached_key(|(plugin, subject), _| {
        let numbers =
            subject.iter().filter(|(key, _)| is_ordinal(key)).map(|(_, value)| value.to_string().parse::<i64>().ok());
        (*plugin, numbers.collect::<Vec<_>>(), subject.len())
    });
    for ((plugin, _), series) in &blocks {
        block(&mut text, plugin, series);
    }
    let count: usize = blocks.values().map(Vec::len).sum();
    let _ = writeln!(text, "{count} series of {} metrics on {}", snapshot.metrics.len(), identity.host_name);
    text
}

fn is_ordinal(key: &str) -> bool {
    key == "gpu" || key.ends_with(".index") || key.ends_with(".pid")
}

/// Whether an attribute says what is measured, and not which aspect of it.
fn names_subject((key, value): Pair) -> bool {
    let aspect = ["state", "type", "reason", "direction", "task", "location"].iter().any(|word| key.ends_with(word));
    is_ordinal(key) || (!aspect && matches!(value, Value::Text(text) if text.len() > SHORT))
}

fn block(text: &mut String, plugin: &str, series: &[Series]) {
    let shared = |(key, value): &Pair| series.iter().all(|(_, point)| point.attributes.get(key) == Some(*value));
    let mut heading: Vec<Pair> = series[0].1.attributes.iter().filter(shared).collect();
    heading.sort_by_key(|(key, _)| !is_ordinal(key));
    let mut line = format!("[{plugin}]");
    for word in heading.iter().copied().map(pair) {
        if line.len() + word.len() >= WIDTH {
            let _ = writeln!(text, "{line}");
            line = " ".repeat(plugin.len() + 2);
        }
        let _ = write!(line, " {word}");
    }
    let _ = writeln!(text, "{line}");

    let rows = series.iter().map(|(descriptor, point)| {
        let own = point.attributes.iter().filter(|pair| !heading.contains(pair)).map(pair);
        let (value, spread) = reading(&point.value);
        let notes: Vec<String> = own.chain(spread).chain(point.ended.map(|_| "(ended)".to_owned())).collect();
        let unit = if &*descriptor.unit == "1" { "" } else { &descriptor.unit };
        [descriptor.name.to_string(), value, unit.to_owned(), notes.join(" ")]
    });
    let rows: Vec<[String; 4]> = rows.collect();
    let [names, values, units] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    for [name, value, unit, notes] in rows {
        let _ = writeln!(text, "{}", format!("  {name:names$}  {value:>values$} {unit:units$}  {notes}").trim_end());
    }
    text.push('\n');
}

/// Quotes and escapes a value where needed, so that a command line cannot move the terminal's cursor.
fn pair((key, value): Pair) -> String {
    let key = key.escape_debug();
    let value = value.to_string();
    let plain = !value.is_empty() && value.chars().all(|c| c.is_ascii_graphic() && c != '"');
    if plain { format!("{key}={value}") } else { format!("{key}={value:?}") }
}

/// The value, which for a histogram is its mean, and a histogram's count and range.
fn reading(value: &PointValue) -> (String, Option<String>) {
    match value {
        PointValue::Number(number) => (rounded(*number), None),
        PointValue::Histogram(histogram) => match histogram.range {
            Some((least, greatest)) if histogram.count > 0 => (
                rounded(histogram.sum / histogram.count as f64),
                Some(format!("(mean of {}, from {} to {})", histogram.count, rounded(least), rounded(greatest))),
            ),
            _ => ("-".to_owned(), Some("(no values)".to_owned())),
        },
    }
}

fn rounded(number: f64) -> String {
    if number != 0.0 && number.abs() < 0.001 {
        return format!("{number:.2e}");
    }
    format!("{number:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The snapshot as one JSON document.
pub fn json(snapshot: &Snapshot, identity: &Identity) -> String {
    let metrics = snapshot.metrics.iter().map(|metric| {
        let descriptor = &metric.descriptor;
        let points = metric.points.iter();
        let points =
            points.map(|point| json!({"attributes": object(&point.attributes), "value": value(descriptor, point)}));
        json!({
            "name": descriptor.name,
            "kind": descriptor.kind.name(),
            "unit": descriptor.unit,
            "description": descriptor.description,
            "plugin": metric.plugin,
            "points": points.collect::<Json>(),
        })
    });
    let document = json!({
        "time": humantime::format_rfc3339_millis(snapshot.wall_time(snapshot.time).into()).to_string(),
        "simulated": identity.is_simulated,
        "resource": object(&identity.resource),
        "metrics": metrics.collect::<Json>(),
    });
    format!("{document:#}\n")
}

fn value(descriptor: &Descriptor, point: &Point) -> Json {
    match &point.value {
        PointValue::Number(number) if descriptor.integer => json!(number.round() as i64),
        PointValue::Number(number) => json!(number),
        PointValue::Histogram(histogram) => json!({
            "count": histogram.count,
            "sum": histogram.sum,
            "min": histogram.range.map(|range| range.0),
            "max": histogram.range.map(|range| range.1),
            "bounds": descriptor.bounds,
            "buckets": histogram.buckets,
        }),
    }
}

pub(crate) fn object(attributes: &Attributes) -> Json {
    let plain = |value: &Value| match value {
        Value::Text(text) => json!(text),
        Value::Bool(flag) => json!(flag),
        Value::Integer(number) => json!(number),
        Value::Float(number) => json!(number),
    };
    attributes.iter().map(|(key, value)| (key, plain(value))).collect()
}
