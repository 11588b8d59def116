//! The node's own filesystems.

use gpulse_plugin::prelude::*;

use crate::metric;

/// The table leaves out mounts below the runtimes' usual folders. These mark a kubelet's, wherever its folder is.
const POD_MOUNTS: [&str; 3] = ["/volumes/kubernetes.io~", "/volume-subpaths/", "/plugins/kubernetes.io/"];

pub struct Filesystems {
    table: Table,
    mountpoint: Text,
    device: Text,
    kind: Text,
    used: Number,
    free: Number,
    usage: Gauge,
    utilization: Gauge,
}

impl Filesystems {
    pub fn open() -> Result<Self> {
        let table = Table::open("filesystem")?;
        let utilization = "Space in use, as a share of what ordinary users can fill";
        Ok(Self {
            mountpoint: table.text("mountpoint")?,
            device: table.text("device")?,
            kind: table.text("type")?,
            used: table.number("used")?,
            free: table.number("free")?,
            usage: metric("system.filesystem.usage", "By", "Space that is used, and free").integer().level()?,
            utilization: metric("system.filesystem.utilization", "1", utilization).gauge()?,
            table,
        })
    }

    pub fn record(&self) {
        let is_own = |path: &&str| !POD_MOUNTS.iter().any(|mark| path.contains(mark));
        for filesystem in self.table.rows() {
            let Some(mountpoint) = filesystem.get(self.mountpoint).filter(is_own) else { continue };
            let Some((used, free)) = filesystem.get(self.used).zip(filesystem.get(self.free)) else { continue };
            let labels = Attributes::of(&filesystem)
                .with("system.device", filesystem.get(self.device))
                .with("system.filesystem.mountpoint", mountpoint)
                .with("system.filesystem.type", filesystem.get(self.kind));
            self.usage.set(&labels.and("system.filesystem.state", "used"), used);
            self.usage.set(&labels.and("system.filesystem.state", "free"), free);
            self.utilization.set(&labels, (used + free > 0.0).then(|| used / (used + free)));
        }
    }
}
