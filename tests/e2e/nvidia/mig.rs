//! MIG devices.

use super::fake::{Card, FakeNvml, UNKNOWN_ERROR};
use super::*;

const PARTITION: &str = "gpu-partition";

fn shapes(sample: &Sample) -> Vec<&str> {
    sample.rows(PARTITION).iter().filter_map(|row| row.text("shape")).collect()
}

#[test]
fn instances_are_rows_of_their_own_and_the_card_is_reported_once() {
    let sample = settled(&FakeNvml::new([Card::h100_mig()]));
    let ([gpu], partitions) = (sample.rows("gpu"), sample.rows(PARTITION)) else { panic!("{sample:?}") };
    assert_eq!((gpu.text("partition.mode"), gpu.number("power")), (Some("mig"), Some(433.78)));
    assert_absent(gpu, "utilization", "while MIG is on");
    assert_eq!(shapes(&sample), ["3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb"]);
    assert!(partitions.iter().all(|row| row.text("gpu") == Some(&gpu.id) && row.absent.is_empty()), "{partitions:?}");
    assert_eq!(numbers(&sample, PARTITION, "utilization"), [0.98, 0.0, 0.0, 0.0].map(Some));
    assert_eq!(numbers(&sample, PARTITION, "process.count"), [3.0, 0.0, 0.0, 0.0].map(Some));
    assert!((partitions[0].number("share").unwrap() - 3.0 / 7.0).abs() < 1e-9);
    assert_absent(&sample.rows("process")[0], "utilization", "while MIG is on");
}

#[test]
fn before_hopper_an_instance_has_memory_but_no_utilization() {
    let sample =
        settled(&FakeNvml::new([Card::h100_mig().with("architecture", 7).with("gpm", 0).without("mig0.name")]));
    let first = &sample.rows(PARTITION)[0];
    assert_eq!((first.text("shape"), first.number("memory.used")), (Some("3g.40gb"), Some(11091.0 * MIB)));
    assert_absent(first, "utilization", "only since Hopper");
}

#[test]
fn compute_instances_do_not_count_their_shared_memory_twice() {
    let mut card = Card::h100_mig().without("process").without("mig2").without("mig3");
    card.set("mig0.name", "NVIDIA H100 80GB HBM3 MIG 2c.3g.40gb").set("mig0.slices.compute", 2).clear("mig1.name");
    card.set("mig1.gpu_instance", 2).set("mig1.compute_instance", 1).set("mig1.memory.total", "40448 MiB");
    card.set("mig1.slices", 3).set("mig1.slices.compute", 1).push("process", "901 C 1000 0 0 0 2 1");
    let sample = settled(&FakeNvml::new([card]));
    assert_eq!(shapes(&sample), ["2c.3g.40gb", "1c.3g.40gb"]);
    assert_eq!(numbers(&sample, PARTITION, "memory.total"), [Some(40448.0 * MIB), None]);
    assert_eq!(numbers(&sample, PARTITION, "process.count"), [Some(0.0), Some(1.0)]);
}

#[test]
fn without_privileges_the_processes_come_from_each_instance() {
    let mut card = Card::h100_mig().with("processes.private", 1);
    card.push("process", "30000 C 1000 0 0 0 9 0");
    let sample = settled(&FakeNvml::new([card]));
    assert_eq!(numbers(&sample, PARTITION, "process.count"), [3.0, 0.0, 1.0, 0.0].map(Some));
}

#[test]
fn reslicing_and_switching_mig_off_are_noticed() {
    let mut fake = FakeNvml::new([Card::h100_mig()]);
    let watch = watch(&fake, EVERYTHING);
    let before = settle(&watch);
    fake.gpu(0, |gpu| {
        gpu.clear("process").clear("mig1").clear("mig2").set("mig0.uuid", "MIG-new").set("mig0.gpu_instance", 1);
        gpu.set("mig0.name", "NVIDIA H100 80GB HBM3 MIG 4g.40gb").set("mig0.gpm.1", 50)
    });
    let after = watch.until("the new layout", |sample| {
        shapes(sample) == ["4g.40gb", "1g.10gb"] && numbers(sample, PARTITION, "utilization") == [Some(0.5), Some(0.0)]
    });
    assert_ne!(after.rows(PARTITION)[0].id, before.rows(PARTITION)[0].id);
    assert_eq!(after.rows(PARTITION)[1].id, before.rows(PARTITION)[3].id);

    fake.gpu(0, |gpu| gpu.set("mig", 0).set("utilization", 33).set("utilization.memory", 1));
    let whole = watch.until("MIG to be off", |sample| numbers(sample, "gpu", "utilization") == [Some(0.33)]);
    assert_eq!((whole.rows("gpu")[0].text("partition.mode"), shapes(&whole)), (Some("none"), vec![]));
}

#[test]
fn reslicing_is_noticed_when_only_utilization_is_read() {
    let mut fake = FakeNvml::new([Card::h100_mig()]);
    let watch = watch(&fake, "gpu-partition.shape,gpu-partition.utilization");
    watch.until("four instances", |sample| shapes(sample).len() == 4);
    fake.gpu(0, |gpu| gpu.clear("mig1"));
    watch.until("three instances", |sample| shapes(sample) == ["3g.40gb", "1g.10gb", "1g.10gb"]);
}

#[test]
fn a_layout_that_cannot_be_read_keeps_its_rows_without_readings() {
    let mut fake = FakeNvml::new([Card::h100_mig()]);
    let watch = watch(&fake, EVERYTHING);
    settle(&watch);
    fake.gpu(0, |gpu| gpu.fault("nvmlDeviceGetMigMode", UNKNOWN_ERROR));
    let sample = watch.until("no memory", |sample| numbers(sample, PARTITION, "memory.used") == [None; 4]);
    assert_absent(&sample.rows("gpu")[0], "partition.mode", "unknown error");
}
