//! What sampling costs in driver calls.

use std::collections::BTreeMap;

use super::fake::{Card, FakeNvml};
use super::*;

/// The functions that are called on about every sample, with their calls for each Xid poll, which every sample has.
fn calls_per_sample(card: Card, columns: &str) -> BTreeMap<String, u64> {
    let fake = FakeNvml::new([card]);
    let watch = watch(&fake, columns);
    let calls_after = |polls| {
        watch.until("more samples", |_| fake.calls("nvmlEventSetWait_v2") >= polls);
        fake.all_calls()
    };
    let before = calls_after(8);
    let after = calls_after(28);
    let growth = |function: &str| (after[function] - before.get(function).unwrap_or(&0)) as f64;
    let rate = |function: &str| (growth(function) / growth("nvmlEventSetWait_v2")).round() as u64;
    after.keys().map(|function| (function.clone(), rate(function))).filter(|(_, rate)| *rate > 0).collect()
}

fn once_each(functions: &[&str]) -> BTreeMap<String, u64> {
    functions.iter().chain(&["nvmlEventSetWait_v2"]).map(|function| (function.to_string(), 1)).collect()
}

#[test]
fn utilization_and_energy_are_two_calls() {
    let calls = calls_per_sample(Card::h100(), "gpu.uuid,gpu.utilization,gpu.energy,gpu-partition.utilization");
    assert_eq!(calls, once_each(&["nvmlDeviceGetUtilizationRates", "nvmlDeviceGetTotalEnergyConsumption"]));
}

#[test]
fn columns_that_share_a_call_make_it_once() {
    let calls = calls_per_sample(Card::h100(), "gpu.memory.*,gpu.rows.*,gpu.throttle.*_thermal,gpu.throttle.idle");
    let functions =
        ["nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetRemappedRows", "nvmlDeviceGetCurrentClocksEventReasons"];
    assert_eq!(calls, once_each(&functions));
}

#[test]
fn all_links_with_all_their_counters_are_one_call() {
    let calls = calls_per_sample(Card::h100().with("field.213.link", 0), "gpu.interconnect.links,gpu-link");
    assert_eq!(calls, once_each(&["nvmlDeviceGetFieldValues"]));
}

#[test]
fn what_a_card_refuses_is_not_asked_on_every_sample() {
    let fake = FakeNvml::new([Card::l40s()]);
    let watch = watch(&fake, "gpu.fan.speed,gpu.power");
    watch.until("twenty readings", |_| fake.calls("nvmlDeviceGetPowerUsage") >= 20);
    assert!(fake.calls("nvmlDeviceGetFanSpeed_v2") < 10, "{:?}", fake.all_calls());
}

#[test]
fn the_sample_buffer_gives_the_mean_since_the_reading_before_and_is_left_alone_unless_asked_for() {
    // The last sample is an hour old.
    let mut fake = FakeNvml::new([Card::h100().with("utilization", 7).with("samples.1", "1:100 2:50 3:0 3600000:100")]);
    until_gpu(&watch(&fake, "gpu.utilization"), 0, "the latest", |gpu| gpu.number("utilization") == Some(0.07));
    assert_eq!(fake.calls("nvmlDeviceGetSamples"), 0);

    let watch = Watch::start(&mut readings(&fake, "gpu.utilization", &["--nvidia-sample-buffer"]));
    until_gpu(&watch, 0, "the mean", |gpu| gpu.number("utilization") == Some(0.5));
    fake.gpu(0, |gpu| gpu.set("samples.1", "3600000:100"));
    until_gpu(&watch, 0, "the latest again", |gpu| gpu.number("utilization") == Some(0.07));
}

#[test]
fn switching_mig_on_is_noticed_although_the_mode_is_not_asked_for_while_it_is_off() {
    let mut fake = FakeNvml::new([Card::h100()]);
    let watch = watch(&fake, "gpu.utilization,gpu.partition.mode");
    watch.until("ten readings", |_| fake.calls("nvmlDeviceGetUtilizationRates") >= 10);
    assert_eq!(fake.calls("nvmlDeviceGetMigMode"), 1);
    fake.change(|scenario| scenario.gpus[0] = Card::h100_mig());
    until_gpu(&watch, 0, "MIG", |gpu| gpu.text("partition.mode") == Some("mig"));
}
