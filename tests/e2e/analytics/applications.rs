//! Agents inside applications, which export to the store that the report reads.

use super::rig::command;
use crate::export::stores::Victoria;
use crate::support::agent::{assert_has, gpulse, outcome};

#[test]
fn the_report_does_not_count_their_gpu_seconds() {
    let store = Victoria::start();
    let mut job = gpulse(&["exec", "--demo", "--only", "idle-allocated", "--otlp-endpoint", &store.endpoint()]);
    assert_eq!(outcome(job.args(["--", "sleep", "2"])).0, 0);
    store.wait_for(r#"max(max_over_time(gpu_owner_allocated_time_seconds_total[10m])) > 0"#, 1);

    let (code, output, log) = outcome(command(store.address(), "report --since 5m").env("GPULSE_STORE_DELAY", "0s"));
    assert_eq!(code, 1, "{output}");
    assert_has(&log, &["has no GPU-seconds"]);
}
