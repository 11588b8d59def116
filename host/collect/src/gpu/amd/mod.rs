//! AMD GPUs, through ROCm SMI where it loads and through sysfs otherwise.
//!
//! Cards are always found in sysfs, so both paths name them alike. The library then serves the readings that it has a
//! sound call for, and sysfs the rest.

mod attributes;
mod card;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod identity;
mod kfd;
mod metrics;
mod package;
mod partitions;
mod processes;
mod product;
#[cfg(test)]
mod properties;
mod ras;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "rocm/unsupported.rs")]
mod rocm;
mod sample;
mod sensors;
mod throttle;
mod topology;
mod traffic;

use std::sync::Arc;

use self::card::Card;
use self::package::Package;
use self::rocm::Library;
use self::sample::Sources;
use crate::Roots;
use crate::gpu::backend::{Device, Driver, DriverSettings, Opener, Unavailable, Vendor};
use crate::gpu::drm::descriptors::Descriptors;
use crate::gpu::drm::slot::Slot;

pub static VENDOR: Vendor = Vendor {
    name: "amd",
    title: "AMD",
    pci_id: 0x1002,
    kernel_module: "amdgpu",
    open,
    driver_files: |roots, _| vec![roots.sys.join("class/drm")],
    is_withheld: |_, _| false,
};

/// Call it before any other thread can be in a vendor's library: it forks, and it sets an environment variable.
fn open(DriverSettings { roots, .. }: &DriverSettings) -> Result<Box<dyn Driver>, Unavailable> {
    let slots = Slot::all(&roots.sys, &VENDOR);
    if slots.is_empty() {
        return Err(no_cards(roots));
    }
    let library = if roots.sys.canonicalize().is_ok_and(|root| root.as_os_str() != "/sys") {
        Err("it reads only /sys".to_owned())
    } else if slots.iter().any(|slot| slot.check().is_err()) {
        Err("starting it could wake a suspended card, or hang on a failed one".to_owned())
    } else {
        Library::load()
    };
    Ok(Box::new(Amdgpu { roots: roots.clone(), slots, library }))
}

fn no_cards(roots: &Roots) -> Unavailable {
    let fix = if roots.sys.join("module/amdgpu").exists() {
        "amdgpu is loaded but drives no card: look for its errors with `dmesg | grep amdgpu`"
    } else {
        "load the driver with `modprobe amdgpu`; in a container, mount the node's /sys and name it with `--sys-root`"
    };
    let cause = format!("no card in {} is driven by amdgpu", roots.sys.join("class/drm").display());
    Unavailable { cause, fix: fix.into(), installed: false }
}

struct Amdgpu {
    roots: Roots,
    slots: Vec<Slot>,
    /// ROCm SMI, or why it is not used.
    library: Result<Library, String>,
}

impl Driver for Amdgpu {
    fn description(&self) -> String {
        match &self.library {
            Ok(library) => library.description(),
            Err(reason) => format!("amdgpu sysfs (ROCm SMI is not used: {reason})"),
        }
    }

    fn devices(&mut self) -> anyhow::Result<Vec<Opener>> {
        let descriptors = Arc::new(Descriptors::new(&self.roots.proc, "/dev/kfd"));
        let uuids = identity::uuids(&self.slots);
        let openers = self.slots.iter().cloned().zip(uuids).enumerate().map(|(index, (slot, uuid))| {
            let library = self.library.as_ref().ok().and_then(|library| library.card(&slot.address));
            let descriptors = descriptors.clone();
            let package = Package::new(&slot, &self.slots);
            Box::new(move || {
                let sources = Sources::new(slot, library, package);
                let identity = identity::row(&sources.slot, index, &uuid, sources.kind, descriptors.root());
                Ok(Box::new(Card::new(identity, sources, descriptors)) as Box<dyn Device>)
            }) as Opener
        });
        Ok(openers.collect())
    }
}

/// For the N of each `/dev/dri/renderDN`, its card's PCI address and which of that card's partitions it is.
pub fn render_nodes(sys: &std::path::Path) -> std::collections::HashMap<u64, (String, usize)> {
    let of_card = |slot: Slot| {
        let nodes = topology::nodes(&slot).into_iter();
        nodes.filter_map(move |node| Some((node.render_minor?, (slot.address.clone(), node.partition))))
    };
    Slot::all(sys, &VENDOR).into_iter().flat_map(of_card).collect()
}
