//! NVIDIA cards, through the fake NVML.
