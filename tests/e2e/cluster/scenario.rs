//! A cluster under KAI Scheduler, with two pools and two departments.
//!
//! | Node | Pool | GPUs | Pods |
//! |---|---|---|---|
//! | `whole` | `train` | 8 H100 | `llm-0`, `llm-1` (2 each), `half` (0.5), `by-memory` (0.25), a reservation, `done` |
//! | `down` | `train` | 8 H100, NotReady | |
//! | `amd` | `train` | 4 MI300X | `llm-2` (3) |
//! | `mig` | `serve` | 2 A100, as two `3g.40gb` and seven `1g.10gb` | `small` (3/7) |
//! | `sliced` | `serve` | 2 T4, in four slices each | `api-0`, `api-1` (0.25 each), `proxy` |

use serde_json::{Value, json};

use super::objects::*;
use super::server::ApiServer;

pub const POOL: &str = "kai.scheduler/node-pool";

fn nodes() -> [Value; 5] {
    let nvidia = |pool: &str, count: &str, memory: &str| json!({POOL: pool, "nvidia.com/gpu.count": count, "nvidia.com/gpu.memory": memory});
    let mig = json!({"nvidia.com/mig-3g.40gb": "2", "nvidia.com/mig-1g.10gb": "7"});
    let sliced = nvidia("serve", "2", "16384").with(json!({"nvidia.com/gpu.replicas": "4"}));
    [
        node("whole", nvidia("train", "8", "81920"), json!({"nvidia.com/gpu": "8"})),
        node("down", nvidia("train", "8", "81920"), json!({"nvidia.com/gpu": "0"}))
            .with(json!({"status": {"conditions": [{"status": "Unknown"}]}})),
        node("amd", json!({POOL: "train", "amd.com/gpu.vram": "192G"}), json!({"amd.com/gpu": "4"})),
        node("mig", nvidia("serve", "2", "81920").with(json!({"nvidia.com/mig.strategy": "mixed"})), mig),
        node("sliced", sliced, json!({"nvidia.com/gpu": "8"})),
    ]
}

/// A queue in a pool, with its quota in GPUs, millicores and millions of bytes.
fn queue(name: &str, pool: &str, parent: &str, [gpu, cpu, memory]: [f64; 3]) -> Value {
    let parent = if parent.is_empty() { String::new() } else { format!("{parent}-{pool}") };
    let resources = json!({"gpu": {"quota": gpu}, "cpu": {"quota": cpu}, "memory": {"quota": memory}});
    object("scheduling.run.ai/v2", "Queue", &format!("{name}-{pool}"))
        .with(labels(json!({POOL: pool})))
        .with(json!({"spec": {"parentQueue": parent, "resources": resources}}))
}

fn group(name: &str, queue: &str, class: &str) -> Value {
    object("scheduling.run.ai/v2alpha2", "PodGroup", name)
        .with(json!({"spec": {"queue": queue, "priorityClassName": class}}))
}

pub fn in_group(name: &str) -> Value {
    annotations(json!({"pod-group-name": name})).with(json!({"spec": {"schedulerName": "kai-scheduler"}}))
}

/// The namespaces, queues and PodGroups.
pub fn declare(server: &ApiServer) {
    let class = |name, value: i32| object("scheduling.k8s.io/v1", "PriorityClass", name).with(json!({"value": value}));
    server.apply(&[
        definition("scheduling.run.ai/v2", "Queue", "Cluster"),
        definition("scheduling.run.ai/v2alpha2", "PodGroup", "Namespaced"),
        definition("jobset.x-k8s.io/v1alpha2", "JobSet", "Namespaced"),
        class("train", 50),
        class("build", 100),
        class("inference", 125),
    ]);
    server.apply(&["language", "vision", "shop", "kai-resource-reservation"].map(namespace));
    server.apply(&[
        queue("research", "train", "", [16.0, 100_000.0, -1.0]),
        queue("research", "serve", "", [1.0, 8_000.0, 64_000.0]),
        queue("product", "serve", "", [3.0, -1.0, -1.0]),
        queue("language", "train", "research", [8.0, 48_000.0, 400_000.0]),
        queue("vision", "train", "research", [2.5, -1.0, -1.0]),
        queue("vision", "serve", "research", [0.5, 4_000.0, 32_000.0]),
        queue("shop", "serve", "product", [-1.0, 16_000.0, 64_000.0]),
        group("language/llm", "language-train", "train"),
        group("vision/half", "vision-train", "build"),
        group("vision/by-memory", "vision-train", "build").with(json!({"spec": {"preemptibility": "preemptible"}})),
        group("vision/small", "vision-serve", "train"),
        group("shop/api", "shop-serve", "inference"),
    ]);
}

/// Fills the server, and gives the pod of the job that is pending.
pub fn build(server: &ApiServer) -> Value {
    declare(server);
    server.apply(&nodes());
    let job_set = object("jobset.x-k8s.io/v1alpha2", "JobSet", "language/llm").with(labels(json!({"owner": "ada"})));
    let workers = server.create(job("language/llm-workers").with(owned_by(&server.create(job_set))));
    let worker = |name, node, devices: Value| {
        let sidecar = container("logs", "500m", "1Gi", json!({})).with(json!({"restartPolicy": "Always"}));
        pod(name, node, "8", "64Gi", devices.with(json!({"cpu": "16", "memory": "64Gi"})))
            .with(json!({"spec": {"initContainers": [sidecar, container("fetch", "12", "2Gi", json!({}))]}}))
            .with(owned_by(&workers))
            .with(in_group("llm"))
    };
    let deployment = server.create(replicated("Deployment", "shop/api"));
    let replica_set = server.create(replicated("ReplicaSet", "shop/api-5d9f").with(owned_by(&deployment)));
    let api = |name| {
        pod(name, "sliced", "2", "4Gi", json!({"nvidia.com/gpu": "1"}))
            .with(owned_by(&replica_set))
            .with(in_group("api"))
    };
    let fraction = |name: &str, asked: Value| {
        pod(&format!("vision/{name}"), "whole", "1", "8Gi", json!({}))
            .with(annotations(asked))
            .with(labels(json!({"runai-gpu-group": "g1"})))
            .with(in_group(name))
    };
    server.apply(&[
        worker("language/llm-0", "whole", json!({"nvidia.com/gpu": "2"})),
        worker("language/llm-1", "whole", json!({"nvidia.com/gpu": "2"})),
        worker("language/llm-2", "amd", json!({"amd.com/gpu": "3"})),
        api("shop/api-0"),
        api("shop/api-1").with(json!({"status": {"phase": "Pending"}})),
        fraction("half", json!({"gpu-fraction": "0.5"})),
        fraction("by-memory", json!({"gpu-memory": "20000"})),
        pod("kai-resource-reservation/gpu-reservation-whole-x", "whole", "1", "1Gi", json!({"nvidia.com/gpu": "1"}))
            .with(labels(json!({"runai-gpu-group": "g1"}))),
        pod("vision/small", "mig", "2", "16Gi", json!({"nvidia.com/mig-3g.40gb": "1"})).with(in_group("small")),
        pod("language/done", "whole", "4", "4Gi", json!({"nvidia.com/gpu": "1"}))
            .with(in_group("llm"))
            .with(json!({"status": {"phase": "Succeeded"}})),
        pod("default/proxy", "sliced", "100m", "1Gi", json!({})),
    ]);

    // It has no PodGroup yet, so its queue is the one that its owner names.
    let sweep = server.create(job("vision/sweep").with(labels(json!({"kai.scheduler/queue": "vision-train"}))));
    let waiting = pod("vision/sweep-0", "", "4", "32Gi", json!({"nvidia.com/gpu": "1"})).with(owned_by(&sweep));
    server.create(waiting.with(json!({"spec": {"schedulerName": "kai-scheduler"}})))
}
