//! A cluster with no batch scheduler, whose GPUs are shared by HAMi and by DRA; and what a wrong setting gets.

use serde_json::{Value, json};

use super::objects::*;
use super::rig::{ABSENT, GIB, Replica, grant_rights};
use super::server::ApiServer;
use crate::support::agent::{assert_has, gpulse, outcome};
use crate::support::plugins::place;

fn quota(name: &str, hard: Value) -> Value {
    object("v1", "ResourceQuota", name).with(json!({"spec": {"hard": hard}}))
}

/// A node whose two GPUs a DRA driver publishes, and two pods that share one of them.
fn dra() -> [Value; 5] {
    let device = |name: &str| json!({"name": name, "attributes": {"uuid": {"string": name}}, "capacity": {"memory": {"value": "40Gi"}}});
    let slice = json!({
        "driver": "gpu.nvidia.com", "nodeName": "dra", "pool": {"name": "dra", "generation": 1, "resourceSliceCount": 1},
        "devices": [device("gpu-0"), device("gpu-1")],
    });
    let result = json!({"request": "gpu", "driver": "gpu.nvidia.com", "pool": "dra", "device": "gpu-1"});
    let claim = json!({
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}}]}},
        "status": {"allocation": {"devices": {"results": [result]}}},
    });
    let sharer = |name| {
        let claims = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}});
        pod(name, "dra", "1", "1Gi", json!({})).with(claims)
    };
    [
        node("dra", json!({"rack": "r2"}), json!({})).with(json!({"spec": {"unschedulable": true}})),
        object("resource.k8s.io/v1", "ResourceSlice", "dra").with(json!({"spec": slice})),
        object("resource.k8s.io/v1", "ResourceClaim", "free/one").with(claim),
        sharer("free/left"),
        sharer("free/right"),
    ]
}

#[test]
fn namespaces_are_projects_and_shared_gpus_are_counted_as_cards() {
    let server = ApiServer::start();
    grant_rights(&server);
    let register = "GPU-a,10,32768,100,NVIDIA-Tesla V100,0,true:GPU-b,10,32768,100,NVIDIA-Tesla V100,0,true:";
    let unreadable =
        json!({"apiVersion": "example.com/v1", "kind": "Experiment", "metadata": {"name": "x", "uid": "1"}});
    server.apply(&[
        namespace("web-dev").with(labels(json!({"team": "web", "unit": "retail"}))),
        namespace("web-prod").with(labels(json!({"team": "web", "unit": "retail"}))),
        namespace("free").with(labels(json!({"unit": "lab"}))),
        quota("web-dev/loose", json!({"requests.nvidia.com/gpu": "8", "cpu": "10"})),
        quota("web-dev/tight", json!({"requests.nvidia.com/gpu": "2", "requests.cpu": "20", "requests.memory": "1Ti"})),
        quota("web-dev/scoped", json!({"cpu": "1"})).with(json!({"spec": {"scopes": ["Terminating"]}})),
        quota("web-prod/only", json!({"requests.nvidia.com/gpu": "4", "requests.cpu": "6"})),
        node("hami", json!({"rack": "r1"}), json!({"nvidia.com/gpu": "20"}))
            .with(annotations(json!({"hami.io/node-nvidia-register": register}))),
        pod("web-prod/infer", "hami", "2", "4Gi", json!({"nvidia.com/gpu": "2", "nvidia.com/gpumem": "4096"}))
            .with(annotations(json!({"hami.io/vgpu-devices-allocated": "GPU-a,NVIDIA,4096,30:GPU-b,NVIDIA,4096,30:;"})))
            .with(owned_by(&unreadable)),
        pod("web-dev/orphan", "deleted-node", "2", "4Gi", json!({"nvidia.com/gpu": "1"})),
    ]);
    server.apply(&dra());

    let plugins = tempfile::tempdir().unwrap();
    let mut arguments = vec!["--plugins", plugins.path().to_str().unwrap()];
    arguments.extend("--pool-label rack --project-label team --department-label unit --preemptible-below 0".split(' '));
    let replica = Replica::start(&server, &arguments);
    replica.expect(&[
        ("node_gpu_capacity", "nodepool=r1", 2.0),
        ("node_gpu_allocated", "node=hami", 0.25),
        ("node_gpu_capacity", "nodepool=r2", 2.0),
        ("node_gpu_allocated", "node=dra", 1.0),
        ("node_gpu_memory_bytes", "", 144.0 * GIB),
        ("node_ready", "node=dra", 0.0),
        ("workload_gpu_allocated", "workload=left", 0.5),
        ("workload_gpu_memory_request_bytes", "workload=x workload_kind=Experiment", 8.0 * GIB),
        ("project_gpu_quota", "project=web department=retail nodepool=default", 6.0),
        ("project_cpu_quota", "", 16.0),
        ("project_memory_quota_bytes", "", ABSENT),
        ("project_memory_unlimited", "project=web", 1.0),
        ("project_gpu_allocated", "project=web", 0.25),
        ("project_gpu_charged", "project=web", 2.0),
        ("project_gpu_non_preemptible", "project=free", 1.0),
        ("department_gpu_quota", "department=retail", 6.0),
        ("department_gpu_unlimited", "department=lab", 1.0),
    ]);
    replica.agent.line("each Experiment counts as a workload of its own");

    place(
        plugins.path(),
        "attributes.toml",
        r#"rules = [{action = "add-attribute", metrics = "k8s.*", key = "k8s.site", value = "north"}]"#,
    );
    replica.expect(&[("node_gpu_capacity", "site=north", 4.0)]);

    let misled = Replica::start(&server, &["--projects-from", "kai"]);
    misled.agent.line("`--projects-from` names KAI Scheduler, which is not installed");
    misled.expect_silence();
}

#[test]
fn without_a_way_to_the_api_server_it_says_which_setting_gives_one() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing.yaml");
    for arguments in [vec![], vec!["--kubeconfig", missing.to_str().unwrap()]] {
        let (code, _, log) = outcome(gpulse(&["cluster", "--listen", "off"]).args(&arguments));
        assert_eq!(code, 1);
        assert_has(&log, &["`--kubeconfig`", arguments.last().unwrap_or(&"service account")]);
    }
}
