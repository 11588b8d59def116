//! The simulated node's pods.

use crate::support::agent::gpulse;
use crate::support::metrics::once;

#[test]
fn the_demo_has_a_pod_that_never_touched_its_gpu() {
    let metrics = once(&mut gpulse(&["once", "--demo", "--only", "idle-allocated,pods,processes"]));
    let devbox = [("k8s.pod.name", "devbox-0")];
    assert_eq!(metrics.value("k8s.pod.gpu.share", &devbox), Some(1.0));
    assert!(metrics.value("gpu.idle_allocated.duration", &devbox).is_some());
    assert!(metrics.all("process.gpu.info", &devbox).is_empty());
    assert_eq!(
        metrics.all("process.gpu.info", &[("k8s.statefulset.name", "notebook"), ("user.name", "grace")]).len(),
        1
    );
}
