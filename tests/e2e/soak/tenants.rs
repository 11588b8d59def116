//! Pods with their processes, and short Slurm jobs, which come and go. No name, id or PID is ever used twice.

use std::collections::VecDeque;
use std::fs;

use serde_json::{Value, json};

use crate::cluster::server::ApiServer;
use crate::metrics::node::{Node, Owner};
use crate::owners::kubelet::{Kubelet, devices};
use crate::owners::slurm;

const PROCESSES: u32 = 4;

struct Tenant {
    number: u32,
    name: String,
    cgroup: String,
    /// What the API server has stored.
    object: Option<Value>,
}

impl Tenant {
    fn pids(&self) -> impl Iterator<Item = u32> + use<> {
        let first = 1000 + self.number * PROCESSES;
        first..first + PROCESSES
    }
}

/// A pod on each NVIDIA GPU.
pub struct Tenants {
    pub kubelet: Kubelet,
    pub api: Option<ApiServer>,
    gpus: usize,
    present: VecDeque<Tenant>,
    pub count: u32,
}

impl Tenants {
    pub fn new(node: &mut Node, gpus: usize, api: Option<ApiServer>) -> Self {
        node.write("sys/fs/cgroup/cgroup.controllers", "cpu memory\n");
        let kubelet = Kubelet::start(&node.path("kubelet.sock"));
        let mut tenants = Self { kubelet, api, gpus, present: VecDeque::new(), count: 0 };
        for _ in 0..gpus {
            tenants.admit(node);
        }
        tenants
    }

    /// The oldest pod gives its GPU to a new one.
    pub fn turn_over(&mut self, node: &mut Node) {
        let gone = self.present.pop_front().unwrap();
        self.kubelet.remove(&gone.name);
        for (api, object) in self.api.iter().zip(&gone.object) {
            api.delete(object);
        }
        self.admit(node);
        let folders = gone.pids().map(|pid| format!("proc/{pid}")).chain([format!("sys/fs/cgroup/{}", gone.cgroup)]);
        for folder in folders {
            fs::remove_dir_all(node.path(&folder)).unwrap();
        }
        for tenant in &self.present {
            self.write_usage(node, tenant);
        }
        // It is over before most samples can see it.
        for script in ["prolog", "epilog"] {
            slurm::run(node, script, &self.count.to_string(), "0");
        }
    }

    /// Whether a scrape has one of the present pods, of which only the kubelet can have told.
    pub fn are_shown_in(&self, page: &str) -> bool {
        let mut shares = page.lines().filter(|line| line.starts_with("k8s_pod_gpu_share"));
        shares.any(|line| self.present.iter().any(|tenant| line.contains(&format!("\"{}\"", tenant.name))))
    }

    fn admit(&mut self, node: &mut Node) {
        let number = self.count;
        let gpu = self.count as usize % self.gpus;
        let name = format!("train-{number}");
        let container = format!("{number:064x}");
        let object = self.api.as_ref().map(|api| api.create(pod(&name, &container)));
        let made_up = format!("{number:08x}-0000-0000-0000-000000000000");
        let uid = object.as_ref().map_or(&*made_up, |object| object["metadata"]["uid"].as_str().unwrap());
        let tenant = Tenant { number, cgroup: format!("kubepods/burstable/pod{uid}"), name, object };

        for pid in tenant.pids() {
            node.process(pid, Owner::Alice, 'R', &format!("python train.py --run {pid} --api-key secret{pid}"));
            node.write(&format!("proc/{pid}/cgroup"), format!("0::/{}/{container}\n", tenant.cgroup));
        }
        self.write_usage(node, &tenant);
        self.kubelet.admit("default", &tenant.name, devices("nvidia.com/gpu", &[node.fake.card(gpu).get("uuid")]));
        node.fake.gpu(gpu, |card| {
            card.clear("process").set("utilization", 10 + number * 37 % 90);
            tenant.pids().fold(card, |card, pid| card.process(pid, "C", 1 << 30, 2))
        });
        self.present.push_back(tenant);
        self.count += 1;
    }

    fn write_usage(&self, node: &Node, tenant: &Tenant) {
        let time = format!("usage_usec {}\n", u64::from(self.count - tenant.number) * 100_000);
        for (file, text) in [("cpu.stat", &*time), ("memory.current", "9000\n"), ("memory.stat", "inactive_file 1\n")] {
            let folder = node.path(&format!("sys/fs/cgroup/{}", tenant.cgroup));
            fs::create_dir_all(&folder).unwrap();
            crate::support::plugins::place(&folder, file, text);
        }
    }
}

fn pod(name: &str, container: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": name},
        "spec": {"nodeName": "node-1", "containers": [{"name": "main", "image": "image"}]},
        "status": {"phase": "Running", "containerStatuses": [{
            "name": "main", "containerID": format!("containerd://{container}"),
            "image": "image", "imageID": "", "ready": true, "restartCount": 0,
        }]},
    })
}
