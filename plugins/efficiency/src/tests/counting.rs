use super::*;

const JOB: [(&str, &str); 1] = [("slurm.job.id", "41")];

#[test]
fn flop_utilization_is_a_mean_of_products_over_the_rated_clock() {
    let mut node = Node::new(1);
    node.run(&[BF16], 60);
    assert_near(node.host.value("hw.gpu.flop.utilization", &[]), 0.7535);
    node.run(&[FP32], 30);
    // The product of the two means would be 0.435.
    assert_near(node.host.value("hw.gpu.flop.utilization", &[]), 0.3768);
    assert_near(node.host.value("gpu.owner.flop.time", &JOB), 60.0 * 0.7535);
    assert_eq!(node.host.value("gpu.owner.profiled.time", &JOB), Some(90.0));
}

#[test]
fn a_model_without_a_rated_clock_has_no_flop_utilization_until_it_is_given_one() {
    let flop = |model: &str, clocks: &[&str]| {
        let clocks: Vec<String> = clocks.iter().map(ToString::to_string).collect();
        let mut node = Node::with(1, TestSettings::default().with("rated_clocks", clocks));
        node.host.row("gpu", 1).set("name", model);
        node.run(&[BF16], 20);
        node.host.value("hw.gpu.flop.utilization", &[]).map(|flop| (0.912 * 1512.0 / flop).round())
    };
    let models = ["NVIDIA H100 80GB HBM3", "NVIDIA H100 PCIe", "NVIDIA GB200", "NVIDIA H20"];
    assert_eq!(models.map(|model| flop(model, &[])), [Some(1830.0), Some(1620.0), Some(2062.0), None]);
    assert_eq!(flop("NVIDIA H20", &["h20 = 1980"]), Some(1980.0));
    assert_eq!(flop("NVIDIA H200", &["H200=1700"]), Some(1700.0));
    for entry in ["H20", "=1830", "H20=1.83", "H20=1830000000"] {
        let settings = TestSettings::default().with("rated_clocks", vec![entry.to_owned()]);
        assert!(TestHost::<Efficiency>::start_with(settings).err().unwrap().to_string().contains(entry));
    }
}

#[test]
fn the_owners_of_a_shared_gpu_add_up_to_it_and_an_idle_one_stays_idle() {
    let mut node = Node::with(1, TestSettings::default());
    for (job, share, utilization) in [(41, 0.25, 0.6), (42, 0.25, 0.3), (43, 0.5, 0.0)] {
        node.allocate(1, job, share);
        let process = node.host.row("process", job);
        process.link("gpu", 1).link("job", job).set("utilization", utilization).set("memory.used", job as f64);
    }
    node.host.tick(0.0);
    node.run(&[TRAINING], 100);
    for name in ["measured", "busy", "profiled", "sm", "flop", "memory.bandwidth", "activity"] {
        let whole = node.host.value(&format!("gpu.{name}.time"), &[]).unwrap();
        assert_near(node.host.value(&format!("gpu.owner.{name}.time"), &[]), whole);
    }
    assert_near(node.host.value("gpu.owner.busy.time", &JOB), 66.0);
    assert_eq!(node.host.value("gpu.owner.memory.peak", &JOB), Some(41.0));
    let idle = [("slurm.job.id", "43"), ("gpu.activity", "idle")];
    assert_eq!(node.host.value("gpu.owner.activity.time", &idle), Some(50.0));
}

#[test]
fn a_slice_counts_by_its_share() {
    let mut node = Node::with(1, TestSettings::default());
    node.host.row("gpu", 1).clear("utilization").set("clock.sm", 1830e6);
    for (id, job, share, load) in [(11, 41, 3.0 / 7.0, TRAINING), (12, 42, 1.0 / 7.0, IDLE)] {
        let row = node.host.row("gpu-partition", id);
        row.link("gpu", 1).set("uuid", format!("MIG-{id}")).set("share", share).set("utilization", load.utilization);
        set_profile(&row, load);
        node.allocate(1, job, share).link("partition", id);
    }
    node.host.tick(0.0);
    node.wait(70);
    assert_near(node.host.value("gpu.owner.measured.time", &JOB), 30.0);
    assert_near(node.host.value("gpu.owner.busy.time", &[]), 29.7);
    assert_near(node.host.value("gpu.owner.activity.time", &[("gpu.activity", "idle")]), 10.0);
    assert_near(node.host.value("hw.gpu.flop.utilization", &[]), 0.55 * 3.0 / 7.0);
}

#[test]
fn a_job_between_two_readings_gets_its_seconds_its_work_and_the_schedulers_times() {
    let mut node = Node::with(1, TestSettings::default());
    node.host.tick(0.0);
    node.host.row("job", 41).set("id", "41");
    let ended = node.host.row("ended-allocation", 5);
    ended.link("gpu", 1).link("job", 41).link("allocation", 6).set("share", 1.0);
    ended.set("start.time", 5000.0).set("age", 8.0).set("held.time", 5.0).set("suspended.time", 0.0);
    node.run(&[FP32.during(0.5)], 10);
    let values = ["measured", "busy", "end"].map(|it| node.host.value(&format!("gpu.owner.{it}.time"), &JOB));
    assert_eq!(values, [5.0, 5.0, 5005.0].map(Some));
    let computing = [JOB[0], ("gpu.activity", "compute_without_tensor_cores")];
    assert_eq!(node.host.value("gpu.owner.activity.time", &computing), Some(5.0));
    assert_eq!(node.host.series("gpu.owner.end.time", &[("gpu.owner.start", "5000")]).len(), 1);
}

#[test]
fn an_owner_is_not_given_more_work_than_fits_the_time_that_it_held() {
    let mut node = Node::with(1, TestSettings::default());
    node.host.tick(0.0);
    node.allocate(1, 41, 1.0)
        .set("start.time", 5000.0)
        .set("age", 2.0)
        .set("held.time", 2.0)
        .set("suspended.time", 0.0);
    node.run(&[FP32], 10);
    assert_near(node.host.value("gpu.owner.busy.time", &JOB), 2.0);
    assert_near(node.host.value("gpu.owner.sm.time", &JOB), 2.0 * 0.965 / 0.996);
}

#[test]
fn a_gpu_that_is_asleep_is_idle() {
    let mut node = Node::new(1);
    node.host.row("gpu", 1).set("state", "suspended").clear("utilization").clear("profile.sm");
    node.wait(10);
    assert_eq!((&*node.activity(), node.host.value("gpu.busy.time", &[])), ("idle", Some(0.0)));
}

#[test]
fn time_without_readings_is_unknown_and_in_no_mean() {
    let mut node = Node::new(1);
    node.run(&[FP32], 20);
    node.host.try_tick(30.0, true, true).unwrap();
    node.host.row("gpu", 1).clear("utilization").clear("profile.sm");
    node.wait(10);
    assert_eq!(node.host.value("gpu.activity.time", &[("gpu.activity", "unknown")]), Some(40.0));
    assert_eq!(["gpu.measured.time", "gpu.busy.time"].map(|name| node.host.value(name, &[])), [Some(20.0); 2]);
    assert_eq!(node.host.value("hw.gpu.flop.utilization", &[]), None);
}

#[test]
fn a_peak_outlasts_a_restart_but_not_its_owner() {
    let mut node = Node::new(1);
    let peaks = |node: &Node| ["gpu.memory.peak", "gpu.owner.memory.peak"].map(|name| node.host.value(name, &[]));
    node.hold_memory(1, 90.0);
    node.wait(10);
    node.hold_memory(1, 30.0);
    node.host.restart();
    node.wait(20);
    assert_eq!(peaks(&node), [Some(90.0 * GIB); 2]);
    node.host.remove_row("allocation", 1041);
    node.allocate(1, 42, 1.0);
    node.wait(10);
    assert_eq!(peaks(&node), [Some(30.0 * GIB); 2]);
}

#[test]
fn between_two_readings_the_memory_follows_the_processes() {
    let mut node = Node::new(1);
    let process = node.host.row("process", 7);
    process.link("gpu", 1).link("job", 41).set("memory.used", 19.0 * GIB);
    node.wait(10);
    node.host.row("gpu", 1).clear("memory.used");
    process.set("memory.used", 49.0 * GIB);
    node.host.try_tick(10.0, false, false).unwrap();
    assert_eq!(node.host.value("gpu.memory.peak", &[]), Some(50.0 * GIB));
    node.wait(10);
    assert_eq!(node.host.value("gpu.memory.peak", &[]), None);
}

#[test]
fn a_job_without_times_that_ends_between_two_exports_has_its_end_exported() {
    let mut node = Node::new(1);
    let start = node.host.time().as_secs_f64();
    node.run(&[FP32], 30);
    node.host.remove_row("allocation", 1041);
    for _ in 0..20 {
        node.host.try_tick(10.0, false, false).unwrap();
    }
    let end = |node: &Node| node.host.value("gpu.owner.end.time", &[JOB[0], ("gpu.owner.state", "ended")]);
    node.wait(10);
    assert_eq!(end(&node), Some(start + 30.0));
    node.wait(10);
    assert_eq!(end(&node), None);
}
