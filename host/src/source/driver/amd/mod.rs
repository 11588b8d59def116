//! AMD GPUs, through ROCm SMI where it loads and through sysfs otherwise.
