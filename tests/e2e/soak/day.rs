//! A day by the agent's own clock, so that all that waits for minutes or hours comes due: a replay of the simulated node.

use std::process::Stdio;
use std::time::Duration;

use super::footprint::{Footprint, assert_flat};
use crate::support::agent::{gpulse, outcome};

#[test]
#[ignore = "takes minutes; `make soak` runs it"]
fn a_simulated_day_leaves_memory_flat() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("day.gprec");
    let (status, _, log) = outcome(gpulse(&["record", "--demo", "--duration", "24h"]).arg(&recording));
    assert_eq!(status, 0, "{log}");

    let mut replay =
        gpulse(&["run", "--log-level=error", "--replay"]).arg(&recording).stdout(Stdio::null()).spawn().unwrap();
    let mut footprints = Vec::new();
    while replay.try_wait().unwrap().is_none() {
        footprints.extend(Footprint::of_process(replay.id(), 0).filter(|it| it.children == 0));
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(replay.wait().unwrap().success());
    let settled = &footprints[footprints.len() / 10..];
    assert_flat("KiB of memory in the replay", settled, |it| it.memory, 512);
    assert_flat("mappings in the replay", settled, |it| it.mappings, 0);
}
