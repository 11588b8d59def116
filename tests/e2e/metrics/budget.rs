//! What the defaults cost: series, and driver calls.

use std::collections::BTreeSet;

use super::node::{Node, Owner, Running};
use crate::export::stores::promtool_complaints;
use crate::nvidia::fake::Card;
use crate::support::agent::{eventually, get};
use crate::support::metrics::Metrics;

/// 8 H100s, 224 cores, 12 disks, 12 network cards and 100 pods.
fn big_node() -> Node {
    let node = Node::new(Card::h100().without("process").times(8));
    node.equip(224, 12, 100);
    node
}

/// A scrape that has each of `names` for all eight GPUs, and no plugin that has yet to start.
fn settled(running: &Running, names: &[&str]) -> Metrics {
    running.until("every plugin's series", |metrics| {
        names.iter().all(|name| metrics.all(name, &[]).len() == 8)
            && metrics.all("gpulse_plugin_up", &[]).iter().all(|plugin| plugin.value == 1.0)
    })
}

#[test]
fn the_defaults_keep_to_the_series_budget_and_pass_promtool() {
    let mut node = big_node();
    let receiver = crate::export::receiver::Receiver::start();
    let running = node.run(&["--export-interval", "1s", "--otlp-endpoint", &receiver.url()]);
    let names = ["hw_gpu_flop_utilization_ratio", "hw_energy_joules_total", "gpu_utilization", "gpu_idle_allocated"];
    let empty = settled(&running, &names);
    println!("{} series", empty.0.len());
    assert!(empty.0.len() <= 1200, "{} series", empty.0.len());
    let counts = ["system_network_io_bytes_total", "system_disk_io_bytes_total", "system_filesystem_utilization_ratio"];
    assert_eq!(counts.map(|name| empty.all(name, &[]).len()), [24, 24, 4]);

    // The most that a process can add: an owner of its own, and prices.
    node.configure("energy", "price_per_kwh = 0.2\nprice_per_gpu_hour = 2");
    let priced = running.until("costs", |metrics| metrics.all("hw_gpu_cost_total", &[]).len() == 16);
    assert!(priced.0.len() <= 1200, "{} series", priced.0.len());
    for number in 0..16 {
        node.process(700 + u32::from(number), Owner::Container(number), 'R', "train --name \"größe\"");
        node.fake.gpu(usize::from(number % 8), |gpu| gpu.process(700 + u32::from(number), "C", 1024, 40));
    }
    let held = running.until("the processes", |metrics| {
        ["process_gpu_info", "hw_gpu_idle_cost_total"].iter().all(|name| metrics.all(name, &[]).len() == 16)
    });
    println!("{} series with prices, {} with 16 processes too", priced.0.len(), held.0.len());
    assert!(held.0.len() <= priced.0.len() + 16 * 21, "{} series, from {}", held.0.len(), priced.0.len());

    let complaints = promtool_complaints(&get(&running.address, "/metrics").unwrap().1);
    // The name is OpenLIT's.
    let new: Vec<_> = complaints.lines().filter(|line| !line.starts_with("gpu_memory_total ")).collect();
    assert!(new.is_empty(), "{new:#?}");
}

#[test]
fn the_minimal_profile_keeps_what_alerts_and_waste_reports_need() {
    let mut node = big_node();
    node.process(700, Owner::Alice, 'R', "train");
    node.fake.gpu(0, |gpu| gpu.process(700, "C", 1024, 40));
    let running = node.run(&["--profile", "minimal", "--export-interval", "1s"]);
    let metrics = settled(&running, &["hw_energy_joules_total", "hw_gpu_up", "gpu_idle_allocated", "hw_power_watts"]);
    let is_plugins = |name: &&str| !name.starts_with("gpulse_") && *name != "target_info";
    let names: BTreeSet<_> = metrics.0.iter().map(|series| &*series.name).filter(is_plugins).collect();
    let expected = "gpu_allocated_time_seconds_total gpu_idle_allocated gpu_idle_allocated_duration_seconds \
        gpu_idle_allocated_gpus gpu_idle_allocated_time_seconds_total gpu_idle_unknown_time_seconds_total \
        hw_energy_joules_total hw_errors_total hw_gpu_info hw_gpu_memory_limit_bytes hw_gpu_memory_usage_bytes \
        hw_gpu_memory_utilization_ratio hw_gpu_owner_energy_joules_total hw_gpu_processes hw_gpu_state \
        hw_gpu_temperature_margin_celsius hw_gpu_throttle_active hw_gpu_up hw_gpu_utilization_ratio hw_power_watts \
        hw_status hw_temperature_celsius process_gpu_zombies";
    assert_eq!(names, expected.split(' ').collect());
    println!("{} series", metrics.0.len());
    assert!(metrics.0.len() <= 400, "{} series", metrics.0.len());
}

#[test]
fn the_defaults_make_few_driver_calls_and_ask_for_no_fixed_property_again() {
    const POLL: &str = "nvmlEventSetWait_v2";
    const GPUS: u64 = 8;
    let node = Node::new(Card::h100().times(GPUS as usize));
    // The default intervals, ten times as fast. Each sample polls once.
    let running = node.run(&["--export-interval", "6s"]);
    let at_export = |number| {
        eventually("an export", || (node.fake.calls("nvmlDeviceGetEnforcedPowerLimit") / GPUS >= number).then_some(()));
        let polls = node.fake.calls(POLL);
        eventually("its end", || Some(node.fake.all_calls()).filter(|calls| calls[POLL] > polls + 1))
    };
    running.until("every plugin", |metrics| {
        let plugins = metrics.all("gpulse_plugin_up", &[]);
        !plugins.is_empty() && plugins.iter().all(|plugin| plugin.value == 1.0)
    });
    let exports = node.fake.calls("nvmlDeviceGetEnforcedPowerLimit") / GPUS;
    let before = at_export(exports + 2);
    let mut grown = at_export(exports + 4);
    grown.iter_mut().for_each(|(function, calls)| *calls -= before.get(function).unwrap_or(&0));
    grown.retain(|_, calls| *calls > 0);
    // A loaded machine skips samples, so the two that come with each are counted apart, and the rest by the clock.
    let polls = grown.remove(POLL).unwrap() as f64;
    let each_sample = grown.remove("nvmlDeviceGetUtilizationRates").unwrap() as f64 / polls;
    let rate = (1.0 + each_sample + grown.values().sum::<u64>() as f64 / 120.0) / GPUS as f64;
    println!("{rate} calls a second: {grown:#?}");
    assert!(rate <= 2.7, "{rate} calls a second: {grown:#?}");
    for function in ["nvmlDeviceGetMigMode", "nvmlDeviceGetMaxPcieLinkWidth"] {
        assert!(!grown.contains_key(function), "{grown:#?}");
    }
}
