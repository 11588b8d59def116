//! NVIDIA GPUs, through NVML.
