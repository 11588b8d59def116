//! `gpulse record` and `--replay`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gpulse_collect::recording::Reader;
use gpulse_model::TableKind;
use gpulse_model::catalogue::{gpu, process};
use rustix::process::Signal;

use crate::amd::tree::{Tree, write};
use crate::export::receiver::Receiver;
use crate::nvidia::fake::{Card, FakeNvml};
use crate::support::agent::{Agent, assert_has, eventually, gpulse, outcome};
use crate::support::metrics::{Metrics, once, once_json};
use crate::support::script::Script;

fn samples(path: &Path) -> usize {
    Reader::open(path).map_or(0, Iterator::count)
}

#[test]
fn a_recording_that_was_killed_replays_what_the_driver_gave() {
    let fake = FakeNvml::new([Card::h100(), Card::l40s()]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("node.gprec");
    let on_node = |arguments: &[&str]| {
        let mut command = gpulse(arguments);
        command.args(["--sample-interval", "100ms", "--sys-root"]).arg(fake.sys_root()).envs(fake.env());
        command
    };
    let recorder = Agent::spawn(on_node(&["record", "--host-name", "rack-7"]).arg(&path));
    eventually("five samples", || (samples(&path) >= 5).then_some(()));
    recorder.signal(Signal::KILL);
    drop(recorder);

    let (json, log) = once_json(gpulse(&["run", "--only", "openlit", "--replay"]).arg(&path));
    assert_has(&log, &["it is cut short"]);
    assert_eq!(Metrics::of_json(&json).0, once(&mut on_node(&["once", "--only", "openlit"])).0);
    assert_eq!(
        (&json["resource"]["host.name"], &json["resource"]["gpulse.replayed"]),
        (&"rack-7".into(), &true.into())
    );
    assert_eq!(json["simulated"], false);

    let last = Reader::open(&path).unwrap().last().unwrap();
    assert!(last.rows[0].number(gpu::CLOCK_MEMORY_MAX).is_some(), "a column is recorded although no plugin reads it");
    let (code, _, log) = outcome(on_node(&["record"]).arg(&path));
    assert_eq!(code, 1);
    assert_has(&log, &["exists", "--force"]);
}

#[test]
fn sensitive_columns_are_recorded_only_on_request() {
    let mut card = Card::h100().without("process");
    let tree = Tree::default();
    card.process(4242, "C", 1 << 30, 50);
    let fake = FakeNvml::new([card]);
    write(&tree.proc.join("4242/stat"), format!("4242 (python) R {}", "1 ".repeat(49).trim_end()));
    write(&tree.proc.join("4242/cmdline"), "python\0train.py\0");
    for (flags, expected) in [(&[][..], None), (&["--sensitive"], Some("python train.py"))] {
        let path = tree.scratch().join("node.gprec");
        let mut command = gpulse(&["record", "--force", "--duration", "100ms", "--sample-interval", "100ms"]);
        command.arg(&path).args(flags).arg("--proc-root").arg(&tree.proc).arg("--sys-root").arg(fake.sys_root());
        assert_eq!(outcome(command.envs(fake.env())).0, 0);
        let mut reader = Reader::open(&path).unwrap();
        let rows = reader.by_ref().last().unwrap().rows;
        let process = rows.iter().find(|row| row.table == TableKind::PROCESS).unwrap();
        assert_eq!((process.number(process::PID), process.text(process::COMMAND_LINE)), (Some(4242.0), expected));
        assert_eq!(reader.flaw(), None);
    }
}

#[test]
fn the_default_plugins_give_the_same_output_each_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("demo.gprec");
    assert_eq!(outcome(gpulse(&["record", "--demo", "--duration", "310s"]).arg(&path)).0, 0);
    let [first, second] = [(); 2].map(|()| once_json(gpulse(&["run", "--replay"]).arg(&path)).0);
    assert!(first == second && first["simulated"] == true);
    let idle = Metrics::of_json(&first).value("gpu.idle_allocated.duration", &[("gpu.uuid", "GPU-simulated-3")]);
    assert_eq!(idle, Some(310.0));
}

#[test]
fn an_hour_is_exported_with_its_recorded_times() {
    let script = Script::new(3600, |_| vec![(Some(0), Some(1))]);
    let receiver = Receiver::start();
    assert_eq!(outcome(script.replay("idle-allocated", "").args(["--otlp-endpoint", &receiver.url()])).0, 0);
    let expected: Vec<_> = (0..=60).map(|minute| Some(f64::from(minute * 60))).collect();
    assert_eq!(receiver.values("gpu.idle_allocated.duration")[..61], expected);
    let events = receiver.events();
    assert_eq!((events.len(), events[0].time_unix_nano), (1, 1_800_000_301_000_000_000));
}

#[test]
fn a_file_that_is_no_recording_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (code, _, log) = outcome(gpulse(&["run", "--replay"]).arg(file.path()));
    assert_eq!(code, 1);
    assert_has(&log, &[file.path().to_str().unwrap(), "it is not a recording"]);
}

#[test]
fn a_recording_without_samples_is_refused_before_any_plugin_is_compiled() {
    let script = Script::new(0, |_| Vec::new());
    let cache = script.folder.path().join("cache");
    let (code, _, log) = outcome(script.replay("openlit", "").arg("--cache-dir").arg(&cache));
    assert_eq!(code, 1);
    assert_has(&log, &["script.gprec holds no sample"]);
    assert!(!cache.exists(), "{log}");
}

#[test]
fn a_sensitive_recording_is_private_although_the_file_that_it_replaces_was_not() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["node.gprec", "latest.gprec"].map(|name| folder.path().join(name));
    std::fs::write(&path, "old").unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let opened_before = std::fs::File::open(&path).unwrap();

    assert_eq!(outcome(gpulse(&["record", "--demo", "--duration", "2s", "--sensitive", "--force"]).arg(&link)).0, 0);
    assert_eq!((path.metadata().unwrap().permissions().mode() & 0o777, samples(&path)), (0o600, 3));
    assert_eq!(std::io::read_to_string(opened_before).unwrap(), "old");
}
