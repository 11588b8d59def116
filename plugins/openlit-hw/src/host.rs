//! The node's processors, memory, disks, filesystems and network interfaces.

use gpulse_plugin::prelude::*;

use crate::readings::{Readings, gauge, level, total};

pub struct Host {
    node: Readings,
    memory: [Number; 2],
    memory_utilization: Gauge,
    cpus: Readings,
    cpu_number: Number,
    disks: Readings,
    disk_name: Text,
    interfaces: Readings,
    interface_name: Text,
    filesystems: Filesystems,
}

impl Host {
    pub fn open(settings: &Settings) -> Result<Self> {
        let (node, cpus) = (Table::open("node")?, Table::open("cpu")?);
        let (disks, interfaces) = (Table::open("disk")?, Table::open("network")?);
        let busy = gauge("system.cpu.utilization", "1", "The share of time in which the processor was busy")?;
        let states = [
            ("used", "memory.used"),
            ("free", "memory.free"),
            ("cached", "memory.cached"),
            ("buffers", "memory.buffers"),
        ];
        let (disk_key, network_key) = ("disk.io.direction", "network.io.direction");
        let disk_io = total("system.disk.io", "By", "Data read and written")?;
        let operations = total("system.disk.operations", "{operation}", "Completed reads and writes")?;
        let network_io = total("system.network.io", "By", "Data received and sent")?;
        let errors = total("system.network.errors", "{error}", "Errors in receiving and sending")?;
        Ok(Self {
            node: Readings::of(&node)
                .one(busy, "cpu.utilization")?
                .one(level("system.cpu.logical.count", "{cpu}", "Logical processors")?, "cpu.count")?
                .by(level("system.memory.usage", "By", "Memory, by state")?, "system.memory.state", &states)?,
            memory: [node.number("memory.used")?, node.number("memory.total")?],
            memory_utilization: share("system.memory.utilization", "The share of memory in use")?,
            cpus: Readings::of(&cpus).one(busy, "utilization")?,
            cpu_number: cpus.number("number")?,
            disks: Readings::of(&disks)
                .by(disk_io, disk_key, &[("read", "read.bytes"), ("write", "written.bytes")])?
                .by(operations, disk_key, &[("read", "reads"), ("write", "writes")])?,
            disk_name: disks.text("name")?,
            interfaces: Readings::of(&interfaces)
                .by(network_io, network_key, &[("receive", "received.bytes"), ("transmit", "transmitted.bytes")])?
                .by(errors, network_key, &[("receive", "received.errors"), ("transmit", "transmitted.errors")])?,
            interface_name: interfaces.text("name")?,
            filesystems: Filesystems::open(settings)?,
        })
    }

    pub fn record(&self) {
        for node in self.node.table.rows() {
            self.node.record(&node, &Attributes::new());
            let [used, total] = self.memory.map(|column| node.get(column));
            self.memory_utilization.set(&Attributes::new(), ratio(used, total));
        }
        for cpu in self.cpus.table.rows() {
            let number = cpu.get(self.cpu_number).map(|number| number as i64);
            self.cpus.record(&cpu, &Attributes::of(&cpu).with("cpu.logical_number", number));
        }
        for disk in self.disks.table.rows() {
            self.disks.record(&disk, &Attributes::of(&disk).with("system.device", disk.get(self.disk_name)));
        }
        for interface in self.interfaces.table.rows().filter(|it| it.get(self.interface_name) != Some("lo")) {
            let labels = Attributes::of(&interface).with("network.interface.name", interface.get(self.interface_name));
            self.interfaces.record(&interface, &labels);
        }
        self.filesystems.record();
    }
}

struct Filesystems {
    usage: Readings,
    device: Text,
    mountpoint: Text,
    kind: Text,
    space: [Number; 2],
    utilization: Gauge,
    excluded: Vec<String>,
}

impl Filesystems {
    fn open(settings: &Settings) -> Result<Self> {
        let table = Table::open("filesystem")?;
        let usage = level("system.filesystem.usage", "By", "Space, by state")?;
        Ok(Self {
            usage: Readings::of(&table).by(usage, "system.filesystem.state", &[("used", "used"), ("free", "free")])?,
            device: table.text("device")?,
            mountpoint: table.text("mountpoint")?,
            kind: table.text("type")?,
            space: [table.number("used")?, table.number("free")?],
            utilization: share("system.filesystem.utilization", "The share of usable space in use")?,
            excluded: settings.get("fs_types_exclude")?,
        })
    }

    fn record(&self) {
        for filesystem in self.usage.table.rows() {
            let kind = filesystem.get(self.kind);
            if kind.is_some_and(|kind| self.excluded.iter().any(|excluded| excluded.eq_ignore_ascii_case(kind))) {
                continue;
            }
            let labels = Attributes::of(&filesystem)
                .with("system.device", filesystem.get(self.device))
                .with("system.filesystem.mountpoint", filesystem.get(self.mountpoint))
                .with("system.filesystem.type", kind);
            self.usage.record(&filesystem, &labels);
            let [used, free] = self.space.map(|column| filesystem.get(column));
            self.utilization.set(&labels, ratio(used, used.zip(free).map(|(used, free)| used + free)));
        }
    }
}

fn share(name: &str, description: &str) -> Result<Gauge> {
    Metric::new(name).unit("1").description(description).gauge()
}

fn ratio(part: Option<f64>, whole: Option<f64>) -> Option<f64> {
    Some(part? / whole.filter(|whole| *whole > 0.0)?)
}
