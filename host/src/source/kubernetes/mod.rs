//! What the node agent and the cluster role both need of Kubernetes.
