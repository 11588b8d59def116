//! The windows between two readings of a GPU's energy counter, and how the joules of all of them are divided.
//!
//! The counter is slow to read, so while a GPU keeps one owner it is read only on full ticks. When the owner changes it
//! is read on the next sample. The steady windows then get what the power readings say, and the window of the change
//! gets the rest, however briefly somebody worked in it.

use gpulse_plugin::Owner;
use gpulse_shares::{Estimate, Share};
use serde::{Deserialize, Serialize};

use crate::meter::quantize;

/// One owner's part of a window.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub owner: Owner,
    /// Its part of the energy, if the GPU drew as much with a holder as without.
    energy: f64,
    pub estimate: Option<Estimate>,
    /// The part of its time that was idle.
    pub idle: Option<f64>,
    /// Whether it stands for time in which nobody held the whole GPU.
    is_vacant: bool,
}

impl Part {
    pub fn of(share: &Share, idle: Option<f64>) -> Self {
        let Share { energy, estimate, .. } = *share;
        let is_vacant = share.is_vacant && share.partition.is_none();
        Self { owner: share.owner.clone(), energy, estimate, idle, is_vacant }
    }
}

/// The time from one tick to the next, or several steady ones of one owner.
#[derive(Serialize, Deserialize)]
struct Window {
    seconds: f64,
    /// The joules by the power readings, if the window is steady: one owner had it all, and the one before too.
    by_power: Option<f64>,
    spans_gap: bool,
    parts: Vec<Part>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Windows {
    open: Vec<Window>,
    /// The power at the end of the latest window, and its owner if it had only one.
    power: Option<f64>,
    owner: Option<Owner>,
    /// The seconds since the counter was last asked for.
    pub unread: f64,
}

impl Windows {
    /// Adds the window that has just ended, and says whether it was steady.
    pub fn add(&mut self, seconds: f64, power: Option<f64>, spans_gap: bool, parts: Vec<Part>) -> bool {
        let owner = parts.first().filter(|_| parts.len() == 1 && !spans_gap).map(|part| part.owner.clone());
        let before = std::mem::replace(&mut self.owner, owner);
        let is_steady = self.owner.is_some() && (before.is_none() || before == self.owner);
        let powers = std::mem::replace(&mut self.power, power).or(power).zip(power).filter(|_| is_steady);
        let by_power = powers.map(|(first, last)| first.midpoint(last) * seconds);
        if let Some(joules) = by_power
            && let Some(Window { seconds: length, by_power: Some(sum), parts: earlier, .. }) = self.open.last_mut()
            && earlier[0].owner == parts[0].owner
        {
            let idle = [(earlier[0].idle, *sum), (parts[0].idle, joules)];
            let idle = idle.into_iter().filter_map(|(idle, joules)| Some(idle? * joules)).reduce(|a, b| a + b);
            *length += seconds;
            *sum += joules;
            earlier[0].idle = idle.map(|idle| if *sum > 0.0 { idle / *sum } else { 0.0 });
        } else {
            self.open.push(Window { seconds, by_power, spans_gap, parts });
        }
        by_power.is_some()
    }

    /// Whether the counter must be read soon, because the power readings cannot stand in for it.
    pub fn awaits_counter(&self) -> bool {
        self.open.iter().any(|window| window.by_power.is_none())
    }

    /// After the counter failed. Its next reading spans a gap, which takes what the steady windows leave.
    pub fn keep_steady(&mut self) {
        self.open.retain(|window| window.by_power.is_some());
        self.owner = None;
    }

    /// Divides the `joules` since the counter's last reading. They add up exactly.
    ///
    /// `resting` is what the GPU drew when it last had no holder, or the least that it has drawn since.
    pub fn close(&mut self, joules: f64, resting: &mut Option<f64>) -> Vec<(Part, f64)> {
        let steady: f64 = self.open.iter().filter_map(|window| window.by_power).sum();
        let others: f64 = self.open.iter().filter(|window| window.by_power.is_none()).map(|it| it.seconds).sum();
        let rest = (joules - steady).max(0.0);
        let weight = |window: &Window| window.by_power.unwrap_or(rest * window.seconds / others.max(f64::MIN_POSITIVE));
        let weights: Vec<f64> = self.open.iter().map(weight).collect();
        let windows = std::mem::take(&mut self.open).into_iter().zip(divide(joules, &weights));
        windows.flat_map(|(window, joules)| window.close(joules, resting)).collect()
    }
}

impl Window {
    fn close(self, joules: f64, resting: &mut Option<f64>) -> Vec<(Part, f64)> {
        // A counter moves in steps, so a short time gives no power.
        let watts = (joules > 0.0 && self.seconds >= 1.0 && !self.spans_gap).then(|| joules / self.seconds);
        let at_rest = resting.zip(watts).map_or(1.0, |(resting, watts)| (resting / watts).min(1.0));
        if let Some(watts) = watts {
            let is_vacant = self.parts.iter().all(|part| part.owner == Owner::none());
            *resting = Some(resting.filter(|_| !is_vacant).map_or(watts, |resting| resting.min(watts)));
        }

        // While nobody held it, the GPU drew its power at rest.
        let vacant: f64 = self.parts.iter().filter(|part| part.is_vacant).map(|part| part.energy).sum();
        let weight = |part: &Part| match part.is_vacant {
            _ if vacant >= 1.0 => part.energy,
            true => part.energy * at_rest,
            false => part.energy * (1.0 - vacant * at_rest) / (1.0 - vacant),
        };
        let weights: Vec<f64> = self.parts.iter().map(weight).collect();
        self.parts.into_iter().zip(divide(joules, &weights)).collect()
    }
}

/// The joules in proportion to the weights. What rounding leaves over goes to the largest, so that they add up exactly.
fn divide(joules: f64, weights: &[f64]) -> Vec<f64> {
    let sum = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut left = joules;
    let take = |weight: &f64| {
        let part = quantize(joules * (weight / sum)).min(left);
        left -= part;
        part
    };
    let mut parts: Vec<f64> = weights.iter().map(take).collect();
    if let Some((largest, _)) = parts.iter_mut().zip(weights).max_by(|a, b| a.1.total_cmp(b.1)) {
        *largest += left;
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(owner: Owner, energy: f64) -> Part {
        Part { is_vacant: owner == Owner::none(), owner, energy, estimate: None, idle: None }
    }

    /// The joules of the holder, and those of nobody.
    fn close(windows: &mut Windows, joules: f64) -> [f64; 2] {
        let parts = windows.close(joules, &mut None);
        let of = |owner| parts.iter().filter(|(part, _)| part.owner == owner).map(|(_, joules)| joules).sum();
        [Owner::unknown(), Owner::none()].map(of)
    }

    #[test]
    fn a_short_job_that_no_power_reading_saw_gets_all_but_the_resting_power() {
        let mut windows = Windows::default();
        for _ in 0..4 {
            assert!(windows.add(10.0, Some(70.0), false, vec![part(Owner::none(), 1.0)]));
        }
        assert!(!windows.awaits_counter());
        assert!(!windows.add(10.0, Some(70.0), false, vec![part(Owner::unknown(), 0.5), part(Owner::none(), 0.5)]));
        assert!(windows.awaits_counter());
        windows.add(1.0, Some(70.0), false, vec![part(Owner::none(), 1.0)]);
        assert_eq!(close(&mut windows, 46.0 * 70.0 + 5.0 * 600.0), [3000.0, 46.0 * 70.0]);
    }

    #[test]
    fn the_counter_decides_the_sum_when_the_power_readings_are_too_high_or_too_low() {
        for (joules, expected) in [(900.0, [900.0, 0.0]), (2500.0, [2000.0, 500.0])] {
            let mut windows = Windows::default();
            windows.add(10.0, Some(100.0), false, vec![part(Owner::unknown(), 1.0)]);
            windows.add(10.0, Some(100.0), false, vec![part(Owner::unknown(), 1.0)]);
            assert!(!windows.add(10.0, Some(100.0), false, vec![part(Owner::none(), 1.0)]));
            assert_eq!(close(&mut windows, joules), expected);
        }
    }

    #[test]
    fn an_owner_keeps_its_steady_windows_when_the_counter_then_fails() {
        let mut windows = Windows::default();
        windows.add(10.0, Some(100.0), false, vec![part(Owner::none(), 1.0)]);
        windows.add(10.0, None, false, vec![part(Owner::none(), 1.0)]);
        windows.keep_steady();
        windows.add(10.0, Some(100.0), true, vec![part(Owner::unknown(), 1.0)]);
        assert_eq!(close(&mut windows, 7000.0), [6000.0, 1000.0]);
    }
}
