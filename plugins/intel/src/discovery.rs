//! Which Intel cards the node has. Nothing that is read here wakes one.

use std::collections::BTreeMap;

use gpulse_plugin::source::{File, Result, links, read};
use serde::{Deserialize, Serialize};

use crate::fields::field;

/// A processor's graphics always have this address.
const INTEGRATED: &str = "0000:00:02.0";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Driver {
    I915,
    Xe,
}

/// Where a card is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub address: String,
    /// Such as `card1`.
    pub node: String,
    pub driver: Driver,
    pub device_id: u16,
    /// The addresses of the PCI bridges above it, from the root down.
    pub bridges: Vec<String>,
}

#[derive(Default)]
pub struct Scan {
    pub slots: Vec<Slot>,
    /// The PCI address behind each file of `/dev/dri`, whoever's card it is. It is empty for a device on another bus.
    pub nodes: BTreeMap<String, String>,
    pub kernel: Option<String>,
}

impl Slot {
    pub fn of(uevent: &File) -> Option<Self> {
        let text = uevent.text().ok()?;
        let driver = match field(text, "DRIVER", '=')? {
            "i915" => Driver::I915,
            "xe" => Driver::Xe,
            _ => return None,
        };
        let address = field(text, "PCI_SLOT_NAME", '=').filter(|address| is_address(address))?.into();
        let device_id = u16::from_str_radix(field(text, "PCI_ID", '=')?.split_once(':')?.1, 16).ok()?;
        Some(Self { address, node: uevent.name(2).into(), driver, device_id, bridges: Vec::new() })
    }

    /// The pattern of a file in the card's folder.
    pub fn path(&self, file: &str) -> String {
        format!("sys:class/drm/{}/{file}", self.node)
    }

    pub fn is_integrated(&self) -> bool {
        self.address == INTEGRATED
    }
}

fn is_address(text: &str) -> bool {
    text.matches(':').count() == 2 && text.chars().all(|c| c.is_ascii_hexdigit() || matches!(c, ':' | '.'))
}

pub fn scan() -> Result<Scan> {
    // Not `card*`, which would also be each connector, such as `card1-DP-1`.
    let uevents = read(["?", "??", "???"].map(|number| format!("sys:class/drm/card{number}/device/uevent")))?;
    let mut scan = Scan::default();
    for mut slot in uevents.iter().filter_map(Slot::of) {
        let is_virtual_function = !links(&slot.path("device/physfn"), "*")?.is_empty();
        if !is_virtual_function {
            let link = links(&format!("sys:class/drm/{}", slot.node), "*")?;
            let path = link.first().and_then(|link| link.text().ok()).unwrap_or_default().split('/');
            slot.bridges = path.filter(|name| is_address(name) && *name != slot.address).map(Into::into).collect();
            scan.slots.push(slot);
        }
    }
    if scan.slots.is_empty() {
        return Ok(scan);
    }
    for file in uevents.iter().chain(&read(["sys:class/drm/renderD*/device/uevent"])?) {
        let address = file.text().ok().and_then(|text| field(text, "PCI_SLOT_NAME", '=')).unwrap_or_default();
        scan.nodes.insert(file.name(2).into(), address.into());
    }
    scan.kernel = read(["proc:sys/kernel/osrelease"])?.first().and_then(|file| file.text().ok()).map(Into::into);
    Ok(scan)
}

pub fn is_on_bus(address: &str) -> Result<bool> {
    Ok(!read([format!("sys:bus/pci/devices/{address}/uevent")])?.is_empty())
}
