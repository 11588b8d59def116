//! When ticks happen.
//!
//! They lie on a grid that starts with the first. When a scrape or a swap wants a full tick, the next one on the grid is
//! taken early, so that the number of samples does not depend on who is looking.

use std::time::Duration;

use tokio::time::Instant;

use gpulse_model::Timestamp;
pub use gpulse_runtime::Tick;

/// An early tick keeps this far from the one before, or rates would be taken over no time at all.
const SHORTEST_GAP: Duration = Duration::from_millis(150);
/// Where samples are further apart than this, a wanted tick is added to the grid rather than kept waiting.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// While only full ticks read anything, the others are this far apart. They still show that sampling is alive.
const IDLE_INTERVAL: Duration = Duration::from_secs(20);

pub struct Clock {
    interval: Duration,
    export_interval: Duration,
    /// When the first tick and the latest were taken.
    taken: Option<(Instant, Instant)>,
    /// The latest tick's place on the grid.
    place: u64,
    exports: u128,
    /// Whether to export after 1, 2, 4 … seconds too, so that a job shorter than the interval is seen at work.
    pub is_eager: bool,
    /// Whether no plugin has anything to do between full ticks, so that the agent need not wake for each sample.
    pub is_idle: bool,
}

impl Clock {
    pub fn new(sample_interval: Duration, export_interval: Duration) -> Self {
        let interval = sample_interval.min(export_interval);
        Self { interval, export_interval, taken: None, place: 0, exports: 0, is_eager: false, is_idle: false }
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    fn offset(&self, place: u64) -> Duration {
        Duration::from_nanos_u128(self.interval.as_nanos() * u128::from(place.saturating_sub(1)))
    }

    /// When the next tick is to be taken.
    pub fn next(&self, is_wanted: bool) -> Instant {
        let Some((first, latest)) = self.taken else { return Instant::now() };
        let due = first + self.offset(self.place + 1);
        let early = (first + self.offset(self.place)).clamp(latest + SHORTEST_GAP, latest + LONGEST_WAIT);
        match is_wanted {
            true => due.min(early),
            false if self.is_idle && !self.is_eager => {
                due.max((first + self.next_export()).min(latest + IDLE_INTERVAL))
            }
            false => due,
        }
    }

    /// The offset of the place at which the next export is due.
    fn next_export(&self) -> Duration {
        let due = self.exports * self.export_interval.as_nanos();
        Duration::from_nanos_u128(due.next_multiple_of(self.interval.as_nanos()))
    }

    /// The tick for now, and whether an export follows it. Places that have passed unused are skipped.
    pub fn take(&mut self, is_wanted: bool) -> (Tick, bool) {
        let mut tick = self.take_extra();
        if tick.uptime >= self.offset(self.place) {
            self.place = (self.place + 1).max((tick.uptime.as_nanos() / self.interval.as_nanos()) as u64 + 1);
        }
        let offset = self.offset(self.place);
        let early = offset.min(self.export_interval).as_secs().checked_ilog2().filter(|_| self.is_eager);
        let exports = offset.as_nanos() / self.export_interval.as_nanos() + early.map_or(1, |it| u128::from(it) + 2);
        let is_export = std::mem::replace(&mut self.exports, exports) != exports;
        tick.places.1 = self.place;
        tick.is_full = is_wanted || is_export;
        (tick, is_export)
    }

    /// A full tick for now, beside the grid.
    pub fn take_extra(&mut self) -> Tick {
        let now = Instant::now();
        let first = self.taken.map_or(now, |(first, _)| first);
        self.taken = Some((first, now));
        Tick { time: Timestamp::now(), uptime: now - first, places: (self.place, self.place), is_full: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which ticks are taken, negative for those with an export.
    async fn ticks(sample: u64, export: u64, wanted: &[bool]) -> Vec<f64> {
        let mut clock = Clock::new(Duration::from_secs(sample), Duration::from_secs(export));
        let mut times = Vec::new();
        for is_wanted in wanted {
            tokio::time::sleep_until(clock.next(*is_wanted)).await;
            let (tick, is_export) = clock.take(*is_wanted);
            assert_eq!(tick.is_full, is_export || *is_wanted);
            times.push(tick.uptime.as_secs_f64() * if is_export { -1.0 } else { 1.0 });
        }
        times
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_tick_is_exported_and_then_one_in_each_interval() {
        assert_eq!(format!("{:?}", ticks(1, 3, &[false; 7]).await), "[-0.0, 1.0, 2.0, -3.0, 4.0, 5.0, -6.0]");
    }

    #[tokio::test(start_paused = true)]
    async fn a_wanted_tick_is_taken_early_but_not_added() {
        assert_eq!(ticks(1, 60, &[false, true, false, true, true, false]).await, [0.0, 0.15, 2.0, 2.15, 3.0, 5.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn with_rare_samples_a_reader_waits_a_second_at_most() {
        assert_eq!(ticks(30, 600, &[false, true, true, true, false]).await, [0.0, 0.15, 1.15, 2.15, 60.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_agent_wakes_rarely_but_exports_on_time() {
        let mut clock = Clock { is_idle: true, ..Clock::new(Duration::from_secs(2), Duration::from_secs(45)) };
        let mut ticks = Vec::new();
        for _ in 0..7 {
            tokio::time::sleep_until(clock.next(false)).await;
            let (tick, is_export) = clock.take(false);
            ticks.push((tick.uptime.as_secs(), is_export));
        }
        assert_eq!(ticks, [(0, true), (20, false), (40, false), (46, true), (66, false), (86, false), (90, true)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stall_is_not_made_up_for() {
        let mut clock = Clock::new(Duration::from_secs(1), Duration::from_secs(60));
        clock.take(false);
        tokio::time::sleep(Duration::from_millis(10_500)).await;
        assert_eq!(clock.take(false).0.places, (1, 11));
        assert_eq!(clock.next(false) - Instant::now(), Duration::from_millis(500));
    }
}
