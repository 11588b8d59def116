//! Kueue's queues, cohorts and flavors, and its jobs that have no pods.

use serde_json::{Value, json};

use super::objects::*;
use super::rig::{ABSENT, GIB, Replica, grant_rights};
use super::server::ApiServer;

const VERSION: &str = "kueue.x-k8s.io/v1beta2";

fn quotas(flavor: &str, gpus: Value, cpu: &str) -> Value {
    let resources = json!([{"name": "nvidia.com/gpu", "nominalQuota": gpus}, {"name": "cpu", "nominalQuota": cpu}]);
    json!({"spec": {"resourceGroups": [{"flavors": [{"name": flavor, "resources": resources}]}]}})
}

/// Kueue's Workload for a job of `count` pods with two GPUs each.
fn submission(job: &Value, count: u32, priority: i32) -> Value {
    let template = json!({"spec": {"containers": [container("main", "4", "8Gi", json!({"nvidia.com/gpu": "2"}))]}});
    let spec = json!({"queueName": "main", "priority": priority, "podSets": [{"count": count, "template": template}]});
    let name = format!("team/job-{}", job["metadata"]["name"].as_str().unwrap());
    object(VERSION, "Workload", &name).with(owned_by(job)).with(json!({"spec": spec}))
}

#[test]
fn kueue_is_found_when_it_is_installed_and_its_suspended_jobs_wait() {
    let server = ApiServer::start();
    grant_rights(&server);
    server.apply(&[
        namespace("team"),
        node("a", json!({"accelerator": "a100"}), json!({"nvidia.com/gpu": "8"})),
        node("b", json!({"accelerator": "l4", "karpenter.sh/nodepool": "small"}), json!({"nvidia.com/gpu": "4"})),
    ]);
    let replica = Replica::start(&server, &["--stale-after", "6s"]);
    replica.expect(&[("project_info", "project=team", 1.0), ("node_gpu_capacity", "nodepool=default", 8.0)]);

    server.apply(&["ClusterQueue", "Cohort", "ResourceFlavor"].map(|kind| definition(VERSION, kind, "Cluster")));
    server.apply(&["LocalQueue", "Workload"].map(|kind| definition(VERSION, kind, "Namespaced")));
    let flavor =
        |name| object(VERSION, "ResourceFlavor", name).with(json!({"spec": {"nodeLabels": {"accelerator": name}}}));
    let queue = |name| object(VERSION, "ClusterQueue", name).with(json!({"spec": {"cohortName": "lab"}}));
    let [running, held, stopped] = ["team/running", "team/held", "team/stopped"].map(|name| server.create(job(name)));
    let admitted =
        json!({"admission": {"clusterQueue": "physics"}, "conditions": [{"type": "Admitted", "status": "True"}]});
    server.apply(&[
        flavor("a100"),
        flavor("l4"),
        queue("physics").with(quotas("a100", json!(6), "40")),
        queue("biology").with(quotas("l4", json!("4"), "8500m")),
        object(VERSION, "Cohort", "lab").with(quotas("a100", json!("2"), "0")),
        object(VERSION, "LocalQueue", "team/main").with(json!({"spec": {"clusterQueue": "physics"}})),
        submission(&running, 1, 1000).with(json!({"status": admitted})),
        submission(&held, 3, 0),
        submission(&stopped, 1, 0).with(json!({"spec": {"active": false}})),
        pod("team/running-0", "a", "4", "8Gi", json!({"nvidia.com/gpu": "2"})).with(owned_by(&running)),
    ]);
    replica.expect(&[
        ("project_info", "", 2.0),
        ("node_gpu_capacity", "nodepool=a100", 8.0),
        ("project_gpu_quota", "project=physics department=lab nodepool=a100", 6.0),
        ("project_cpu_quota", "project=biology nodepool=small", 8.5),
        ("project_memory_quota_bytes", "", ABSENT),
        ("department_gpu_quota", "department=lab nodepool=a100", 8.0),
        ("department_gpu_quota", "department=lab nodepool=small", 4.0),
        ("project_gpu_allocated", "project=physics", 2.0),
        ("project_gpu_non_preemptible", "project=physics", 2.0),
        ("workload_info", "", 3.0),
        ("workload_info", "workload=held workload_kind=Job workload_phase=Pending project=physics", 1.0),
        ("workload_info", "workload=stopped workload_phase=Stopped", 1.0),
        ("workload_gpu_request", "workload=running", 2.0),
        ("workload_gpu_request", "workload=held", 6.0),
        ("workload_memory_request_bytes", "workload=held", 24.0 * GIB),
        ("workload_pods", "workload=held", 0.0),
        ("nodepool_pending", "nodepool=a100", 1.0),
        ("nodepool_pending", "", 1.0),
    ]);
}
