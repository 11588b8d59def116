//! The Helm chart on a real Kubernetes node, at its default settings.
//!
//! The node has eight cards and none of NVIDIA's labels: six are whole, one is time-sliced in four, and one has MIG.

mod device_plugin;
mod health;
mod node;
mod workloads;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use tokio::sync::watch;

use self::node::{Cluster, IMAGE, until};
use self::workloads::{GPU, MIG, SHARED, SHARES, held_seconds, scheduled};
use super::gpus::{Gpus, NVML_ENV};
use super::machine::Machine;
use super::store::Store;
use crate::cluster::objects::With;
use crate::cluster::rig::{Figure, sum};
use crate::nvidia::fake::Card;
use crate::support::agent::get;
use crate::support::metrics::Metrics;
use crate::support::tools::checkout;

/// What the kubelet would set for the whole host, if it could.
const SYSCTLS: [&str; 4] = ["vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"];

fn install_chart(machine: &Machine, cluster: &Cluster, more: Value) {
    // The plugins that other tests have compiled spare the agent that work.
    let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache/gpulse");
    let state = "/var/lib/gpulse/gpulse/gpulse-node";
    machine.sh(&format!("mkdir -p {state}; [[ ! -d {0} ]] || cp -a {0} {state}/cache || true", compiled.display()));
    let mounts = [("binary", "/usr/local/bin/gpulse"), ("nvml", "/run/nvml")];
    let values = json!({
        "image": {"repository": IMAGE, "tag": "1", "pullPolicy": "Never"},
        "env": NVML_ENV.map(|(name, value)| json!({"name": name, "value": value})),
        "volumes": mounts.map(|(name, path)| json!({"name": name, "hostPath": {"path": path}})),
        "volumeMounts": mounts.map(|(name, path)| json!({"name": name, "mountPath": path})),
    });
    machine.write("/run/values.json", values.with(more).to_string());
    let chart = checkout().join("deploy/helm/gpulse");
    cluster
        .helm(&format!("install gpulse {} --namespace gpulse --create-namespace -f /run/values.json", chart.display()));
}

/// The pods of the chart.
struct Agents<'a> {
    machine: &'a Machine,
    node: String,
    cluster: String,
}

impl<'a> Agents<'a> {
    fn find(machine: &'a Machine, cluster: &Cluster) -> Self {
        until("the chart's pods", || {
            let pods = cluster.pods("gpulse")?;
            let address = |component: &str| {
                let pod = pods.iter().find(|pod| pod["metadata"]["labels"]["app.kubernetes.io/component"] == component);
                let address = pod.and_then(|pod| pod["status"]["podIP"].as_str());
                address.map(|address| format!("{address}:9464")).ok_or(format!("no pod for the {component}"))
            };
            Ok(Self { machine, node: address("node")?, cluster: address("cluster")? })
        })
    }

    fn scrape(&self, address: &str) -> Result<Metrics, String> {
        let (status, text) = self.machine.in_network(|| get(address, "/metrics")).map_err(|error| error.to_string())?;
        if status == 200 { Ok(Metrics::of_exposition(&text)) } else { Err(text) }
    }

    #[track_caller]
    fn expect_of_cluster(&self, figures: &[Figure]) {
        until("the cluster's figures", || {
            let metrics = self.scrape(&self.cluster)?;
            figures.iter().try_for_each(|(name, labels, wanted)| close(name, sum(&metrics, name, labels), *wanted))
        });
    }

    /// The sum of the node agent's series of `name` for the pods of one workload.
    fn of_pods(&self, name: &str, workload: &str) -> Result<f64, String> {
        let metrics = self.scrape(&self.node)?;
        let own = metrics.all(name, &[]).into_iter().filter(|it| it.labels["k8s_pod_name"].starts_with(workload));
        Ok(own.map(|series| series.value).sum())
    }

    /// Waits until both roles give each of these workloads its share.
    #[track_caller]
    fn expect_agreement(&self, workloads: &[&str]) {
        until("the two roles to agree", || {
            let declared = self.scrape(&self.cluster)?;
            SHARES.iter().filter(|(name, _)| workloads.contains(name)).try_for_each(|(name, share)| {
                close(name, sum(&declared, "workload_gpu_allocated", &format!("workload={name}")), *share)?;
                close(name, self.of_pods("k8s_pod_gpu_share", name)?, *share)
            })
        });
    }

    #[track_caller]
    fn expect_free_gpus(&self, count: usize) {
        until("the free GPUs", || {
            let metrics = self.scrape(&self.node)?;
            let free = metrics.all("k8s_node_gpu_allocated", &[]).into_iter().filter(|gpu| gpu.value == 0.0);
            close("free GPUs", free.count() as f64, count as f64)
        });
    }
}

fn close(what: &str, found: f64, wanted: f64) -> Result<(), String> {
    if (found - wanted).abs() < 1e-6 { Ok(()) } else { Err(format!("{what} is {found}, not {wanted}")) }
}

/// The seconds of each of a workload's pods, once at least `count` have all ended.
fn lives(pods: &[Value], workload: &str, count: usize) -> Result<Vec<f64>, String> {
    let own = pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == workload);
    let lives: Option<Vec<f64>> = own.map(held_seconds).collect();
    lives.filter(|lives| lives.len() >= count).ok_or(format!("{workload} has not ended"))
}

/// Holds `gpulse report` against the pods' own times, and gives each workload's held, idle and unknown GPU-seconds.
///
/// A crash loop holds its GPU until it is deleted. The kubelet moves `deletionTimestamp` on when it has cleaned up, so
/// that moment is known only to lie within `deletion`.
fn compare(store: &Store, pods: &[Value], deletion: [f64; 2]) -> Result<Vec<[f64; 3]>, String> {
    let report = store.report("--since 1h --by workload")?;
    let compare = |(name, share): (&str, f64)| {
        let row = report.iter().find(|row| row["name"].ends_with(&format!("/{name}"))).ok_or(format!("no {name}"))?;
        let seconds = ["gpu_hours", "idle_gpu_hours", "unknown_gpu_hours"];
        let seconds = seconds.map(|column| 3600.0 * row[column].parse::<f64>().unwrap_or(0.0));
        let lives = lives(pods, name, 1)?;
        let mut wanted = share * lives.iter().sum::<f64>();
        let mut tolerance = (2.0 * share * lives.len() as f64).max(0.01 * wanted);
        if name == "crash" {
            let start = pods.iter().find(|pod| pod["metadata"]["labels"]["app"] == name).and_then(scheduled).unwrap();
            wanted = deletion[0].midpoint(deletion[1]) - start;
            tolerance += (deletion[1] - deletion[0]) / 2.0;
        }
        let line = format!("{name}: {wanted:.1} GPU-seconds by its pods, {seconds:.1?} held, idle and unknown");
        if (seconds[0] - wanted).abs() > tolerance { Err(line) } else { Ok((seconds, line)) }
    };
    let (seconds, lines): (Vec<_>, Vec<_>) = SHARES.into_iter().map(compare).collect::<Result<_, _>>()?;
    println!("{}", lines.join("\n"));
    Ok(seconds)
}

#[test]
fn pods_are_billed_by_their_own_times_and_both_roles_agree() {
    let sysctls = || SYSCTLS.map(|name| std::fs::read_to_string(format!("/proc/sys/{name}")).unwrap());
    let before = sysctls();
    let machine = Machine::start("kubelet", &["containerd"]);
    let gpus = Gpus::install(&machine, [Card::h100().times(7), vec![Card::h100_mig()]].concat());
    let mut cluster = Cluster::start(&machine);
    let store = Store::start(&machine);
    let (health, failed) = watch::channel(BTreeSet::new());
    let offers = [
        (GPU, (0..6).map(|index| gpus.uuid(index)).collect()),
        (SHARED, (0..4).map(|replica| format!("{}::{replica}", gpus.uuid(6))).collect()),
        (MIG, vec![mig_device(&gpus)]),
    ];
    let offer_all = || offers.each_ref().map(|(name, ids)| device_plugin::offer(&machine, name, ids, &failed));
    let plugins = offer_all();
    install_chart(&machine, &cluster, json!({"otlp": {"endpoint": store.endpoint()}}));
    cluster.apply(&workloads::namespaces());
    let agents = Agents::find(&machine, &cluster);
    agents.expect_free_gpus(8);
    agents.expect_of_cluster(&[("node_gpu_capacity", "", 8.0), ("node_gpu_allocatable", "", 8.0)]);

    cluster.apply(&workloads::all());
    let lasting = ["warm", "notebook", "crash", "sharer", "partition"];
    agents.expect_agreement(&lasting);
    agents.expect_of_cluster(&[
        ("workload_info", "workload=crash workload_phase=Degraded", 1.0),
        ("workload_pods_running", "workload=crash", 0.0),
        ("workload_gpu_request", "workload=waiting", 3.0 / 7.0),
        // The quota also has one bare `nvidia.com/gpu`, and has let pods with six of them in.
        ("project_gpu_quota", "project=team", 6.0 / 7.0),
    ]);
    until("the jobs", || cluster.pods("team").and_then(|pods| lives(&pods, "short", 3).and(lives(&pods, "train", 1))));

    // The time-sliced card fails under its sharer, and so does one that the finished job has left free.
    let left = gpus.work().into_iter().find(|work| work.environment["HOSTNAME"].starts_with("train")).unwrap();
    agents.expect_free_gpus(3);
    health.send_replace([left.gpu, 6].map(|index| gpus.uuid(index)).into());
    agents.expect_free_gpus(2);
    agents.expect_of_cluster(&[("node_gpu_capacity", "", 8.0), ("node_gpu_allocatable", "", 6.0)]);
    agents.expect_agreement(&lasting);
    health.send_replace(BTreeSet::new());
    let now = || gpulse_model::Timestamp::now().as_secs_f64();
    let asked = now();
    cluster.try_kubectl("delete --namespace team --wait=false deployment/crash pod/warm pod/partition").unwrap();
    until("three pods to end", || {
        let pods = cluster.pods("team")?;
        ["crash", "warm", "partition"].iter().try_for_each(|name| lives(&pods, name, 1).map(drop))
    });
    let deletion = [asked, now()];

    cluster.stop_kubelet();
    drop(plugins);
    until("time without the kubelet", || {
        let unknown = agents.of_pods("gpu_owner_unknown_time_seconds_total", "notebook")?;
        if unknown >= 10.0 { Ok(()) } else { Err(format!("{unknown} s are unknown")) }
    });
    cluster.start_kubelet();
    let _plugins = offer_all();
    agents.expect_free_gpus(6);
    cluster.try_kubectl("delete --namespace team --wait=false pod/notebook pod/sharer").unwrap();

    // A report ends 10 s in the past, and has only a part of what a later export adds.
    until("the agent to hear of the last two", || {
        ["notebook", "sharer"].iter().try_for_each(|name| close(name, agents.of_pods("k8s_pod_gpu_share", name)?, 0.0))
    });
    let heard = now();
    until("the next export to be within the report", || {
        let latest = store.query("max(tlast_over_time(gpu_allocated_time_seconds_total[1h] offset 12s))");
        latest.iter().any(|(_, time)| *time > heard).then_some(()).ok_or(format!("the latest was at {latest:?}"))
    });
    let seconds = until("the report", || compare(&store, &cluster.pods("team")?, deletion));
    let [train, _, warm, notebook, _, sharer, _] = seconds[..] else { unreachable!() };
    let worked = |name: &str| -> f64 {
        gpus.work().iter().filter(|work| work.environment["HOSTNAME"].starts_with(name)).map(|work| work.seconds).sum()
    };
    // A pod is idle at most while it starts and waits, give or take a sample at either end of its work.
    assert!(train[1] <= train[0] - worked("train") + 2.0 * 4.0, "{train:?}");
    assert!(warm[1] <= warm[0] - worked("warm") + 4.0, "{warm:?}");
    assert!(sharer[1] <= sharer[0] - 0.25 * (worked("sharer") - 4.0), "{sharer:?}");
    assert!((notebook[1] + notebook[2] - notebook[0]).abs() < 0.5 && notebook[2] >= 10.0, "{notebook:?}");

    let traces = machine.cgroups();
    drop((_plugins, cluster, gpus));
    drop(machine);
    assert_eq!(traces.iter().find(|group| group.exists()), None);
    assert_eq!(sysctls(), before);
}

/// The UUID of the last card's `3g.40gb`.
fn mig_device(gpus: &Gpus) -> String {
    let mut uuid = String::new();
    gpus.change(|scenario| uuid = scenario.gpus[7].get("mig0.uuid").into());
    uuid
}
