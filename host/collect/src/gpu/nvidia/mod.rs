//! NVIDIA GPUs, through NVML.
//!
//! `queries` says which call fills which column. The calls that nvml-wrapper lacks or gets wrong are in `calls`.

#![allow(unsafe_code, reason = "NVML is a C library, and nvml-wrapper does not cover all of it")]

/// Calls a function of the library by its C name. A driver that lacks the symbol gives an error, not a panic.
macro_rules! call {
    ($nvml:expr, $function:ident($($argument:expr),*)) => {
        nvml_wrapper::error::nvml_sym($nvml.lib().$function.as_ref())
            .and_then(|function| nvml_wrapper::error::nvml_try(function($($argument),*)))
    };
}

mod calls;
mod card;
mod errors;
mod fabric;
mod identity;
mod library;
mod links;
mod mig;
mod pcie;
mod process_list;
mod process_usage;
mod processes;
mod profile;
mod queries;
mod query;
mod reasons;
mod sample_buffer;
mod units;
mod xids;

use std::path::PathBuf;

pub(super) use self::queries::recovery_action;
use crate::Roots;
use crate::gpu::backend::Vendor;

pub static VENDOR: Vendor = Vendor {
    name: "nvidia",
    title: "NVIDIA",
    pci_id: 0x10de,
    kernel_module: "nvidia",
    open: library::open,
    driver_files,
    is_withheld,
};

/// The driver's list of GPUs, below `/proc`.
const GPUS: &str = "driver/nvidia/gpus";

fn driver_files(roots: &Roots, library_path: &[PathBuf]) -> Vec<PathBuf> {
    let usual = [format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into(), "/usr/lib64".into()];
    let libraries = library_path.iter().chain(&usual).map(|folder| folder.join("libnvidia-ml.so.1"));
    libraries.chain(["/etc/ld.so.cache".into(), roots.proc.join(GPUS)]).collect()
}

/// The NVIDIA container runtime leaves only the container's own GPUs in the driver's list.
fn is_withheld(roots: &Roots, address: &str) -> bool {
    let listed = roots.proc.join(GPUS);
    listed.is_dir() && !listed.join(address).exists()
}
