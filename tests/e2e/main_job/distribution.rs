//! The `utilization-distribution` plugin.

use crate::support::agent::{assert_has, outcome};
use crate::support::metrics::{Metrics, once, once_json};
use crate::support::script::Script;

const PLUGIN: &str = "utilization-distribution";

fn bands(metrics: &Metrics) -> Vec<(&str, f64)> {
    let all = metrics.all("gpu.utilization.band.gpus", &[]).into_iter();
    all.map(|series| (series.labels["gpu.utilization.band"].as_str(), series.value)).collect()
}

#[test]
fn each_gpu_with_a_reading_is_in_one_band() {
    let script =
        Script::new(1, |_| [Some(0), Some(25), Some(26), Some(100), None].map(|percent| (percent, None)).into());
    let metrics = once(&mut script.replay(PLUGIN, ""));
    assert_eq!(bands(&metrics), [("0-25", 2.0), ("25-50", 1.0), ("50-75", 0.0), ("75-100", 1.0)]);
    assert_eq!(metrics.value("gpu.utilization.max", &[("gpu.index", "4")]), None);
    assert_eq!(
        bands(&once(&mut script.replay(PLUGIN, "bands = [10, 90]"))),
        [("0-10", 1.0), ("10-90", 2.0), ("90-100", 1.0)]
    );

    let (code, _, log) = outcome(&mut script.replay(PLUGIN, "bands = [50, 25]"));
    assert_eq!(code, 1);
    assert_has(&log, &["`bands` must be ascending"]);
}

#[test]
fn with_no_reading_there_are_no_bands() {
    assert_eq!(once(&mut Script::new(1, |_| vec![(None, None)]).replay(PLUGIN, "")).0, []);
}

#[test]
fn a_burst_between_two_exports_shows_and_then_passes() {
    let burst = |second| vec![(Some(if second == 90 { 97 } else { 10 }), None)];
    let (json, _) = once_json(&mut Script::new(120, burst).replay(PLUGIN, ""));
    let extremes =
        |metrics: Metrics| ["gpu.utilization.min", "gpu.utilization.max"].map(|name| metrics.value(name, &[]));
    assert_eq!(extremes(Metrics::of_json(&json)), [Some(0.1), Some(0.97)]);
    let samples = json["metrics"].as_array().unwrap().iter().find(|metric| metric["name"] == "gpu.utilization.samples");
    assert_eq!(samples.unwrap()["points"][0]["value"]["buckets"], serde_json::json!([120, 0, 0, 1]));

    assert_eq!(extremes(once(&mut Script::new(180, burst).replay(PLUGIN, ""))), [Some(0.1), Some(0.1)]);
}
