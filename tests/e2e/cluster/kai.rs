//! The scenario's figures, worked out by hand, through a restart of the API server and with two replicas.

use rustix::process::Signal;
use serde_json::json;

use super::objects::object;
use super::rig::{ABSENT, Figure, GIB, Replica, grant_rights, sum};
use super::scenario;
use super::server::ApiServer;
use crate::support::agent::assert_has;

const NODES: &[Figure] = &[
    ("node_gpu_capacity", "nodepool=train", 20.0),
    ("node_gpu_capacity", "node=mig nodepool=serve", 2.0),
    ("node_gpu_capacity", "node=sliced nodepool=serve", 2.0),
    ("node_ready", "", 4.0),
    ("node_ready", "node=down", 0.0),
    ("node_gpu_memory_bytes", "", (16.0 * 80.0 + 4.0 * 192.0 + 2.0 * 80.0 + 2.0 * 16.0) * GIB),
    ("node_cpu_capacity", "", 320.0),
    ("node_cpu_allocatable", "", 315.0),
    ("node_memory_capacity_bytes", "", 2560.0 * GIB),
    ("node_memory_allocatable_bytes", "", 2500.0 * GIB),
    // 20,000 MiB of 81,900 is 24.4 %, which KAI rounds up. The reservation and the ended pod count for nothing.
    ("node_gpu_allocated", "node=whole", 2.0 + 2.0 + 0.5 + 0.25),
    ("node_gpu_allocated", "node=amd", 3.0),
    ("node_gpu_allocated", "node=down", 0.0),
    ("node_gpu_allocated", "node=mig", 3.0 / 7.0),
    ("node_gpu_allocated", "node=sliced", 0.5),
    // A worker needs most cores while its init container (12) runs beside its sidecar (0.5), and most memory later.
    ("node_cpu_allocated", "node=whole", 2.0 * 12.5 + 2.0),
    ("node_memory_allocated_bytes", "node=whole", (2.0 * 65.0 + 16.0) * GIB),
    ("node_cpu_allocated", "node=sliced", 4.1),
    ("nodepool_info", "nodepool=train", 1.0),
    ("nodepool_pending", "nodepool=train", 1.0),
    ("nodepool_pending", "nodepool=serve", 0.0),
];

const WORKLOADS: &[Figure] = &[
    ("workload_info", "", 8.0),
    ("workload_info", "workload=llm workload_kind=JobSet workload_phase=Running workload_category=Train user=ada", 1.0),
    ("workload_info", "workload=api workload_kind=Deployment workload_phase=Degraded workload_preemptible=false", 1.0),
    ("workload_info", "workload=sweep workload_phase=Pending project=vision department=research nodepool=train", 1.0),
    ("workload_info", "workload=done workload_phase=Completed", 1.0),
    ("workload_info", "workload=proxy workload_kind=Pod project= department=", 1.0),
    ("workload_pods", "workload=llm", 3.0),
    ("workload_pods", "workload=api", 2.0),
    ("workload_pods_running", "workload=api", 1.0),
    ("workload_gpu_allocated", "workload=llm nodepool=train project=language", 7.0),
    ("workload_gpu_allocated", "workload=sweep", 0.0),
    ("workload_gpu_allocated", "", 7.0 + 0.75 + 3.0 / 7.0 + 0.5),
    ("workload_gpu_request", "workload=sweep", 1.0),
    ("workload_gpu_memory_request_bytes", "workload=by-memory", 20_000.0 * 1024.0 * 1024.0),
    ("workload_gpu_memory_request_bytes", "workload=half", 0.0),
    ("workload_cpu_request", "workload=llm", 37.5),
    ("workload_cpu_request", "workload=done", ABSENT),
    ("workload_cpu_limit", "workload=llm", 48.0),
    ("workload_cpu_limit", "workload=api", ABSENT),
    ("workload_memory_request_bytes", "workload=llm", 195.0 * GIB),
    ("workload_memory_limit_bytes", "workload=llm", 192.0 * GIB),
    ("pod_info", "", 9.0),
    ("pod_info", "pod=llm-2 namespace=language node=amd nodepool=train workload=llm department=research", 1.0),
];

const QUOTAS: &[Figure] = &[
    ("project_info", "", 3.0),
    ("project_info", "department=research", 2.0),
    ("department_info", "", 2.0),
    ("project_gpu_quota", "", 11.0),
    ("project_gpu_quota", "project=vision nodepool=serve", 0.5),
    ("project_gpu_quota", "project=shop", ABSENT),
    ("project_gpu_unlimited", "project=shop", 1.0),
    ("project_gpu_unlimited", "department=research", 0.0),
    ("project_cpu_quota", "", 68.0),
    ("project_memory_quota_bytes", "project=language", 400e9),
    ("department_gpu_quota", "department=research", 17.0),
    ("department_memory_quota_bytes", "", 64e9),
    ("department_memory_unlimited", "department=research nodepool=train", 1.0),
    ("project_gpu_allocated", "project=vision nodepool=train", 0.75),
    ("project_gpu_allocated", "project=vision nodepool=serve", 3.0 / 7.0),
    ("project_gpu_charged", "project=vision", 3.75),
    ("project_gpu_charged", "project=shop", 2.0),
    ("project_gpu_non_preemptible", "project=vision", 0.5),
    ("project_gpu_non_preemptible", "project=language", 0.0),
    ("project_cpu_allocated", "project=language", 37.5),
    ("department_gpu_allocated", "department=research", 7.75 + 3.0 / 7.0),
    ("department_cpu_allocated", "department=research", 41.5),
    ("department_cpu_non_preemptible", "", 1.0 + 4.0),
    ("department_memory_allocated_bytes", "department=research", (195.0 + 32.0) * GIB),
    ("department_memory_non_preemptible_bytes", "department=product", 8.0 * GIB),
];

#[test]
fn the_figures_are_true_before_and_after_the_api_server_is_lost() {
    let mut server = ApiServer::start();
    let waiting = scenario::build(&server);
    let arguments = ["--user-label", "owner", "--lease", "off", "--stale-after", "4s"];
    let replica = Replica::start(&server, &arguments);
    assert_has(&replica.agent.line("deploy/rbac/cluster.yaml"), &["not reporting", "forbidden"]);
    replica.expect_silence();

    grant_rights(&server);
    let all = [NODES, WORKLOADS, QUOTAS].concat();
    let before = jiff::Timestamp::now();
    let metrics = replica.expect(&all);
    let created: jiff::Timestamp = waiting["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    let [least, most] = [before, jiff::Timestamp::now()].map(|time| time.duration_since(created).as_secs_f64());
    assert!((least..=most).contains(&sum(&metrics, "nodepool_wait_seconds", "nodepool=train")));
    let system = server.create(object("v1", "Namespace", "kube-system"));
    for series in &metrics.0 {
        assert!(series.labels.get("k8s_node_name").is_none_or(|name| name != "where-it-runs"), "{series:?}");
        if !series.name.starts_with("gpulse_") && series.name != "target_info" {
            assert_eq!(series.labels["k8s_cluster_uid"], system["metadata"]["uid"], "{series:?}");
        }
    }

    server.stop();
    replica.agent.line("longer than `--stale-after`");
    replica.expect_silence();
    server.restart();
    server.delete(&object("v1", "Pod", "language/llm-2"));
    let binding = json!({"metadata": {"name": "sweep-0"}, "target": {"name": "whole"}});
    server.send("POST", "/api/v1/namespaces/vision/pods/sweep-0/binding", &binding).unwrap();
    let after = replica.expect(&[
        ("node_gpu_allocated", "node=amd", 0.0),
        ("node_gpu_allocated", "node=whole", 5.75),
        ("workload_gpu_allocated", "workload=llm", 4.0),
        ("workload_info", "workload=sweep", 1.0),
        ("workload_info", "workload=sweep workload_phase=Initializing", 1.0),
        ("workload_waiting_seconds", "", ABSENT),
        ("nodepool_pending", "", 0.0),
        ("pod_info", "pod=llm-2", ABSENT),
        ("project_gpu_allocated", "project=vision nodepool=train", 1.75),
    ]);
    assert_eq!(after.all("k8s_cluster_project_info", &[]), metrics.all("k8s_cluster_project_info", &[]));

    // The watch is whole again, not only the list.
    server.delete(&object("v1", "Node", "down"));
    replica.expect(&[("node_gpu_capacity", "", 16.0)]);
}

#[test]
fn of_two_replicas_only_one_reports() {
    let server = ApiServer::start();
    scenario::build(&server);
    grant_rights(&server);
    let start = |name| Replica::start(&server, &["--host-name", name, "--lease-duration", "12s"]);
    let first = start("first");
    first.expect(NODES);
    let second = start("second");
    second.agent.line("is held by first");
    second.expect_silence();

    // A leader that hangs is replaced, and says nothing when it wakes.
    first.agent.signal(Signal::STOP);
    second.expect(NODES);
    first.agent.signal(Signal::CONT);
    first.agent.line("is held by second");
    first.expect_silence();
    second.expect(NODES);
}
