//! Xids and resets, from the driver and from the kernel log.

use std::io::Write;

use super::readings::{Watch, read};
use super::rig::{Rig, USUAL};
use crate::nvidia::fake::GPU_IS_LOST;
use crate::support::agent::eventually;

fn log(rig: &Rig, messages: &[&str]) {
    let records: String = messages.iter().map(|message| format!("4,100,5000,-;{message}\n")).collect();
    std::fs::File::options().append(true).open(rig.path("kmsg")).unwrap().write_all(records.as_bytes()).unwrap();
}

fn xid(bus: &str, code: u32) -> String {
    format!("NVRM: Xid (PCI:0000:{bus}): {code}, pid=4242, name=private-job, details")
}

/// The code and the GPU of every Xid, once each of `last` has come.
fn xids(watch: &Watch, last: &[u32]) -> Vec<(u32, String)> {
    eventually("the Xids", || {
        let events = watch.events("xid");
        assert!(events.iter().all(|event| !event.text("message").unwrap().contains("private-job")));
        let xids = events.iter().map(|xid| (xid.number("code").unwrap() as u32, xid.text("gpu").unwrap_or("-").into()));
        let mut xids: Vec<_> = xids.collect();
        xids.sort();
        last.iter().all(|last| xids.iter().any(|(code, _)| code == last)).then_some(xids)
    })
}

#[test]
fn an_xid_is_one_event_whoever_reports_it_and_a_repeat_is_another() {
    let mut rig = Rig::new(2);
    log(&rig, &[&xid("00:09", 48)]);
    let watch = rig.watch(&["ok"; 2]);
    let ids: Vec<_> = watch.until_states(&["ok"; 2]).rows("gpu").iter().map(|gpu| gpu.id.clone()).collect();

    log(&rig, &[&xid("11:00", 13), &xid("11:00", 13), &xid("00:09", 13), &xid("77:00", 62), &xid("11:00", 119)]);
    rig.fake.gpu(1, |gpu| gpu.xid(13).xid(13).xid(13).xid(31));
    let mut expected =
        [(13, &*ids[0]), (13, &ids[1]), (13, &ids[1]), (13, &ids[1]), (31, &ids[1]), (62, "-"), (119, &ids[1])];
    expected.sort();
    assert_eq!(xids(&watch, &[31, 119]), expected.map(|(code, gpu)| (code, gpu.to_owned())));
}

#[test]
fn the_kernel_log_speaks_for_gpus_that_their_drivers_cannot_reach() {
    let mut rig = Rig::new(1);
    rig.pci("0000:43:00.0", "0x1002", "0x038000", Some("amdgpu"));
    let watch = rig.watch(&["ok", "missing"]);
    rig.fake.gpu(0, |gpu| gpu.fault("*", GPU_IS_LOST));
    let sample = watch.until_states(&["lost", "missing"]);

    let reset =
        ["amdgpu 0000:43:00.0: amdgpu: GPU reset begin!", "amdgpu 0000:43:00.0: amdgpu: GPU reset(1) succeeded!"];
    log(&rig, &[reset[0], reset[1], &xid("00:09", 79)]);
    assert_eq!(xids(&watch, &[79]), [(79, sample.rows("gpu")[0].id.clone())]);
    let resets = watch.events("reset");
    assert_eq!((resets.len(), resets[0].text("gpu")), (1, Some(&*sample.rows("gpu")[1].id)));
}

#[test]
fn a_pipe_with_no_writer_does_not_block() {
    let rig = Rig::new(1);
    std::fs::remove_file(rig.path("kmsg")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, rig.path("kmsg"), 0o600.into()).unwrap();
    let watch = rig.watch(&["ok"]);
    log(&rig, &[&xid("00:09", 94)]);
    assert_eq!(xids(&watch, &[94]).len(), 1);
}

#[test]
fn a_kernel_log_that_cannot_be_read_is_named_once() {
    let rig = Rig::new(1);
    std::fs::remove_file(rig.path("kmsg")).unwrap();
    let (sample, log) = read(&mut rig.command(USUAL));
    assert_eq!(sample.texts("gpu", "state"), ["ok"]);
    assert_eq!(log.matches("kmsg").count(), 1, "{log}");
}
