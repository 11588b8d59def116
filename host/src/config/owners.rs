//! Where the schedulers are asked who holds each GPU.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Environment;
use super::layers::Layers;
use super::settings::{interval, names};
use super::text::is_off;
use crate::table::Attributes;

const KUBELET_SOCKET: &str = "/var/lib/kubelet/pod-resources/kubelet.sock";

#[derive(Clone)]
pub struct Kubernetes {
    /// Where the API server and its credentials are, in place of the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// Whether the agent runs in a pod.
    pub in_cluster: bool,
    /// Whether the node agent is to leave Kubernetes alone.
    pub is_off: bool,
    pub node_name: Option<String>,
    pub pod_resources_socket: Option<PathBuf>,
    pub kubelet_interval: Duration,
    /// The pod's label, or else annotation, that names its user.
    pub user_label: Option<String>,
    pub pod: AllowList,
    pub namespace: AllowList,
    pub node: AllowList,
}

/// The keys of an object's labels and annotations that plugins can see. `*` stands for any text.
#[derive(Clone, Default)]
pub struct AllowList {
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
}

impl AllowList {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }
}

impl Kubernetes {
    pub(super) fn load(layers: &Layers, environment: &Environment, resource: &Attributes) -> Result<Self> {
        let text = |name: &str| layers.entry(name).map(|entry| entry.text);
        let list = |name: String| layers.entry(&name).map(|entry| names(&entry)).unwrap_or_default();
        let allowed = |object: &str| AllowList {
            labels: list(format!("{object}-labels")),
            annotations: list(format!("{object}-annotations")),
        };
        let in_cluster = environment.get("KUBERNETES_SERVICE_HOST").is_some();
        let socket = text("pod-resources-socket").or_else(|| in_cluster.then(|| KUBELET_SOCKET.into()));
        Ok(Self {
            kubeconfig: text("kubeconfig").map(Into::into),
            in_cluster,
            is_off: !layers.required("kubernetes")?.parse(super::text::parse_switch)?,
            node_name: resource.get("k8s.node.name").map(ToString::to_string),
            pod_resources_socket: socket.filter(|text| !is_off(text)).map(Into::into),
            kubelet_interval: interval(&layers.required("kubelet-interval")?)?,
            user_label: text("user-label"),
            pod: allowed("pod"),
            namespace: allowed("namespace"),
            node: allowed("node"),
        })
    }
}
