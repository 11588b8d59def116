//! From one GPU's readings to the joules that it used since the tick before.

use serde::{Deserialize, Serialize};

/// No card draws this much. A counter that fell, and is above what this allows since, did not start again from zero.
const MOST_WATTS: f64 = 5000.0;

/// Rounds to 1/1024 J. Sums of such amounts are exact in an `f64`, so the shares add up to the total to the last bit.
pub fn quantize(joules: f64) -> f64 {
    (joules * 1024.0).round() / 1024.0
}

#[derive(Default, Serialize, Deserialize)]
pub struct Meter {
    /// The energy counter, if the GPU has ever given one, and the seconds since it moved.
    counter: Option<(f64, f64)>,
    /// The power on the tick before.
    power: Option<f64>,
    /// Whether the tick before had no reading.
    had_gap: bool,
}

pub struct Used {
    pub joules: f64,
    /// Whether it reaches back over a time without readings, in which anyone may have held the GPU.
    pub spans_gap: bool,
}

impl Meter {
    pub fn has_counter(&self) -> bool {
        self.counter.is_some()
    }

    /// `None` if there is no reading. `is_observed` says that no tick was missed in the last `seconds`.
    pub fn read(&mut self, energy: Option<f64>, power: Option<f64>, seconds: f64, is_observed: bool) -> Option<Used> {
        let joules = if energy.is_some() || self.has_counter() {
            self.count(energy.map(quantize), seconds)
        } else {
            let before = std::mem::replace(&mut self.power, power).filter(|_| is_observed);
            power.map(|power| before.map_or(0.0, |before| quantize((before + power) / 2.0 * seconds)))
        };
        let spans_gap = std::mem::replace(&mut self.had_gap, joules.is_none()) || !is_observed;
        joules.map(|joules| Used { joules, spans_gap })
    }

    fn count(&mut self, energy: Option<f64>, seconds: f64) -> Option<f64> {
        self.counter.iter_mut().for_each(|(_, age)| *age += seconds);
        let energy = energy?;
        let (before, age) = *self.counter.get_or_insert((energy, 0.0));
        if energy != before {
            self.counter = Some((energy, 0.0));
        }
        Some(match energy - before {
            grown @ 0.0.. => grown,
            _ if energy <= MOST_WATTS * age => energy,
            _ => 0.0,
        })
    }
}
