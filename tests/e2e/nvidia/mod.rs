//! NVIDIA cards, through the fake NVML.

pub mod fake;
