//! From one GPU's readings to the joules that it used since the reading before.

use gpulse_totals::{Change, RunningTotal};
use serde::{Deserialize, Serialize};

/// No card draws this much. A counter that fell, and is above what this allows since, did not start again from zero.
const MOST_WATTS: f64 = 5000.0;

/// Rounds to 1/1024 J. Sums of such amounts are exact in an `f64`, so the shares add up to the total to the last bit.
pub fn quantize(joules: f64) -> f64 {
    (joules * 1024.0).round() / 1024.0
}

#[derive(Default, Serialize, Deserialize)]
pub struct Meter {
    counter: SavedCounter,
    /// The power on the tick before.
    power: Option<f64>,
    /// Whether the tick before had no reading.
    had_gap: bool,
}

/// The first two cases are encoded as the `Option` was that stood here in the first layout.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
enum SavedCounter {
    /// The GPU has never given an energy counter.
    #[default]
    None,
    V1 {
        joules: f64,
        age: f64,
    },
    V2(EnergyCounter),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct EnergyCounter {
    total: RunningTotal,
    /// The latest reading.
    joules: f64,
    /// The seconds since it last gained.
    age: f64,
    /// Whether its next change reaches back to an earlier agent.
    is_restarted: bool,
}

pub struct Used {
    pub joules: f64,
    /// Whether it reaches back over a time without readings, in which anyone may have held the GPU.
    pub spans_gap: bool,
}

impl Meter {
    pub fn has_counter(&self) -> bool {
        !matches!(self.counter, SavedCounter::None)
    }

    /// `None` if there is no reading. `is_observed` says that no tick was missed in the last `seconds`, which are zero
    /// on an agent's first tick. What was used while no agent ran is not counted.
    pub fn read(&mut self, energy: Option<f64>, power: Option<f64>, seconds: f64, is_observed: bool) -> Option<Used> {
        let joules = if energy.is_some() || self.has_counter() {
            let mut counter = match self.counter {
                SavedCounter::None => EnergyCounter::default(),
                SavedCounter::V1 { joules, age } => {
                    EnergyCounter { total: RunningTotal::at(joules), joules, age, is_restarted: false }
                }
                SavedCounter::V2(counter) => counter,
            };
            let joules = counter.read(energy.map(quantize), seconds);
            self.counter = SavedCounter::V2(counter);
            joules
        } else {
            let before = std::mem::replace(&mut self.power, power).filter(|_| is_observed);
            power.map(|power| before.map_or(0.0, |before| quantize((before + power) / 2.0 * seconds)))
        };
        let spans_gap = std::mem::replace(&mut self.had_gap, joules.is_none()) || !is_observed;
        joules.map(|joules| Used { joules, spans_gap })
    }
}

impl EnergyCounter {
    fn read(&mut self, energy: Option<f64>, seconds: f64) -> Option<f64> {
        self.is_restarted |= seconds == 0.0;
        self.age += seconds;
        let change = self.total.read(energy, seconds);
        let rise = (energy? - std::mem::replace(&mut self.joules, energy?)).max(0.0);
        let joules = match change {
            Change::Reset { amount, .. } if self.is_restarted || amount > MOST_WATTS * self.age => rise,
            Change::Gain { .. } if self.is_restarted => 0.0,
            change => change.amount(),
        };
        self.is_restarted &= change == Change::Fall;
        if change.amount() > 0.0 {
            self.age = 0.0;
        }
        Some(joules)
    }
}

#[cfg(test)]
mod tests {
    use gpulse_plugin::State;

    use super::*;

    /// The joules of readings that are ten seconds apart.
    fn used(meter: &mut Meter, readings: &[f64]) -> f64 {
        readings.iter().filter_map(|joules| meter.read(Some(*joules), None, 10.0, true)).map(|used| used.joules).sum()
    }

    #[test]
    fn a_dip_or_a_glitch_adds_nothing() {
        assert_eq!(used(&mut Meter::default(), &[72_000.0, 72_090.0, 71_880.0, 72_270.0]), 270.0);
        assert_eq!(used(&mut Meter::default(), &[9e8, 0.0, 9e8 + 500.0]), 500.0);
    }

    #[test]
    fn a_reset_counts_from_zero_only_if_the_card_can_have_used_that_much() {
        assert_eq!(used(&mut Meter::default(), &[9e8, 2000.0, 5000.0]), 5000.0);
        assert_eq!(used(&mut Meter::default(), &[9e8, 2e7, 2e7 + 3000.0]), 3000.0);
    }

    #[test]
    fn a_new_agent_counts_neither_its_absence_nor_a_glitch_at_its_start() {
        for (first, later, expected) in [(9.1e8, 9.1e8 + 30.0, 70.0), (0.0, 9.1e8, 40.0), (2000.0, 2030.0, 70.0)] {
            let mut meter = Meter::default();
            used(&mut meter, &[9e8]);
            assert_eq!(meter.read(Some(first), None, 0.0, false).unwrap().joules, 0.0);
            assert_eq!(used(&mut meter, &[later, later + 40.0]), expected, "{first}");
        }
    }

    #[test]
    fn a_meter_in_the_first_layout_goes_on() {
        let mut meter = Meter::default();
        meter.restore(&(Some((7000.0, 0.0)), None::<f64>, false).save()).unwrap();
        assert_eq!(used(&mut meter, &[7250.0]), 250.0);
        meter.restore(&(None::<(f64, f64)>, Some(100.0), false).save()).unwrap();
        assert_eq!(meter.read(None, Some(200.0), 2.0, true).unwrap().joules, 300.0);
    }
}
