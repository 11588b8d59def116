//! Rows of the `event` table.

use super::driver::{State, Xid};
use crate::table::catalogue::event;
use crate::table::{Absence, Row, RowId, TableKind, Timestamp};

/// Something that happened to a GPU.
#[derive(Debug, PartialEq)]
pub struct Event {
    kind: &'static str,
    gpu: Option<RowId>,
    partition: Option<RowId>,
    code: Option<u64>,
    message: String,
}

impl Event {
    pub fn state(gpu: RowId, state: State) -> Self {
        Self { kind: "state", gpu: Some(gpu), partition: None, code: None, message: state.name().into() }
    }

    pub fn xid(gpu: Option<RowId>, Xid { code, partition }: Xid) -> Self {
        Self { kind: "xid", gpu, partition, code: Some(code), message: format!("Xid {code}") }
    }

    /// The event's row, as the one at `place` among those of the sample at `time`.
    pub fn into_row(self, time: Timestamp, place: usize) -> Row {
        let mut row = Row::new(TableKind::Event, RowId::new(TableKind::Event, &format!("{}/{place}", time.0)));
        row.set(event::TIME, time.as_secs_f64()).set(event::KIND, self.kind).set(event::MESSAGE, self.message);
        row.set(event::GPU, self.gpu.ok_or_else(|| Absence::because("no listed GPU has its PCI address")));
        row.set(event::PARTITION, self.partition.ok_or_else(|| Absence::because("it names no partition")));
        row.set(event::CODE, self.code.map(|code| code as f64).ok_or_else(|| Absence::because("it has no code")));
        row
    }
}
