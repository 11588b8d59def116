//! A limit on how often something may happen.

use std::time::Duration;

/// So many a minute, all of which can be used at once.
pub struct Allowance {
    per_minute: f64,
    left: f64,
    as_of: Duration,
}

impl Allowance {
    pub fn new(per_minute: usize) -> Self {
        Self { per_minute: per_minute as f64, left: per_minute as f64, as_of: Duration::ZERO }
    }

    /// Takes one, if one is left at `now`.
    pub fn take(&mut self, now: Duration) -> bool {
        let earned = now.saturating_sub(self.as_of).as_secs_f64() / 60.0 * self.per_minute;
        (self.left, self.as_of) = (self.per_minute.min(self.left + earned), now);
        let is_allowed = self.left >= 1.0;
        self.left -= f64::from(is_allowed);
        is_allowed
    }
}
