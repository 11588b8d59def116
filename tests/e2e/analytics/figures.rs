//! What each name must be in the lab, worked out from the table in `lab.rs` and the queues of `cluster::scenario`.

pub const MIB: f64 = 1024.0 * 1024.0;
pub const GIB: f64 = 1024.0 * MIB;
/// Stands for a mean wait, which grows.
pub const WAIT: f64 = -1.0;

/// A name, and its values: one for each GPU, band or group, in the order of their names.
pub type Figure = (&'static str, &'static [f64]);

/// The MiB of GPU memory in use and installed, on each node that has an agent.
const BIG: [f64; 2] = [40_000.0 + 20_000.0 + 1000.0 + 8000.0 + 12_000.0, 5.0 * 80_000.0];
const SMALL: [f64; 2] = [10_400.0, 80_000.0];
const SHARED: [f64; 2] = [6000.0 + 11_125.0 + 500.0, 160_000.0 + 81_559.0];
/// The GPUs that `tune` holds, and all that are held in `serve`.
const TUNE: f64 = 4.0 / 7.0;
const SERVE: f64 = 0.5 + TUNE;

/// A scope, one of its subjects, and that subject's metrics.
#[rustfmt::skip]
pub const METRICS: &[(&str, &str, &[Figure])] = &[
    ("cluster", "lab", &[
        ("TOTAL_GPU", &[18.0]),
        ("TOTAL_GPU_NODES", &[4.0]),
        ("ALLOCATED_GPU", &[4.25 + SERVE]),
        ("UNALLOCATED_GPU", &[18.0 - 4.25 - SERVE]),
        // `shop` is unlimited.
        ("GPU_QUOTA", &[8.0 + 2.5 + 0.5]),
        // The MIG card is 3/7 of 98 % busy. The mean of the nodes' means would be 30.3.
        ("GPU_UTILIZATION", &[(235.0 + 20.0 + 60.0 + 42.0) / 10.0]),
        ("GPU_UTILIZATION_DISTRIBUTION", &[5.0, 2.0, 2.0, 1.0]),
        ("GPU_MEMORY_UTILIZATION", &[100.0 * (BIG[0] + SMALL[0] + SHARED[0]) / (BIG[1] + SMALL[1] + SHARED[1])]),
        ("CPU_MEMORY_UTILIZATION", &[100.0 * (128.0 + 32.0 + 64.0) / (512.0 + 256.0 + 512.0)]),
        ("AVG_WORKLOAD_WAIT_TIME", &[WAIT]),
        ("CPU_UTILIZATION", &[100.0 * 28.0 / 160.0]),
    ]),
    ("nodepool", "train", &[
        ("TOTAL_GPU", &[15.0]),
        ("TOTAL_GPU_NODES", &[3.0]),
        ("ALLOCATED_GPU", &[4.25]),
        ("UNALLOCATED_GPU", &[10.75]),
        ("GPU_QUOTA", &[10.5]),
        ("GPU_UTILIZATION", &[255.0 / 7.0]),
        ("GPU_UTILIZATION_DISTRIBUTION", &[4.0, 1.0, 1.0, 1.0]),
        ("GPU_MEMORY_UTILIZATION", &[100.0 * (BIG[0] + SMALL[0]) / (BIG[1] + SMALL[1])]),
        ("CPU_MEMORY_UTILIZATION", &[100.0 * 160.0 / 768.0]),
        ("AVG_WORKLOAD_WAIT_TIME", &[WAIT]),
        ("CPU_UTILIZATION", &[100.0 * 20.0 / 96.0]),
    ]),
    ("nodepool", "serve", &[("GPU_UTILIZATION_DISTRIBUTION", &[1.0, 1.0, 1.0, 0.0])]),
    ("node", "big", &[
        ("GPU_UTILIZATION_PER_GPU", &[90.0, 70.0, 0.0, 25.0, 50.0]),
        ("GPU_MEMORY_USAGE_BYTES", &[BIG[0] * MIB]),
        ("GPU_MEMORY_USAGE_BYTES_PER_GPU", &[40_000.0 * MIB, 20_000.0 * MIB, 1000.0 * MIB, 8000.0 * MIB, 12_000.0 * MIB]),
        ("GPU_MEMORY_UTILIZATION_PER_GPU", &[50.0, 25.0, 1.25, 10.0, 15.0]),
        ("CPU_MEMORY_UTILIZATION", &[25.0]),
        ("CPU_USAGE_CORES", &[16.0]),
        ("CPU_UTILIZATION", &[25.0]),
    ]),
    ("workload", "llm", &[
        ("GPU_ALLOCATION", &[3.0]),
        // The mean of the pods' means would be 50.
        ("GPU_UTILIZATION", &[(90.0 + 70.0 + 20.0) / 3.0]),
        ("GPU_MEMORY_USAGE_BYTES", &[70_000.0 * MIB]),
        ("CPU_REQUEST_CORES", &[12.0]),
        ("CPU_LIMIT_CORES", &[24.0]),
        ("CPU_MEMORY_REQUEST_BYTES", &[96.0 * GIB]),
        ("CPU_MEMORY_LIMIT_BYTES", &[144.0 * GIB]),
        ("CPU_MEMORY_USAGE_BYTES", &[68.0 * GIB]),
        ("POD_COUNT", &[3.0]),
        ("RUNNING_POD_COUNT", &[2.0]),
        ("CPU_USAGE_CORES", &[8.5]),
    ]),
    ("workload", "by-memory", &[("GPU_MEMORY_REQUEST_BYTES", &[20_000.0 * MIB]), ("GPU_UTILIZATION", &[45.0])]),
    // Its two pods share one GPU, and a third has none.
    ("workload", "api", &[
        ("GPU_UTILIZATION", &[55.0]), ("GPU_MEMORY_USAGE_BYTES", &[5e9]), ("CPU_MEMORY_USAGE_BYTES", &[6.0 * GIB]),
    ]),
    ("workload", "tune", &[("GPU_UTILIZATION", &[98.0 * 3.0 / 4.0]), ("GPU_ALLOCATION", &[TUNE])]),
    ("pod", "llm-0", &[
        ("GPU_UTILIZATION", &[80.0]),
        ("GPU_UTILIZATION_PER_GPU", &[90.0, 70.0]),
        ("GPU_MEMORY_USAGE_BYTES", &[60_000.0 * MIB]),
        ("GPU_MEMORY_USAGE_BYTES_PER_GPU", &[40_000.0 * MIB, 20_000.0 * MIB]),
        ("CPU_MEMORY_USAGE_BYTES", &[48.0 * GIB]),
        ("CPU_USAGE_CORES", &[6.0]),
        // These are in `tests/fixtures/nvidia/h100.card`.
        ("GPU_GRAPHICS_ENGINE_ACTIVITY_PER_GPU", &[99.5; 2]),
        ("GPU_SM_ACTIVITY_PER_GPU", &[97.0; 2]),
        ("GPU_SM_OCCUPANCY_PER_GPU", &[24.5; 2]),
        ("GPU_TENSOR_ACTIVITY_PER_GPU", &[61.0; 2]),
        ("GPU_MEMORY_BANDWIDTH_UTILIZATION_PER_GPU", &[11.0; 2]),
        ("GPU_FP64_ENGINE_ACTIVITY_PER_GPU", &[0.5; 2]),
        ("GPU_FP32_ENGINE_ACTIVITY_PER_GPU", &[82.0; 2]),
        ("GPU_FP16_ENGINE_ACTIVITY_PER_GPU", &[3.0; 2]),
        ("GPU_PCIE_TRANSMITTED_BANDWIDTH_PER_GPU", &[3.0 * MIB; 2]),
        ("GPU_PCIE_RECEIVED_BANDWIDTH_PER_GPU", &[6.0 * MIB; 2]),
        ("GPU_NVLINK_RECEIVED_BANDWIDTH_PER_GPU", &[1200.0 * MIB; 2]),
        ("GPU_NVLINK_TRANSMITTED_BANDWIDTH_PER_GPU", &[1100.0 * MIB; 2]),
    ]),
    ("pod", "api-1", &[("GPU_UTILIZATION_PER_GPU", &[15.0]), ("GPU_SM_ACTIVITY_PER_GPU", &[97.0])]),
    // In `train` its CPU and memory are unlimited.
    ("project", "vision", &[
        ("GPU_QUOTA", &[3.0]),
        ("CPU_QUOTA_MILLICORES", &[4000.0]),
        ("CPU_MEMORY_QUOTA_MB", &[32_000.0]),
        ("GPU_ALLOCATION", &[1.25 + TUNE]),
        ("CPU_ALLOCATION_MILLICORES", &[6500.0]),
        ("CPU_MEMORY_ALLOCATION_MB", &[44.0 * GIB / 1e6]),
    ]),
    // Its projects' quotas add up to 11 GPUs.
    ("department", "research", &[
        ("GPU_QUOTA", &[17.0]),
        ("CPU_QUOTA_MILLICORES", &[108_000.0]),
        ("CPU_MEMORY_QUOTA_MB", &[64_000.0]),
        ("GPU_ALLOCATION", &[4.25 + TUNE]),
        ("CPU_ALLOCATION_MILLICORES", &[18_500.0]),
        ("CPU_MEMORY_ALLOCATION_MB", &[140.0 * GIB / 1e6]),
    ]),
];

/// A scope, the request's other parameters, and the telemetry.
#[rustfmt::skip]
pub const TELEMETRY: &[(&str, &str, &[Figure])] = &[
    // `serve`, then `train`.
    ("node", "groupBy=Nodepool", &[
        ("TOTAL_GPUS", &[3.0, 15.0]),
        ("TOTAL_GPU_NODES", &[1.0, 3.0]),
        ("READY_GPUS", &[3.0, 5.0]),
        ("READY_GPU_NODES", &[1.0, 1.0]),
        ("ALLOCATED_GPUS", &[SERVE, 4.25]),
        ("FREE_GPUS", &[1.0, 1.0]),
        ("IDLE_ALLOCATED_GPUS", &[1.0 / 7.0, 1.0]),
        ("TOTAL_GPU_MEMORY_BYTES", &[SHARED[1] * MIB, (BIG[1] + SMALL[1] + 8.0 * 81_920.0) * MIB]),
        ("USED_GPU_MEMORY_BYTES", &[SHARED[0] * MIB, (BIG[0] + SMALL[0]) * MIB]),
        ("TOTAL_CPU_CORES", &[128.0, 160.0]),
        ("ALLOCATED_CPU_CORES", &[8.5, 14.5]),
        ("USED_CPU_CORES", &[8.0, 20.0]),
        ("TOTAL_CPU_MEMORY_BYTES", &[1024.0 * GIB, 1280.0 * GIB]),
        ("ALLOCATED_CPU_MEMORY_BYTES", &[41.0 * GIB, 108.0 * GIB]),
        ("USED_CPU_MEMORY_BYTES", &[64.0 * GIB, 160.0 * GIB]),
    ]),
    ("node", "", &[("TOTAL_GPUS", &[18.0]), ("FREE_GPUS", &[2.0])]),
    ("node", "nodepoolName=train&groupBy=ClusterId,Node", &[("TOTAL_GPUS", &[5.0, 8.0, 2.0])]),
    // Three are Pending. `llm`, `notebook`, `by-memory`, `tune` and `api` are Running.
    ("workload", "groupBy=Phase", &[("WORKLOADS_COUNT", &[3.0, 5.0]), ("GPU_ALLOCATION", &[0.0, 4.25 + SERVE])]),
    // Build, Deploy and Train.
    ("workload", "groupBy=Category&filterByPhases=Running,Degraded", &[
        ("WORKLOADS_COUNT", &[2.0, 1.0, 2.0]), ("GPU_ALLOCATION", &[1.25, 0.5, 3.0 + TUNE]),
    ]),
    ("workload", "groupBy=Type&nodepoolName=serve", &[("GPU_ALLOCATION", &[0.5, TUNE])]),
    ("workload", "groupBy=ProjectId,CurrentNodepools", &[("WORKLOADS_COUNT", &[2.0, 2.0, 1.0, 3.0])]),
    // `product`, then `research`. Only `notebook` and `api` are not preemptible.
    ("project", "groupBy=ParentId", &[
        ("GPU_QUOTA", &[11.0]),
        ("CPU_QUOTA", &[16_000.0, 52_000.0]),
        ("MEMORY_QUOTA", &[64_000.0, 432_000.0]),
        ("GPU_ALLOCATION", &[0.5, 4.25 + TUNE]),
        ("ALLOCATED_CPU_CORES", &[4.5, 18.5]),
        ("ALLOCATED_CPU_MEMORY_BYTES", &[9.0 * GIB, 140.0 * GIB]),
        ("GPU_ALLOCATION_NON_PREEMPTIBLE", &[0.5, 1.0]),
        ("CPU_ALLOCATION_NON_PREEMPTIBLE", &[4500.0, 1500.0]),
        ("MEMORY_ALLOCATION_NON_PREEMPTIBLE", &[9.0 * GIB / 1e6, 8.0 * GIB / 1e6]),
    ]),
    ("department", "groupBy=CLUSTER_ID", &[
        ("GPU_QUOTA", &[20.0]),
        ("CPU_QUOTA", &[108_000.0]),
        ("MEMORY_QUOTA", &[64_000.0]),
        ("GPU_ALLOCATION", &[4.25 + SERVE]),
        ("ALLOCATED_CPU_CORES", &[23.0]),
        ("ALLOCATED_CPU_MEMORY_BYTES", &[149.0 * GIB]),
        ("GPU_ALLOCATION_NON_PREEMPTIBLE", &[1.5]),
        ("CPU_ALLOCATION_NON_PREEMPTIBLE", &[6000.0]),
        ("MEMORY_ALLOCATION_NON_PREEMPTIBLE", &[17.0 * GIB / 1e6]),
    ]),
];

/// A cluster's metrics in groups.
#[rustfmt::skip]
pub const GROUPED: &[(&str, &[Figure])] = &[
    ("groupBy=Nodepool", &[("TOTAL_GPU", &[3.0, 15.0]), ("GPU_UTILIZATION", &[34.0, 255.0 / 7.0])]),
    // `language`, `shop` and `vision`.
    ("groupBy=Project", &[
        ("ALLOCATED_GPU", &[3.0, 0.5, 1.25 + TUNE]),
        ("GPU_QUOTA", &[8.0, 3.0]),
        ("GPU_UTILIZATION", &[60.0, 55.0, (0.0 + 45.0 + 73.5) / 3.0]),
    ]),
    ("groupBy=Department&nodepoolName=serve", &[("ALLOCATED_GPU", &[0.5, TUNE])]),
    ("groupBy=Category", &[("GPU_UTILIZATION", &[22.5, 55.0, (180.0 + 73.5) / 4.0])]),
];
