//! What the scheduler is handed: a tick, with the tables and events that were read for it.

use std::collections::VecDeque;
use std::time::Duration;

use gpulse_model::{Row, Tables, Timestamp};

/// How many events are kept for a plugin that is behind.
const MOST_EVENTS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub time: Timestamp,
    /// The time since the first tick, by a clock that never jumps.
    pub uptime: Duration,
    /// The places on the grid of the tick before and of this one. The first is 1.
    pub places: (u64, u64),
    pub is_full: bool,
}

/// The latest events, numbered so that each plugin can go on from where it was.
#[derive(Default)]
pub struct EventLog {
    events: VecDeque<Row>,
    count: u64,
    /// Whether there were events on the latest tick, and on the one before.
    has_new: bool,
    had_new: bool,
}

impl EventLog {
    pub fn extend(&mut self, events: Vec<Row>) {
        self.had_new = std::mem::replace(&mut self.has_new, !events.is_empty());
        self.count += events.len() as u64;
        self.events.extend(events);
        self.events.drain(..self.events.len().saturating_sub(MOST_EVENTS));
    }

    /// How many events there have been.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether the tick before this one had an event.
    pub fn follows_event(&self) -> bool {
        self.had_new
    }

    /// The events after the first `seen`.
    pub fn after(&self, seen: u64) -> Vec<Row> {
        self.events.range(self.position(seen)..).cloned().collect()
    }

    /// Drops the first `seen`, which no plugin will ask for again.
    pub fn forget(&mut self, seen: u64) {
        self.events.drain(..self.position(seen));
    }

    /// How many of the first `seen` are still kept.
    fn position(&self, seen: u64) -> usize {
        (self.events.len() as u64).saturating_sub(self.count - seen) as usize
    }
}

/// All that plugins can read on one tick.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub tick: Tick,
    pub tables: &'a Tables,
    pub events: &'a EventLog,
}

#[cfg(test)]
mod tests {
    use super::*;
    use gpulse_model::{RowId, TableKind};

    #[test]
    fn only_the_events_that_a_plugin_has_yet_to_see_are_kept() {
        let mut log = EventLog::default();
        log.extend((1..=5).map(|id| Row::new(TableKind::EVENT, RowId(id))).collect());
        log.forget(3);
        log.forget(3);
        let after = |seen| log.after(seen).iter().map(|row| row.id.0).collect::<Vec<_>>();
        assert_eq!([0, 4, 5].map(after), [vec![4, 5], vec![5], vec![]]);
    }
}
