//! `hw.errors`: the driver's error totals, and a count of Xids.

use std::collections::BTreeMap;

use gpulse_plugin::prelude::*;
use serde::{Deserialize, Serialize};

use crate::devices::Device;

pub struct Errors {
    /// Each column with its `error.type` on NVIDIA and on AMD.
    totals: [(Number, &'static str, &'static str); 3],
    events: Table,
    kind: Text,
    gpu: Link,
    errors: Total,
    pub xids: Xids,
}

/// How many Xids each GPU has had since the agent started. The instrument follows totals, so this one is kept here.
#[derive(Default, Serialize, Deserialize)]
pub struct Xids(BTreeMap<RowId, u64>);

impl Errors {
    pub fn open(gpus: &Table) -> Result<Self> {
        let events = Table::open("event")?;
        let errors = Metric::new("hw.errors").unit("{error}").description("Errors, by type");
        Ok(Self {
            totals: [
                (gpus.number("ecc.corrected")?, "corrected", "ras_corrected"),
                (gpus.number("ecc.uncorrected")?, "uncorrected", "ras_uncorrected"),
                (gpus.number("pcie.replays")?, "pcie_replay", "pcie_replay"),
            ],
            kind: events.text("kind")?,
            gpu: events.link("gpu")?,
            events,
            errors: errors.integer().total_from_source()?,
            xids: Xids::default(),
        })
    }

    pub fn record(&mut self, tick: &Tick, devices: &[Device]) {
        let before = std::mem::take(&mut self.xids.0);
        for Device { gpu, labels, is_amd, .. } in devices.iter().filter(|device| device.instance.is_none()) {
            let of_type = |kind| labels.and("hw.type", "gpu").with("error.type", kind);
            for (column, on_nvidia, on_amd) in self.totals {
                self.errors.follow(&of_type(if *is_amd { on_amd } else { on_nvidia }), gpu.get(column));
            }
            if !is_amd {
                let is_xid = |event: &Row| event.get(self.kind) == Some("xid") && event.get(self.gpu) == Some(gpu.id());
                let earlier = before.get(&gpu.id()).copied().filter(|_| !tick.elapsed().is_zero());
                if earlier.is_none() {
                    // The series begins at zero, so that `increase()` sees an Xid that comes with the first tick.
                    self.errors.follow(&of_type("xid"), 0.0);
                }
                let count = earlier.unwrap_or(0) + self.events.rows().filter(is_xid).count() as u64;
                self.xids.0.insert(gpu.id(), count);
                self.errors.follow(&of_type("xid"), count as f64);
            }
        }
    }
}
