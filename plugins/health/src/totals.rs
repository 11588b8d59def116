//! The running totals that tell of a reset and of wear.

use std::time::Duration;

use gpulse_plugin::Tick;
use gpulse_totals::{Change, RunningTotal};
use serde::{Deserialize, Serialize};

/// Keeps an Xid that came on the very tick of a fall, although a sum of `elapsed` is not exact.
const MARGIN: Duration = Duration::from_millis(50);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
pub struct Totals {
    /// It starts again when the GPU is reset or the driver is loaded anew.
    energy: RunningTotal,
    /// Whether the agent has restarted, or the GPU was out of reach, since the latest reading of the energy.
    is_interrupted: bool,
    corrected: RunningTotal,
    /// When the hour began over which corrected errors are being counted, and their number in it.
    hour: Option<(Duration, f64)>,
}

/// The first layout: the latest energy, and the hour's start with the total of corrected errors then.
pub type TotalsV1 = (Option<f64>, Option<(Duration, f64)>);

impl From<TotalsV1> for Totals {
    fn from((energy, corrected): TotalsV1) -> Self {
        Self {
            energy: energy.map(RunningTotal::at).unwrap_or_default(),
            is_interrupted: false,
            corrected: corrected.map(|(_, total)| RunningTotal::at(total)).unwrap_or_default(),
            hour: corrected.map(|(start, _)| (start, 0.0)),
        }
    }
}

impl Totals {
    /// Call it on every tick, whether the GPU is listed or not.
    pub fn begin_tick(&mut self, tick: &Tick) {
        self.is_interrupted |= tick.elapsed().is_zero();
        if let Some((start, _)) = &mut self.hour {
            *start = tick.follow_clock(*start);
        }
    }

    pub fn interrupt(&mut self) {
        self.is_interrupted = true;
    }

    pub fn forget_energy(&mut self) {
        self.energy = RunningTotal::default();
    }

    pub fn forget_energy_unless_interrupted(&mut self) {
        if !self.is_interrupted {
            self.forget_energy();
        }
    }

    /// Takes the energy counter, and its reading `before`. If it has started again, returns the time by which it had.
    pub fn restarted_by(&mut self, energy: Option<f64>, before: Option<f64>, tick: &Tick) -> Option<Duration> {
        let is_interrupted = energy.is_some() && std::mem::take(&mut self.is_interrupted);
        let has_halved = energy.zip(before).is_some_and(|(now, before)| now < before / 2.0);
        match self.energy.read(energy, tick.elapsed().as_secs_f64()) {
            Change::Reset { seconds, .. } => {
                Some(tick.time().saturating_sub(Duration::from_secs_f64(seconds) + MARGIN))
            }
            // After an interruption this is no glitch, and the first export should not show what a reset has cured.
            Change::Fall if is_interrupted && (has_halved || self.energy.may_have_reset()) => Some(Duration::MAX),
            _ => None,
        }
    }

    /// Takes the running total of corrected errors, and returns how many there have been in this hour.
    pub fn corrected_lately(&mut self, total: Option<f64>, tick: &Tick) -> Option<f64> {
        let gained = self.corrected.read(total, tick.elapsed().as_secs_f64()).amount();
        total?;
        let now = tick.time();
        if let Some((start, count)) = &mut self.hour
            && now.abs_diff(*start) <= HOUR
        {
            *count += gained;
            return Some(*count);
        }
        self.hour = Some((now, 0.0));
        Some(0.0)
    }
}
