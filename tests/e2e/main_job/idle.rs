//! The `idle-allocated` plugin.

use crate::support::agent::{assert_has, outcome};
use crate::support::metrics::{Metrics, once, once_json};
use crate::support::script::Script;

const PLUGIN: &str = "idle-allocated";

/// A GPU's flag, its present idle time, and its idle and unknown seconds in all.
fn figures(metrics: &Metrics, index: &str) -> [Option<f64>; 4] {
    ["gpu.idle_allocated", "gpu.idle_allocated.duration", "gpu.idle_allocated.time", "gpu.idle_unknown.time"]
        .map(|name| metrics.value(name, &[("gpu.index", index)]))
}

#[test]
fn only_a_held_gpu_that_is_idle_for_over_five_minutes_is_flagged() {
    let script = Script::new(301, |second| {
        let blip = if second == 200 { 90 } else { 0 };
        vec![(Some(0), Some(1)), (Some(0), Some(0)), (Some(80), Some(1)), (Some(blip), Some(2)), (Some(4), Some(1))]
    });
    let (json, log) = once_json(&mut script.replay(PLUGIN, ""));
    let metrics = Metrics::of_json(&json);
    assert_eq!(figures(&metrics, "0"), [1.0, 301.0, 301.0, 0.0].map(Some), "held and idle");
    assert_eq!(figures(&metrics, "1"), [0.0; 4].map(Some), "free");
    assert_eq!(figures(&metrics, "2"), [0.0; 4].map(Some), "busy");
    assert_eq!(figures(&metrics, "3"), [0.0, 100.0, 299.0, 0.0].map(Some), "one busy second restarts the clock");
    assert_eq!(figures(&metrics, "4"), figures(&metrics, "0"), "below the threshold");
    assert_eq!(metrics.value("gpu.idle_allocated.gpus", &[]), Some(2.0));
    assert_eq!(log.matches("at 301 s, event gpu.idle_allocated.start").count(), 2, "{log}");
}

#[test]
fn five_minutes_exactly_is_not_yet_flagged() {
    let metrics = once(&mut Script::new(300, |_| vec![(Some(0), Some(1))]).replay(PLUGIN, ""));
    assert_eq!(figures(&metrics, "0"), [0.0, 300.0, 300.0, 0.0].map(Some));
}

#[test]
fn a_missing_reading_is_unknown_and_not_idle() {
    let script = Script::new(400, |second| {
        let gap = Some(0).filter(|_| !(100..150).contains(&second));
        vec![(None, Some(1)), (Some(0), None), (gap, Some(1))]
    });
    let metrics = once(&mut script.replay(PLUGIN, ""));
    assert_eq!(figures(&metrics, "0"), [None, None, Some(0.0), Some(400.0)], "no utilization");
    assert_eq!(figures(&metrics, "1"), [None, None, Some(0.0), Some(400.0)], "no list of processes");
    assert_eq!(figures(&metrics, "2"), [1.0, 350.0, 350.0, 50.0].map(Some), "the clock waits, and goes on");
    assert_eq!(metrics.value("gpu.idle_allocated.gpus", &[]), Some(1.0));
}

#[test]
fn time_in_which_the_agent_stood_still_is_unknown() {
    let script = Script::new(400, |second| if (10..390).contains(&second) { vec![] } else { vec![(Some(0), Some(1))] });
    assert_eq!(figures(&once(&mut script.replay(PLUGIN, "")), "0"), [0.0, 19.0, 19.0, 381.0].map(Some));
}

#[test]
fn the_threshold_and_the_window_are_settings() {
    let script = Script::new(20, |_| vec![(Some(12), Some(1))]);
    let flag = |toml| figures(&once(&mut script.replay(PLUGIN, toml)), "0")[0];
    assert_eq!(flag("window = 10"), Some(0.0));
    assert_eq!(flag("window = \"10s\"\nthreshold = 15"), Some(1.0));

    for (toml, said) in
        [("threshold = 150", "from 0 to 100"), ("windw = 3", "unknown key `windw`; the nearest is `window`")]
    {
        let (code, _, log) = outcome(&mut script.replay(PLUGIN, toml));
        assert_eq!(code, 1);
        assert_has(&log, &["idle-allocated.toml", said]);
    }
}
