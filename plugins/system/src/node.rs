//! CPU and memory, for the whole node. A series for each core would outnumber those of the GPUs.

use gpulse_plugin::Readout;
use gpulse_plugin::prelude::*;

use crate::metric;

const MODES: [(&str, &str); 7] = [
    ("user", "cpu.time.user"),
    ("nice", "cpu.time.nice"),
    ("system", "cpu.time.system"),
    ("idle", "cpu.time.idle"),
    ("iowait", "cpu.time.iowait"),
    ("interrupt", "cpu.time.interrupt"),
    ("steal", "cpu.time.steal"),
];
const STATES: [(&str, &str); 4] =
    [("used", "memory.used"), ("free", "memory.free"), ("cached", "memory.cached"), ("buffers", "memory.buffers")];

pub struct Node {
    table: Table,
    readout: Readout,
    used: Number,
    total: Number,
    utilization: Gauge,
}

impl Node {
    pub fn open() -> Result<Self> {
        let table = Table::open("node")?;
        let mut out = Readout::new(&table);
        let count = metric("system.cpu.logical.count", "{cpu}", "Logical processors that are online");
        out.add(count.integer().level()?, "cpu.count")?;
        let busy = metric("system.cpu.utilization", "1", "The share of all processors' time that was busy");
        out.add(busy.gauge()?, "cpu.utilization")?;
        let time = metric("system.cpu.time", "s", "Time spent in the mode, over all processors");
        out.add_each(time.total_from_source()?, "cpu.mode", &MODES)?;

        let bytes = |name, description| metric(name, "By", description).integer().level();
        out.add(bytes("system.memory.limit", "Usable memory")?, "memory.total")?;
        out.add_each(bytes("system.memory.usage", "Memory in the state")?, "system.memory.state", &STATES)?;
        Ok(Self {
            used: table.number("memory.used")?,
            total: table.number("memory.total")?,
            utilization: metric("system.memory.utilization", "1", "The share of memory in use").gauge()?,
            readout: out,
            table,
        })
    }

    pub fn record(&self) {
        for node in self.table.rows() {
            self.readout.record(&node, &Attributes::new());
            let memory = node.get(self.used).zip(node.get(self.total).filter(|total| *total > 0.0));
            let labels = Attributes::new().with("system.memory.state", "used");
            self.utilization.set(&labels, memory.map(|(used, total)| used / total));
        }
    }
}
