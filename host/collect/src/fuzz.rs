//! The targets of `tests/fuzz`. Each lies beside its parser, and panics if an input breaks a property of it.

use crate::{allocation, gpu, kubernetes, process, recording, slurm};

pub type Target = fn(&[u8]);

pub const TARGETS: &[(&str, Target)] = &[
    ("annotations", kubernetes::gpus::fuzz::annotations),
    ("cgroup", process::fuzz::cgroups),
    ("device-id", allocation::fuzz::device_ids),
    ("fdinfo", gpu::fuzz::clients),
    ("gpu-metrics", gpu::amd::fuzz::tables),
    ("gpu-metrics-list", gpu::amd::fuzz::attribute_lists),
    ("kernel-log", gpu::fuzz::kernel_records),
    ("recording", recording::fuzz::files),
    ("redaction", process::fuzz::command_lines),
    ("scenario", recording::scenario::fuzz::texts),
    ("slurm", slurm::fuzz::texts),
    ("syslog", gpu::fuzz::syslog_lines),
    ("sysfs", gpu::amd::fuzz::sysfs_files),
];
