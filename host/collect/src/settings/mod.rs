//! The collectors' settings.

mod kubernetes;

use std::path::PathBuf;

use anyhow::Result;
use gpulse_config::Shape::{List, One, Path, Switch};
use gpulse_config::{Identity, Key, Layers, is_off, parse_count, parse_switch};

pub use self::kubernetes::{AllowList, Kubernetes, ProjectsFrom};
use crate::Roots;
use crate::gpu::backend::DriverSettings;

/// The most that `expected-gpus` can be. Each GPU that is missing gets a row.
const MOST_GPUS: usize = 1024;

#[derive(Clone)]
pub struct Settings {
    pub sys_root: PathBuf,
    pub proc_root: PathBuf,
    pub expected_gpus: Option<usize>,
    /// While this file exists, the agent holds no driver open.
    pub release_file: PathBuf,
    /// Where Xids and resets are read from, if anywhere.
    pub kernel_log: Option<PathBuf>,
    pub nvidia_sample_buffer: bool,
    /// Patterns of the adapters that are not read.
    pub infiniband_exclude: Vec<String>,
    /// The folders of `LD_LIBRARY_PATH`, where a vendor's library can appear.
    pub library_path: Vec<PathBuf>,
    pub kubernetes: Kubernetes,
    /// Where Slurm's prolog lists the jobs of each GPU, if anywhere.
    pub slurm_job_dir: Option<PathBuf>,
}

impl Settings {
    #[rustfmt::skip]
    pub fn keys() -> Vec<Key> {
        let [sources, owners] = ["Sources", "Owners"].map(Key::under);
        let own = vec![
            sources("sys-root", Path("DIR"), "Where the host's sysfs is mounted").or("/sys"),
            sources("proc-root", Path("DIR"), "Where the host's procfs is mounted").or("/proc"),
            sources("expected-gpus", One("COUNT"), "How many GPUs the node should have, so that a missing one is reported"),
            sources("release-file", Path("FILE"), "While this file exists, hold no driver open").or("/run/gpulse/release"),
            sources("kernel-log", Path("FILE|off"), "Where to read Xids and GPU resets").or("/dev/kmsg"),
            sources("nvidia-sample-buffer", Switch, "Take utilization as the mean of NVML's own samples since the last reading (not yet checked on a card)"),
            sources("infiniband-exclude", List, "InfiniBand adapters not to read; * stands for any text"),
            owners("slurm-job-dir", Path("DIR"), "Where Slurm's prolog lists the jobs of each GPU").standard("DCGM_HPC_JOB_MAPPING_DIR"),
        ];
        [own, Kubernetes::keys()].concat()
    }

    pub(crate) fn roots(&self) -> Roots {
        Roots { sys: self.sys_root.clone(), proc: self.proc_root.clone() }
    }

    pub(crate) fn for_drivers(&self) -> DriverSettings {
        DriverSettings { roots: self.roots(), uses_sample_buffer: self.nvidia_sample_buffer }
    }

    pub fn load(layers: &Layers, identity: &Identity) -> Result<Self> {
        Ok(Self {
            sys_root: layers.required("sys-root")?.text.into(),
            proc_root: layers.required("proc-root")?.text.into(),
            expected_gpus: layers.optional("expected-gpus", |text| parse_count(text, MOST_GPUS))?,
            release_file: layers.required("release-file")?.text.into(),
            kernel_log: Some(layers.required("kernel-log")?.text).filter(|text| !is_off(text)).map(Into::into),
            nvidia_sample_buffer: layers.optional("nvidia-sample-buffer", parse_switch)?.unwrap_or(false),
            infiniband_exclude: layers.entry("infiniband-exclude").map(|entry| entry.names()).unwrap_or_default(),
            library_path: layers
                .environment
                .get("LD_LIBRARY_PATH")
                .into_iter()
                .flat_map(std::env::split_paths)
                .collect(),
            kubernetes: Kubernetes::load(layers, &identity.resource)?,
            slurm_job_dir: layers.path("slurm-job-dir"),
        })
    }
}

#[cfg(test)]
impl Settings {
    pub fn defaults() -> Self {
        let layers = Layers::of_defaults(&Self::keys());
        Self::load(&layers, &Identity::load(&layers).unwrap()).unwrap()
    }
}
