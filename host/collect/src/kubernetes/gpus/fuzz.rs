//! A fuzz target: the annotations and labels that say how GPUs are shared. A pod's own user can write a pod's.

use serde_json::json;

use super::{Hold, MigProfile, Node, NodeGpus};
use crate::kubernetes::Pod;

const KEYS: [&str; 11] = [
    "hami.io/vgpu-devices-allocated",
    "hami.io/node-nvidia-register",
    "gpu-fraction",
    "gpu-memory",
    "gpu-fraction-num-devices",
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.count",
    "nvidia.com/gpu.replicas",
    "nvidia.com/gpu.memory",
    "nvidia.com/mig.strategy",
    "gpulse/inventory",
];

/// Each line is the value of one key.
pub fn annotations(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let pairs = KEYS.into_iter().zip(text.split('\n')).filter(|(_, value)| !value.is_empty());
    let pairs: serde_json::Map<_, _> = pairs.map(|(key, value)| (key.into(), value.into())).collect();
    let metadata = json!({"annotations": pairs, "labels": pairs});
    let is_amount = |amount: f64| amount.is_finite() && amount >= 0.0;

    let container = |name| json!({"name": name, "resources": {"limits": {"nvidia.com/gpu": "1"}}});
    let spec = json!({"initContainers": [container("init")], "containers": [container("a"), container("b")]});
    let pod: Pod = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
    for hold in pod.holds() {
        match hold {
            Hold::Hami { memory, .. } => assert!(is_amount(memory), "{hold:?}"),
            Hold::Kai(fraction) => {
                assert!(is_amount(fraction.devices) && fraction.memory.is_none_or(is_amount), "{hold:?}");
                assert!(fraction.share(|| Some(8e10)).is_none_or(|share| (0.0..=1.0).contains(&share)), "{hold:?}");
            }
            _ => {}
        }
    }

    let resources = json!({"nvidia.com/gpu": "8", "nvidia.com/mig-1g.10gb": "7"});
    let status = json!({"capacity": resources, "allocatable": resources});
    let node: Node = serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap();
    let gpus = NodeGpus::of(&node, super::inventory::Inventory::of_lease(&node.metadata));
    let amounts = [gpus.count(&[]), gpus.allocatable(&[]), gpus.card_memory(), gpus.share("nvidia.com/gpu")];
    assert!(amounts.into_iter().flatten().all(is_amount), "{amounts:?}");
    assert!(MigProfile::parse(&text).is_none_or(|profile| is_amount(profile.share("H100"))));
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_annotations_give_finite_amounts(
        lines in proptest::collection::vec("(GPU-1|NVIDIA|[,:;\\[]|[0-9]{1,3}|0\\.5|1e308|1e-320|-1|nan|single|1g\\.10gb){0,9}", 11),
    ) {
        annotations(lines.join("\n").as_bytes());
    }
}
