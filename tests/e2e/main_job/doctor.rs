//! `gpulse doctor`.

use std::process::Command;

use crate::amd::tree::Tree;
use crate::export::receiver::{Receiver, Reply};
use crate::nvidia::fake::{Card, FakeNvml, GPU_IS_LOST, VERSION_MISMATCH};
use crate::support::agent::{assert_has, gpulse, outcome};
use crate::support::plugins::place;

fn doctor(fake: &FakeNvml, tree: &Tree) -> Command {
    let mut command = gpulse(&["doctor", "--only", "openlit", "--sample-interval", "50ms"]);
    command.envs(fake.env()).arg("--sys-root").arg(fake.sys_root()).arg("--proc-root").arg(&tree.proc);
    command
}

/// The line after the one that starts with `start`.
#[track_caller]
fn after<'a>(report: &'a str, start: &str) -> &'a str {
    let mut lines = report.lines().skip_while(|line| !line.trim().starts_with(start));
    lines.nth(1).unwrap_or_else(|| panic!("no line starts with `{start}`:\n{report}")).trim()
}

#[test]
fn a_sound_node_has_no_problem_and_each_gap_has_its_reason() {
    let fake = FakeNvml::new([Card::h100().without("process"), Card::l40s().without("process")]);
    let receiver = Receiver::start();
    let mut command = gpulse(&["doctor", "--only", "openlit", "--otlp-endpoint", &receiver.url(), "--format", "json"]);
    let (_, json, _) = outcome(command.envs(fake.env()).arg("--sys-root").arg(fake.sys_root()));
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();

    let why = |gpu: usize, column: &str| {
        let absent = report["gpus"][gpu]["absent"].as_object().unwrap();
        absent
            .iter()
            .find(|(_, columns)| columns.as_array().unwrap().contains(&column.into()))
            .map(|(why, _)| why.clone())
    };
    assert_eq!(why(0, "profile.tensor"), None);
    assert_has(&why(1, "profile.tensor").unwrap(), &["Hopper"]);
    assert_has(&why(0, "fan.speed").unwrap(), &["fan"]);
    let sound = |section: &str| report[section].as_array().unwrap().iter().all(|finding| finding["fix"].is_null());
    assert!(sound("plugins") && sound("export"), "{json}");
    assert!(!receiver.requests().is_empty());
}

#[test]
fn each_problem_comes_with_its_fix() {
    let mut fake = FakeNvml::new(Card::h100().times(2));
    let tree = Tree::default();
    let receiver = Receiver::start();
    fake.gpu(1, |gpu| gpu.fault("*", GPU_IS_LOST));
    receiver.answer(Some(Reply::status(401)));
    place(tree.scratch(), "openlit.wasm", "");
    let (code, report, _) =
        outcome(doctor(&fake, &tree).args(["--otlp-endpoint", &receiver.url(), "--plugins"]).arg(tree.scratch()));
    assert_eq!(code, 1);
    assert_has(&report, &["the file is empty", "401", "lost", "problems found"]);
    let lines: Vec<_> = report.lines().map(str::trim).collect();
    let problems: Vec<_> = lines.windows(2).filter(|pair| pair[0].starts_with("PROBLEM")).collect();
    assert!(problems.len() >= 3 && problems.iter().all(|pair| pair[1].starts_with("fix: ")), "{report}");
}

#[test]
fn what_holds_for_several_gpus_is_said_once() {
    let mut fake = FakeNvml::new([Card::h100(), Card::l40s(), Card::h100(), Card::h100(), Card::h100()]);
    for lost in [3, 4] {
        fake.gpu(lost, |gpu| gpu.fault("*", GPU_IS_LOST));
    }
    let (_, report, _) = outcome(&mut doctor(&fake, &Tree::default()));
    assert!(after(&report, "GPU 0, NVIDIA H100").starts_with("GPU 2, NVIDIA H100"), "{report}");
    assert!(after(&report, "GPU 1, NVIDIA L40S").starts_with("state"), "{report}");
    let counts =
        ["state    ok", "state    lost", "power, cooling and seating"].map(|text| report.matches(text).count());
    assert_eq!(counts, [2, 1, 1], "{report}");
}

#[test]
fn a_driver_mismatch_is_named() {
    let mut fake = FakeNvml::new([Card::h100()]);
    fake.system(|system| system.fault("init", VERSION_MISMATCH));
    let (code, report, _) = outcome(&mut doctor(&fake, &Tree::default()));
    assert_eq!(code, 1);
    assert_has(after(&report, "PROBLEM  NVIDIA"), &["fix: ", "reboot"]);
}

#[test]
fn the_demo_is_marked_and_sound() {
    let (code, report, _) = outcome(&mut gpulse(&["doctor", "--demo", "--sample-interval", "50ms"]));
    assert!(code == 0 && report.starts_with("SIMULATED") && report.ends_with("No problem found.\n"), "{report}");
}

#[test]
fn it_names_a_settings_file_that_belongs_to_no_plugin() {
    let plugins = tempfile::tempdir().unwrap();
    place(plugins.path(), "enrgy.toml", "price_per_kwh = 0.18");
    let mut command = gpulse(&["doctor", "--demo", "--sample-interval", "50ms", "--plugins"]);
    let (code, report, _) = outcome(command.arg(plugins.path()));
    assert!(code == 1 && report.contains("PROBLEM  enrgy.toml") && report.contains("`energy`"), "{report}");
}
