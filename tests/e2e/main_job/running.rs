//! What a user sees of `gpulse run` and `gpulse once`.

use crate::amd::tree::Tree;
use crate::export::receiver::Receiver;
use crate::nvidia::fake::{Card, FakeNvml, GPU_IS_LOST};
use crate::support::agent::{Agent, assert_has, eventually, get, gpulse, outcome};
use crate::support::metrics::{once, scrape_until};
use crate::support::plugins::{place, wasm};

const FAST: [&str; 7] = ["run", "--listen", "127.0.0.1:0", "--sample-interval", "100ms", "--export-interval", "200ms"];

#[test]
fn with_no_gpu_it_says_so_and_reports_one_that_arrives() {
    let tree = Tree::default();
    let mut command = gpulse(&FAST);
    command.args(["--only", "openlit", "--sys-root"]).arg(&tree.sys).arg("--proc-root").arg(&tree.proc);
    let mut agent = Agent::spawn(&mut command);
    assert_has(&agent.line("no GPU found"), &["libnvidia-ml.so.1", "amdgpu", "still looking"]);
    let address = agent.address();
    let before =
        scrape_until(&address, "the plugin", |it| it.value("gpulse_plugin_up", &[("plugin", "openlit")]) == Some(1.0));
    assert!(before.0.iter().all(|series| !series.name.starts_with("gpu_")), "{before:?}");
    assert_eq!(get(&address, "/healthz").unwrap().0, 200);

    tree.radeon(0);
    scrape_until(&address, "the new card", |metrics| metrics.value("gpu_temperature", &[]).is_some());
    assert!(agent.terminate().success());
}

#[test]
fn a_lost_gpu_s_gauges_go_and_come_back_while_the_others_stay() {
    let mut fake = FakeNvml::new(Card::h100().times(2));
    let mut command = gpulse(&FAST);
    let agent = Agent::spawn(command.args(["--only", "openlit", "--sys-root"]).arg(fake.sys_root()).envs(fake.env()));
    let reporting = |expected: &[&str]| {
        scrape_until(&agent.address(), &format!("GPUs {expected:?} alone"), |metrics| {
            let indices = metrics.0.iter().filter_map(|series| series.labels.get("gpu_index"));
            indices.collect::<std::collections::BTreeSet<_>>().into_iter().eq(expected)
        })
    };
    reporting(&["0", "1"]);
    fake.gpu(0, |gpu| gpu.fault("*", GPU_IS_LOST));
    reporting(&["1"]);
    fake.gpu(0, |gpu| gpu.heal());
    reporting(&["0", "1"]);
}

#[test]
fn a_file_that_is_added_replaced_or_removed_takes_effect() {
    let folder = tempfile::tempdir().unwrap();
    let agent = Agent::spawn(gpulse(&FAST).args(["--demo", "--only", "mine", "--plugins"]).arg(folder.path()));
    let shows = |expected: [bool; 2]| {
        scrape_until(&agent.address(), &format!("{expected:?}"), |metrics| {
            ["gpu_temperature", "gpu_utilization_band_gpus"].map(|name| !metrics.all(name, &[]).is_empty()) == expected
        })
    };
    shows([false, false]);
    place(folder.path(), "mine.wasm", wasm("openlit"));
    shows([true, false]);
    place(folder.path(), "mine.wasm", wasm("utilization-distribution"));
    shows([false, true]);
    std::fs::remove_file(folder.path().join("mine.wasm")).unwrap();
    shows([false, false]);
}

#[test]
fn simulated_data_is_marked_wherever_it_goes() {
    let (code, table, _) = outcome(&mut gpulse(&["once", "--demo", "--sample-interval", "50ms"]));
    assert!(code == 0 && table.starts_with("SIMULATED"), "{table}");
    let printed = once(&mut gpulse(&["once", "--demo", "--sample-interval", "50ms"]));
    assert!(printed.0.len() > 100 && printed.0.iter().all(|series| series.labels["simulated"] == "true"));

    let receiver = Receiver::start();
    let agent = Agent::spawn(gpulse(&FAST).args(["--demo", "--only", "openlit", "--otlp-endpoint", &receiver.url()]));
    receiver.wait_for("gpu.temperature", 1);
    eventually("the agent's own metrics", || receiver.requests().into_iter().find(|request| request.is_health()));
    assert!(receiver.requests().iter().all(|request| request.resource("gpulse.simulated").as_deref() == Some("true")));
    let scraped = scrape_until(&agent.address(), "the gauges", |_| true);
    assert_eq!(scraped.all("gpu_temperature", &[("simulated", "true")]).len(), 8);
}

#[test]
fn a_misspelt_plugin_or_a_bad_directory_stops_start_up() {
    for command in ["run", "once"] {
        let (code, _, log) = outcome(&mut gpulse(&[command, "--demo", "--listen", "off", "--only", "openlt"]));
        assert_eq!(code, 1);
        assert_has(&log, &["`--only` names `openlt`", "the nearest is `openlit`"]);

        let file = tempfile::NamedTempFile::new().unwrap();
        let (code, _, log) = outcome(gpulse(&[command, "--demo", "--listen", "off", "--plugins"]).arg(file.path()));
        assert_eq!(code, 1);
        assert_has(&log, &["--plugins", "Not a directory"]);
    }
}
