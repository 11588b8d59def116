//! Questions about a cluster, answered from a PromQL store.
