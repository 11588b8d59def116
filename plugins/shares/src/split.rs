//! Dividing a device's energy among owners, by the best evidence that all of them have.

use gpulse_plugin::Owner;
use serde::{Deserialize, Serialize};

/// What is known of one owner's use of a device since the tick before.
#[derive(Clone)]
pub struct Claim {
    pub owner: Owner,
    /// Its part of the device's time.
    pub time: f64,
    /// Whether a scheduler gave it that part.
    pub is_allocated: bool,
    pub has_processes: bool,
    /// Sums over its processes, which one missing reading makes unknown.
    pub utilization: Option<f64>,
    pub memory: Option<f64>,
}

/// The evidence that stood in for utilization.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Estimate {
    Share,
    Memory,
    Equal,
}

impl Estimate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Share => "share",
            Self::Memory => "memory",
            Self::Equal => "equal",
        }
    }
}

/// The weights as parts of 1, unless one is unknown or all are zero.
pub fn parts(weights: impl IntoIterator<Item = Option<f64>>) -> Option<Vec<f64>> {
    let weights: Vec<f64> = weights.into_iter().collect::<Option<_>>()?;
    let sum: f64 = weights.iter().sum();
    (sum > 0.0).then(|| weights.iter().map(|weight| weight / sum).collect())
}

/// Each claim's part of the energy, and the estimate by which it was divided, if any. The `time`s add up to 1.
pub fn energy(claims: &[Claim]) -> (Vec<f64>, Option<Estimate>) {
    let by = |weight: &dyn Fn(&Claim) -> Option<f64>| parts(claims.iter().map(weight));
    if claims.iter().all(|claim| claim.utilization.is_some()) {
        // What an idle device draws goes to those who keep it awake.
        let by_presence = || by(&|claim| Some(claim.time * f64::from(claim.has_processes)));
        let by_time = || claims.iter().map(|claim| claim.time).collect();
        return (by(&|claim| claim.utilization).or_else(by_presence).unwrap_or_else(by_time), None);
    }

    // An owner that is measured as idle did none of the work, however the rest is divided.
    let may_have_worked = |claim: &Claim| claim.utilization != Some(0.0);
    let among_them = |weight: fn(&Claim) -> Option<f64>, estimate| {
        Some((by(&|claim| if may_have_worked(claim) { weight(claim) } else { Some(0.0) })?, estimate))
    };
    let (parts, estimate) = among_them(|claim| Some(claim.time * f64::from(claim.is_allocated)), Estimate::Share)
        .or_else(|| among_them(|claim| claim.memory, Estimate::Memory))
        .or_else(|| among_them(|_| Some(1.0), Estimate::Equal))
        .expect("a claim whose utilization is unknown has a weight");
    (parts, (claims.iter().filter(|claim| may_have_worked(claim)).count() > 1).then_some(estimate))
}
