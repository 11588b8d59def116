//! How much of each allocation has been billed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{RowId, Tenant};

/// An ended allocation is remembered for so many seconds after the host last listed it.
const ENDED_FOR: f64 = 300.0;
/// The most allocations that are remembered although the host does not list them.
const MOST_UNLISTED: usize = 256;
/// By how many seconds two estimates of the same moment can differ.
const SLACK: f64 = 5.0;

/// A scheduler's times for an allocation, in seconds, as the `allocation` table describes them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Times {
    pub start: f64,
    pub age: f64,
    pub held: f64,
    pub suspended: f64,
    pub is_suspended: bool,
    pub is_unconfirmed: bool,
    pub has_ended: bool,
}

/// Seconds that have not been billed before. Moments are on the clock of [`Billed::now`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gain {
    pub held: f64,
    pub suspended: f64,
    /// When the `held` seconds ended. That is earlier than now if the scheduler's word came late.
    pub until: f64,
    /// Before this, the host did not list the allocation although it was asked.
    pub listed_from: f64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Seconds {
    held: f64,
    suspended: f64,
}

#[derive(Serialize, Deserialize)]
struct Account {
    id: RowId,
    start: f64,
    billed: Seconds,
    /// What was billed at the last push or, if the agent does not push, the last full tick.
    exported: Seconds,
    listed_at: f64,
    /// Where the billed time ends.
    until: f64,
    has_ended: bool,
}

/// What has been billed for each allocation. Keep it in the plugin's state: then no second is billed twice or lost,
/// across swaps and restarts of the agent. Without it, billing begins at the plugin's first tick.
#[derive(Default, Serialize, Deserialize)]
pub struct Billed {
    now: f64,
    /// The wall clock at the last tick, which measures the time for which no agent ran.
    wall: Option<f64>,
    read_at: f64,
    /// The latest end of an allocation that has been forgotten.
    forgotten_until: Option<f64>,
    accounts: Vec<Account>,
    /// By holder of a device: the seconds that were counted by ticks, and when last.
    counted: BTreeMap<RowId, (f64, f64)>,
}

impl Billed {
    /// Seconds since the first tick, by a clock that is never set.
    pub fn now(&self) -> f64 {
        self.now
    }

    /// The earliest moment that a later [`Gain`] of listed time can reach back to.
    pub fn pending_from(&self) -> f64 {
        let open = self.accounts.iter().filter(|account| !account.has_ended && account.listed_at == self.read_at);
        open.map(|account| account.until).fold(self.read_at, f64::min) - SLACK
    }

    pub(crate) fn advance(&mut self, wall: f64, elapsed: f64) {
        let before = self.wall.replace(wall);
        self.now += elapsed;
        // A new agent's counters start at zero, so it bills again what the one before did not export.
        if let Some(before) = before.filter(|_| elapsed == 0.0) {
            self.now += (wall - before).max(0.0);
            for account in &mut self.accounts {
                account.billed = account.exported;
            }
        }
    }

    /// Notes seconds that the plugin has counted by ticks for a tenant of a GPU or a partition. If the scheduler gives
    /// times for them later, they are not billed again.
    pub fn count(&mut self, device: RowId, tenant: &Tenant, seconds: f64) {
        self.count_by_key(tenant.key_on(device), seconds);
    }

    fn count_by_key(&mut self, key: RowId, seconds: f64) {
        let (sum, at) = self.counted.entry(key).or_default();
        *sum += seconds;
        *at = self.now;
    }

    /// Opens the account of an allocation, in which what came before the first tick counts as billed.
    fn open(&mut self, id: RowId, times: &Times) -> usize {
        let began = self.now - times.age;
        let until = began + times.held + times.suspended;
        let billed = if times.has_ended && self.forgotten_until.is_some_and(|forgotten| until <= forgotten + SLACK) {
            Seconds { held: times.held, suspended: times.suspended }
        } else if began < 0.0 {
            Seconds { held: (-began - times.suspended).max(0.0), suspended: times.suspended }
        } else {
            Seconds::default()
        };
        let start = times.start;
        self.accounts.push(Account {
            id,
            start,
            billed,
            exported: billed,
            listed_at: f64::MIN,
            until,
            has_ended: false,
        });
        self.accounts.len() - 1
    }

    /// Bills the allocation `id`, whose holder is `key` to [`Self::count`].
    pub(crate) fn bill(&mut self, id: RowId, key: RowId, times: &Times) -> Gain {
        let known = self.accounts.iter().position(|account| account.id == id && account.start == times.start);
        let at = known.unwrap_or_else(|| self.open(id, times));
        let account = &mut self.accounts[at];
        let was_listed = account.listed_at >= self.read_at;
        let began = self.now - times.age;
        if !account.has_ended
            && let Some((seconds, counted_at)) = self.counted.remove(&key)
        {
            account.billed.held += seconds.min(counted_at - began).max(0.0);
        }

        let before = account.billed;
        account.billed.held = before.held.max(times.held);
        account.billed.suspended = before.suspended.max(times.suspended);
        account.listed_at = self.now;
        account.until = began + times.held + times.suspended;
        account.has_ended = times.has_ended;
        let suspended = account.billed.suspended - before.suspended;
        Gain {
            held: account.billed.held - before.held,
            suspended,
            until: account.until - if times.is_suspended { suspended } else { 0.0 },
            listed_from: if was_listed { f64::MIN } else { self.read_at - SLACK },
        }
    }

    /// Ends a reading of the tables.
    pub(crate) fn close(&mut self, is_exported: bool) {
        let now = self.now;
        self.read_at = now;
        self.counted.retain(|_, (_, at)| now - *at <= ENDED_FOR);
        self.accounts.sort_by(|a, b| a.listed_at.total_cmp(&b.listed_at));
        let unlisted = self.accounts.iter().filter(|account| account.listed_at < now).count();
        let mut excess = unlisted.saturating_sub(MOST_UNLISTED);
        self.accounts.retain_mut(|account| {
            if is_exported {
                account.exported = account.billed;
            }
            if excess == 0 && !(account.has_ended && now - account.listed_at > ENDED_FOR) {
                return true;
            }
            excess = excess.saturating_sub(1);
            if account.has_ended {
                self.forgotten_until = Some(self.forgotten_until.map_or(account.until, |it| it.max(account.until)));
            }
            false
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A plugin whose clock shows 1000 at its first tick.
    fn started() -> Billed {
        let mut billed = Billed::default();
        billed.advance(1000.0, 0.0);
        billed.close(true);
        billed
    }

    fn running(start: f64, age: f64) -> Times {
        Times { start, age, held: age, ..Times::default() }
    }

    fn ended(start: f64, age: f64, held: f64) -> Times {
        Times { held, has_ended: true, ..running(start, age) }
    }

    /// Reads the tables `elapsed` after the tick before, and gives each row's gain.
    fn read(billed: &mut Billed, elapsed: f64, is_full: bool, rows: &[Times]) -> Vec<f64> {
        billed.advance(billed.wall.unwrap() + elapsed, elapsed);
        let gains = rows.iter().map(|times| billed.bill(7, 70, times).held).collect();
        billed.close(is_full);
        gains
    }

    #[test]
    fn a_job_between_two_readings_is_billed_once_and_its_next_run_anew() {
        let mut billed = started();
        assert_eq!(read(&mut billed, 10.0, false, &[ended(1002.0, 8.0, 5.0)]), [5.0]);
        assert_eq!(read(&mut billed, 10.0, false, &[ended(1002.0, 18.0, 5.0), running(1017.0, 3.0)]), [0.0, 3.0]);
    }

    #[test]
    fn what_came_before_the_first_tick_is_not_billed() {
        let mut billed = started();
        assert_eq!(read(&mut billed, 10.0, false, &[ended(900.0, 110.0, 50.0), running(970.0, 40.0)]), [0.0, 10.0]);
    }

    #[test]
    fn a_new_agent_bills_what_was_not_exported_and_the_time_without_one() {
        let mut billed = started();
        read(&mut billed, 60.0, true, &[running(1000.0, 60.0)]);
        read(&mut billed, 20.0, false, &[running(1000.0, 80.0)]);
        billed.advance(1200.0, 0.0);
        assert_eq!(billed.bill(7, 70, &running(1000.0, 200.0)).held, 140.0);
        let gain = billed.bill(8, 80, &ended(1100.0, 100.0, 30.0));
        assert_eq!((gain.held, gain.until), (30.0, 130.0));
    }

    #[test]
    fn a_new_agent_does_not_bill_what_has_been_forgotten() {
        let mut billed = started();
        read(&mut billed, 10.0, true, &[ended(1002.0, 8.0, 5.0)]);
        read(&mut billed, 990.0, true, &[]);
        assert!(billed.accounts.is_empty());
        billed.advance(2100.0, 0.0);
        assert_eq!(billed.bill(7, 70, &ended(1002.0, 1098.0, 5.0)).held, 0.0);
    }

    #[test]
    fn an_allocation_that_comes_back_gains_the_gap_as_unlisted_time() {
        let mut billed = started();
        read(&mut billed, 10.0, false, &[running(1000.0, 10.0)]);
        read(&mut billed, 4000.0, false, &[]);
        billed.advance(5020.0, 10.0);
        let gain = billed.bill(7, 70, &running(1000.0, 4020.0));
        assert_eq!((gain.held, gain.listed_from), (4010.0, 4010.0 - SLACK));
    }

    #[test]
    fn times_that_come_late_add_only_what_the_ticks_did_not_count() {
        let mut billed = started();
        read(&mut billed, 20.0, false, &[]);
        billed.count_by_key(70, 12.0);
        assert_eq!(read(&mut billed, 10.0, false, &[running(1004.0, 26.0)]), [14.0]);
    }
}
