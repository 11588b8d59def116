//! The costly readings are taken between exports only while something depends on them.

use super::node::{Node, Owner, Running};
use crate::export::receiver::{Receiver, attribute};
use crate::nvidia::fake::Card;
use crate::support::agent::{eventually, get};

const ENERGY: &str = "nvmlDeviceGetTotalEnergyConsumption";
const BY_PROCESS: &str = "nvmlDeviceGetProcessUtilization";
const LISTS: &str = "nvmlDeviceGetComputeRunningProcesses_v3";

/// A card that draws 70 W for Alice, and an agent that exports only when it starts and when it stops.
fn start(receiver: &Receiver) -> (Node, Running) {
    let card = Card::h100().without("process").with("power", 70_000).with("energy", "900000000 +70000/s");
    let mut node = Node::new([card]);
    node.process(700, Owner::Alice, 'R', "train");
    node.process(701, Owner::Bob, 'R', "train");
    node.fake.gpu(0, |gpu| gpu.process(700, "C", 1024, 10));
    // With a price, `energy` reads a metric of `idle-allocated` in every window.
    node.configure("energy", "price_per_gpu_hour = 2.5");
    let flags = ["--only", "energy,efficiency,health,idle-allocated", "--export-interval", "1h", "--otlp-endpoint"];
    let running = node.run(&[&flags[..], &[&receiver.url()]].concat());
    running.until("every plugin", |metrics| {
        metrics.all("gpulse_plugin_up", &[]).iter().filter(|it| it.value == 1.0).count() == 4
    });
    eventually("three windows without the costly calls", || {
        let before = [ENERGY, BY_PROCESS].map(|function| node.fake.calls(function));
        wait_for(&node, LISTS, 3);
        ([ENERGY, BY_PROCESS].map(|function| node.fake.calls(function)) == before).then_some(())
    });
    (node, running)
}

#[track_caller]
fn wait_for(node: &Node, function: &str, more: u64) {
    let wanted = node.fake.calls(function) + more;
    eventually(function, || (node.fake.calls(function) >= wanted).then_some(()));
}

#[test]
fn what_the_next_owner_uses_is_not_billed_to_the_one_before() {
    let receiver = Receiver::start();
    let (mut node, mut running) = start(&receiver);
    node.fake.gpu(0, |gpu| gpu.clear("process").process(701, "C", 1024, 90).set("energy", "930000000 +70000/s"));
    wait_for(&node, ENERGY, 2);
    assert!(running.agent.terminate().success());

    let points = receiver.points("hw.gpu.owner.energy");
    let last = points.iter().map(|point| point.time).max().unwrap();
    let joules = |is_wanted: &dyn Fn(Option<String>) -> bool| -> f64 {
        let own = points.iter().filter(|it| it.time == last && is_wanted(attribute(&it.attributes, "user.name")));
        own.filter_map(|point| point.value).sum()
    };
    let of_alice = joules(&|user| user.as_deref() == Some("alice"));
    let of_all = joules(&|_| true);
    assert!(of_alice > 0.0 && of_all - of_alice >= 29_900.0, "{of_alice} J of {of_all}");
    assert_eq!(receiver.values("hw.energy").last(), Some(&Some(of_all)));
}

#[test]
fn a_second_owner_has_energy_and_each_process_s_work_read_in_every_window() {
    let (mut node, _running) = start(&Receiver::start());
    node.fake.gpu(0, |gpu| gpu.process(701, "C", 1024, 80));
    wait_for(&node, BY_PROCESS, 3);
    wait_for(&node, ENERGY, 3);
}

/// NVIDIA's `ctrl2080perf.h` says that the driver's queue of samples wraps around after 10 s.
#[test]
fn with_rare_samples_the_sharers_work_is_read_before_the_driver_forgets_it() {
    let mut node = Node::new([Card::h100().without("process")]);
    node.process(700, Owner::Alice, 'R', "train");
    node.process(701, Owner::Bob, 'R', "train");
    node.fake.gpu(0, |gpu| gpu.process(700, "C", 1024, 10).process(701, "C", 1024, 80));
    let _running = node.run(&["--only", "energy", "--sample-interval", "6s", "--export-interval", "1h"]);
    wait_for(&node, BY_PROCESS, 3);
    let samples = node.fake.calls("nvmlEventSetWait_v2");
    assert!(samples < 10, "three readings took {samples} samples");
}

#[test]
fn a_reset_that_is_seen_late_does_not_cure_the_xid_after_it() {
    let (mut node, running) = start(&Receiver::start());
    node.fake.gpu(0, |gpu| gpu.set("energy", "1000 +70000/s").xid(119));
    wait_for(&node, ENERGY, 4);
    let verdict = || serde_json::from_str::<serde_json::Value>(&get(&running.address, "/node").unwrap().1).unwrap();
    assert_eq!(verdict()["verdict"], "unfit");

    node.fake.gpu(0, |gpu| gpu.set("energy", 0));
    wait_for(&node, ENERGY, 2);
    node.fake.gpu(0, |gpu| gpu.set("energy", 2000));
    eventually("the second reset", || (verdict()["verdict"] == "fit").then_some(()));
}
