//! What is remembered of one GPU, across swaps and restarts. Times are since the Unix epoch.

use std::collections::BTreeMap;
use std::time::Duration;

use gpulse_plugin::{Owner, RowId};
use serde::{Deserialize, Serialize};

use crate::cause::{Cause, Lapse, Status};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
/// How many events one Xid code gets in a minute, so that a storm leaves room for the events of other causes.
const XID_EVENTS: u32 = 5;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// The GPU's `hw.id`, and when it was last listed.
    pub id: String,
    pub listed: Duration,
    /// What is wrong now, and when each was last seen.
    pub causes: BTreeMap<Cause, Duration>,
    /// Whether it has been released or lost since it was last read.
    pub was_away: bool,
    /// The energy counter, which falls when the driver is loaded anew.
    pub energy: Option<f64>,
    /// The count of corrected errors at the start of the hour over which they are being counted.
    corrected: Option<(Duration, f64)>,
    /// The latest holders, each with its partition. A fault often ends its processes before it is seen.
    holders: (Duration, Vec<(Option<RowId>, Owner)>),
    /// When the minute began, and each code's Xids in it.
    xids: (Duration, BTreeMap<u32, u32>),
}

impl Record {
    pub fn status(&self) -> Status {
        self.causes.keys().map(|cause| cause.rule().status).max().unwrap_or(Status::Ok)
    }

    /// Takes what a reading says of `cause`. A missing reading changes nothing, and only time ends one that lapses.
    pub fn observe(&mut self, cause: Cause, is_present: Option<bool>, now: Duration) {
        match is_present {
            Some(true) => _ = self.causes.insert(cause, now),
            Some(false) if cause.rule().lapse == Lapse::Never => _ = self.causes.remove(&cause),
            _ => {}
        }
    }

    /// Ends the causes that have not been seen for long enough. The clock may have been set back.
    pub fn lapse(&mut self, hold: Duration, latch: Duration, now: Duration) {
        self.causes.retain(|cause, seen| match cause.rule().lapse {
            Lapse::Never => true,
            Lapse::Hold => now.abs_diff(*seen) <= hold,
            Lapse::Latch => now.abs_diff(*seen) <= latch,
        });
    }

    /// Ends what a reset cures. Wear is not among that.
    pub fn reset(&mut self) {
        self.causes.retain(|cause, _| !matches!(cause, Cause::Xid(_)) || cause.rule().status != Status::Failed);
    }

    /// How many errors have been corrected in this hour, given the running total.
    pub fn corrected_lately(&mut self, total: f64, now: Duration) -> f64 {
        self.corrected.take_if(|(start, before)| now.abs_diff(*start) > HOUR || total < *before);
        total - self.corrected.get_or_insert((now, total)).1
    }

    /// Takes the GPU's process list. When it becomes empty, the last holders are kept for a minute.
    pub fn hold(&mut self, holders: Vec<(Option<RowId>, Owner)>, now: Duration) {
        if !holders.is_empty() || now.abs_diff(self.holders.0) > MINUTE {
            self.holders = (now, holders);
        }
    }

    /// The owners of `partition`, or of the whole GPU.
    pub fn owner(&self, partition: Option<RowId>) -> Option<Owner> {
        let holders = self.holders.1.iter().filter(|(held, _)| partition.is_none() || *held == partition);
        Owner::joined(holders.map(|(_, owner)| owner))
    }

    /// Counts an Xid, and says whether it should have an event.
    pub fn admit_xid(&mut self, code: u32, now: Duration) -> bool {
        if now.abs_diff(self.xids.0) > MINUTE {
            self.xids = (now, BTreeMap::new());
        }
        let count = self.xids.1.entry(code).or_default();
        *count += 1;
        *count <= XID_EVENTS
    }
}
