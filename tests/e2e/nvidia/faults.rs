//! Drivers that are old, that refuse, or that give nonsense.

use super::fake::*;
use super::*;
use crate::support::agent::eventually;

/// What came after driver 470, near enough.
const NEWER_SYMBOLS: [&str; 9] = [
    "nvmlGpm*",
    "*RunningProcesses_v3",
    "nvmlDeviceGetMemoryInfo_v2",
    "nvmlDeviceGetTemperatureV",
    "nvmlDeviceGetMarginTemperature",
    "*ClocksEventReasons",
    "nvmlDeviceGetJpgUtilization",
    "nvmlDeviceGetFanSpeedRPM",
    "nvmlDeviceGetGridLicensableFeatures_v4",
];

fn is_in(state: &'static str) -> impl Fn(&Row) -> bool {
    move |gpu| gpu.text("state") == Some(state)
}

#[test]
fn an_old_driver_is_read_through_its_older_calls() {
    let fake = FakeNvml::new([Card::h100().with("throttle", 4)]);
    for lacking in [&[][..], &["*RunningProcesses_v2", "nvmlDeviceGetMPS*"]] {
        fake.install(&[&NEWER_SYMBOLS, lacking].concat());
        let sample = settled(&fake);
        let gpu = &sample.rows("gpu")[0];
        assert_eq!(gpu.number("temperature"), Some(59.0));
        assert_eq!(gpu.number("throttle.power_cap"), Some(1.0));
        assert_eq!(gpu.number("memory.used"), Some((81559.0 - 61263.0) * MIB));
        assert_absent(gpu, "memory.reserved", "counts it in `memory.used`");
        assert_absent(gpu, "utilization.jpeg", "has no nvmlDeviceGetJpgUtilization");
        assert_absent(gpu, "profile.sm", "newer driver");
        assert_eq!(numbers(&sample, "process", "pid"), [11327.0, 11328.0, 11345.0].map(Some));
        assert_eq!(numbers(&sample, "process", "memory.used")[2], Some(15690.0 * MIB));
    }
}

#[test]
fn a_driver_without_the_deprecated_calls_loses_nothing() {
    let fake = FakeNvml::new([Card::l40s().with("architecture", 13), Card::l40s().with("architecture", 77)]);
    fake.install(&["nvmlDeviceGetTemperature", "nvmlDeviceGetViolationStatus", "*ClocksThrottleReasons"]);
    let sample = settled(&fake);
    let [rubin, future] = sample.rows("gpu") else { panic!("{sample:?}") };
    let columns = ["temperature", "throttle.time.power", "throttle.idle"];
    assert_eq!(columns.map(|column| rubin.number(column)), [54.0, 204.642816, 0.0].map(Some));
    assert_eq!([rubin.text("architecture"), future.text("architecture")], [Some("rubin"), Some("unknown")]);
}

#[test]
fn sentinels_and_impossible_values_are_absent() {
    let nonsense = [
        ("utilization", "4294967295", "utilization"),
        ("utilization.encoder", "250", "utilization.encoder"),
        ("power", "4294967295", "power"),
        ("energy", "9223372036854775794", "energy"),
        ("temperature", "-1", "temperature"),
        ("field.82", "2147483632", "temperature.memory"),
        ("clock.0", "4294967295", "clock.graphics"),
        ("memory.used", "99999 MiB", "memory.used"),
        ("memory.reserved", "-1", "memory.reserved"),
        ("throttle", "-1", "throttle.hw_thermal"),
        ("field.74", "9223372036854775794", "throttle.time.power"),
        ("pcie.replays", "4294967295", "pcie.replays"),
        ("pcie.rx", "4294967295", "pcie.receive"),
        ("ecc.uncorrected.volatile", "-1", "ecc.uncorrected"),
        ("rows.failed", "4294967295", "rows.failed"),
        ("gpm.2", "nan", "profile.sm"),
        ("gpm.3", "4000", "profile.occupancy"),
        ("gpm.20", "-5", "profile.pcie.transmit"),
    ];
    let card = nonsense.iter().fold(Card::h100(), |card, (key, value, _)| card.with(key, value));
    let sample = settled(&FakeNvml::new([card.with("fan.0", 104)]));
    let gpu = &sample.rows("gpu")[0];
    nonsense.iter().for_each(|(_, _, column)| assert_absent(gpu, column, "impossible"));
    assert_eq!([gpu.number("utilization.memory"), gpu.number("fan.speed")], [Some(0.11), Some(1.0)]);
}

#[test]
fn a_name_that_is_not_utf8_is_kept_as_far_as_it_can_be() {
    let sample = settled(&FakeNvml::new([Card::rtx_4080_super().with("name", r"\xf8\x95GeForce")]));
    assert_eq!(sample.rows("gpu")[0].text("name"), Some("\u{fffd}\u{fffd}GeForce"));
}

#[test]
fn a_gpu_that_supports_nothing_is_listed_without_readings() {
    let sample = settled(&FakeNvml::new([Card::default()]));
    let gpu = &sample.rows("gpu")[0];
    assert_eq!(gpu.text("uuid"), Some("nvidia-0"));
    ["utilization", "memory.total", "power"].iter().for_each(|column| assert_absent(gpu, column, "not supported"));
}

#[test]
fn a_refused_reading_is_tried_again() {
    let mut fake = FakeNvml::new([Card::l40s().without("temperature").with("serial", UNKNOWN_ERROR)]);
    let watch = watch(&fake, "gpu");
    let gpu = until_gpu(&watch, 0, "power", |gpu| gpu.number("power").is_some());
    assert_absent(&gpu, "temperature", "not supported");
    assert_absent(&gpu, "serial", "unknown error");
    fake.gpu(0, |gpu| gpu.fault("nvmlDeviceGetPowerUsage", NOT_SUPPORTED).set("temperature", 61).set("serial", "S1"));
    until_gpu(&watch, 0, "what was absent to come, and power to go", |gpu| {
        (gpu.number("temperature"), gpu.text("serial"), gpu.number("power")) == (Some(61.0), Some("S1"), None)
    });
    fake.gpu(0, Card::heal);
    until_gpu(&watch, 0, "power to return", |gpu| gpu.number("power") == Some(110.23));
    assert_eq!(fake.calls("nvmlInit_v2"), 1);
}

#[test]
fn a_lost_gpu_keeps_its_row_and_its_last_xid() {
    let mut fake = FakeNvml::new(Card::l40s().times(2));
    let watch = watch(&fake, EVERYTHING);
    let before = settle(&watch);
    fake.gpu(1, |gpu| gpu.xid(79).fault("*", GPU_IS_LOST));
    let lost = until_gpu(&watch, 1, "the GPU to be lost", is_in("lost"));
    assert_eq!((&lost.id, lost.number("power")), (&before.rows("gpu")[1].id, None));
    until_gpu(&watch, 0, "the other GPU", |gpu| gpu.number("power").is_some());
    assert!(watch.samples().iter().any(|sample| numbers(sample, "event", "code").contains(&Some(79.0))));
}

#[test]
fn each_xid_reaches_its_own_gpu_before_and_after_the_shared_event_set_fails() {
    let mut fake = FakeNvml::new(Card::l40s().times(3));
    let watch = watch(&fake, "gpu.state,gpu.utilization,event");
    let gpus = settle(&watch).rows("gpu").to_vec();
    let expect = |gpu: usize, code: f64| {
        eventually("the Xid", || {
            let events: Vec<_> = watch.samples().iter().flat_map(|sample| sample.rows("event").to_vec()).collect();
            let event = events.into_iter().find(|event| event.number("code") == Some(code))?;
            assert_eq!(event.text("gpu"), Some(&*gpus[gpu].id));
            Some(())
        });
    };
    fake.gpu(2, |gpu| gpu.xid(13));
    fake.gpu(0, |gpu| gpu.xid(31));
    expect(2, 13.0);
    expect(0, 31.0);
    assert_eq!(fake.calls("nvmlEventSetCreate"), 1);

    fake.system(|system| system.fault("nvmlEventSetWait_v2", UNKNOWN_ERROR));
    eventually("a set for each GPU", || (fake.calls("nvmlDeviceRegisterEvents") == 6).then_some(()));
    let polls = fake.calls("nvmlEventSetWait_v2");
    eventually("a poll of each", || (fake.calls("nvmlEventSetWait_v2") >= polls + 3).then_some(()));
    fake.change(|scenario| _ = (scenario.system.heal(), scenario.gpus[1].xid(43)));
    expect(1, 43.0);
}

#[test]
fn a_gpu_fails_when_every_call_does_but_not_when_one_does() {
    let mut fake = FakeNvml::new(Card::l40s().times(3));
    let watch = watch(&fake, "gpu.state*,gpu.utilization");
    settle(&watch);
    fake.change(|scenario| {
        scenario.gpus[0].fault("nvmlDeviceGetUtilizationRates", UNKNOWN_ERROR);
        scenario.gpus[1].fault("*", UNKNOWN_ERROR);
        scenario.gpus[2].fault("*", RESET_REQUIRED);
    });
    until_gpu(&watch, 1, "the second GPU to fail", is_in("failed"));
    let third = until_gpu(&watch, 2, "the third GPU to fail", is_in("failed"));
    assert!(third.text("state.reason").unwrap().contains("needs a reset"), "{third:?}");
    assert_absent(&until_gpu(&watch, 0, "the first GPU", is_in("ok")), "utilization", "unknown error");
}

#[test]
fn one_bad_handle_does_not_hide_the_other_gpus() {
    let mut fake = FakeNvml::new(Card::l40s().times(3));
    fake.gpu(1, |gpu| gpu.fault("nvmlDeviceGetHandleByIndex_v2", NO_PERMISSION));
    let sample = watch(&fake, "gpu")
        .until("two of three GPUs", |sample| numbers(sample, "gpu", "power") == [Some(110.23), None, Some(110.23)]);
    let bad = &sample.rows("gpu")[1];
    assert_eq!(bad.text("state"), Some("failed"));
    assert!(bad.text("state.reason").unwrap().contains("permission"), "{bad:?}");
}

#[test]
fn a_suspended_gpu_is_not_woken() {
    let fake = FakeNvml::new([Card::rtx_4080_super()]);
    let power = fake.sys_root().join("bus/pci/devices/0000:01:00.0/power");
    std::fs::create_dir_all(&power).unwrap();
    std::fs::write(power.join("control"), "auto\n").unwrap();
    std::fs::write(power.join("runtime_status"), "suspended\n").unwrap();
    let watch = watch(&fake, "gpu");
    until_gpu(&watch, 0, "the GPU to be suspended", is_in("suspended"));
    let calls = fake.all_calls();
    (0..3).for_each(|_| _ = until_gpu(&watch, 0, "another sample", is_in("suspended")));
    assert_eq!((fake.all_calls(), fake.calls("nvmlDeviceGetPowerUsage")), (calls, 0));
    std::fs::write(power.join("runtime_status"), "active\n").unwrap();
    until_gpu(&watch, 0, "the GPU to wake", |gpu| gpu.number("power") == Some(84.24));
}

#[test]
fn a_crash_while_measuring_pcie_throughput_fails_only_that_gpu() {
    let mut fake = FakeNvml::new(Card::l40s().times(2));
    fake.gpu(1, |gpu| gpu.fault("nvmlDeviceGetPcieThroughput", Fault::Segfault));
    watch(&fake, "gpu").until("one GPU to fail and the other to be read", |sample| {
        matches!(sample.rows("gpu"), [good, bad] if good.number("pcie.receive").is_some() && is_in("failed")(bad))
    });
}

#[test]
fn a_driver_that_does_not_start_is_explained() {
    let mut fake = FakeNvml::new([Card::l40s()]);
    let module = fake.sys_root().join("module/nvidia");
    std::fs::create_dir_all(&module).unwrap();
    std::fs::write(module.join("version"), "580.65.06\n").unwrap();
    for (fault, advice) in [
        (DRIVER_NOT_LOADED, "modprobe nvidia"),
        (VERSION_MISMATCH, "(now 580.65.06)"),
        (NO_PERMISSION, "/dev/nvidiactl"),
    ] {
        fake.system(|system| system.fault("init", fault));
        watch(&fake, "gpu").agent.line(advice);
    }
}
