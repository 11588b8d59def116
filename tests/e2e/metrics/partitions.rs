//! Idleness on partitioned GPUs.

use super::node::Node;
use crate::nvidia::fake::Card;
use crate::support::metrics::Metrics;

const IDLE: &str = "gpu_idle_allocated_time_seconds_total";
const ALLOCATED: &str = "gpu_allocated_time_seconds_total";
const UNKNOWN: &str = "gpu_idle_unknown_time_seconds_total";

/// A process works on the 3g instance, and one rests on the 2g instance. Two 1g instances are free.
fn card() -> Card {
    Card::h100_mig().with("process3", "800 C 1024 0 0 0 3 0")
}

fn of_each(metrics: &Metrics, name: &str) -> [Option<f64>; 4] {
    ["0", "1", "2", "3"].map(|index| metrics.value(name, &[("gpu_partition_index", index)]))
}

#[test]
fn each_mig_instance_is_judged_and_counts_by_its_share() {
    let node = Node::new([card()]);
    node.configure("idle-allocated", "window = '1s'");
    let running = node.run(&["--only", "idle-allocated"]);
    let metrics = running.reach("gpu_idle_allocated", &[("gpu_partition_shape", "2g.20gb")], 1.0);
    assert_eq!(of_each(&metrics, "gpu_idle_allocated"), [0.0, 1.0, 0.0, 0.0].map(Some));
    assert_eq!(metrics.value("gpu_idle_allocated_gpus", &[]), Some(2.0 / 7.0));
    assert_eq!(metrics.all(ALLOCATED, &[]).len(), 4);

    let [busy, idle, free, _] = of_each(&metrics, ALLOCATED).map(Option::unwrap);
    assert!((busy / idle - 1.5).abs() < 1e-6 && free == 0.0, "{metrics:#?}");
    let duration = of_each(&metrics, "gpu_idle_allocated_duration_seconds")[1].unwrap();
    let [of_busy, of_idle, ..] = of_each(&metrics, IDLE).map(Option::unwrap);
    assert!(of_busy == 0.0 && (of_idle - duration * 2.0 / 7.0).abs() < 1e-6, "{metrics:#?}");
}

#[test]
fn without_profiling_counters_only_the_held_instances_are_unknown() {
    let node = Node::new([card().without("gpm")]);
    let running = node.run(&["--only", "idle-allocated"]);
    let metrics = running.reach(UNKNOWN, &[("gpu_partition_index", "1")], 0.3);
    assert_eq!(of_each(&metrics, "gpu_idle_allocated"), [None, None, Some(0.0), Some(0.0)]);
    assert_eq!(of_each(&metrics, IDLE), [Some(0.0); 4]);
}
