//! What can be wrong with a GPU, how bad it is, and what to do. `docs/health.md` has the same table.

use serde::{Deserialize, Serialize};

use crate::xid::{self, Class};

/// The values of `hw.state`, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Ok,
    Degraded,
    PredictedFailure,
    Failed,
}

impl Status {
    pub const ALL: [Self; 4] = [Self::Ok, Self::Degraded, Self::PredictedFailure, Self::Failed];

    pub fn name(self) -> &'static str {
        ["ok", "degraded", "predicted_failure", "failed"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    CheckApplication,
    RestartApplication,
    CheckCooling,
    CheckPower,
    Investigate,
    DrainAndReset,
    Reset,
    Reboot,
    Replace,
}

impl Action {
    /// The value of `gpu.health.action`, and the same for a person.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::CheckApplication => ("check_application", "Check the program; the GPU is most likely fine"),
            Self::RestartApplication => ("restart_application", "Restart the program that was using the GPU"),
            Self::CheckCooling => ("check_cooling", "Check fans, airflow and the inlet temperature"),
            Self::CheckPower => ("check_power", "Check the power supplies and cables"),
            Self::Investigate => ("investigate", "Read the driver's messages in `dmesg`"),
            Self::DrainAndReset => ("drain_and_reset", "Let running work finish, then reset the GPU"),
            Self::Reset => ("reset", "Stop its work and reset the GPU"),
            Self::Reboot => ("reboot", "Reboot the node"),
            Self::Replace => ("replace", "Run the vendor's diagnostics, and plan to replace the card"),
        }
    }
}

/// The saved state holds each case by its position, so add new ones at the end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Lost,
    Missing,
    Hung,
    DriverFailed,
    NeedsReboot,
    NeedsReset,
    NeedsDrain,
    UncorrectedErrors,
    CorrectedErrors,
    RepairPending,
    RepairFailed,
    RetiredPages,
    Thermal,
    PowerBrake,
    DriverReset,
    Xid(u32),
}

/// When a cause ends by itself, counted from when it was last seen.
#[derive(PartialEq)]
pub enum Lapse {
    /// Only when a reading says so.
    Never,
    /// After the `hold` setting.
    Hold,
    /// After the `latch` setting, or when the GPU is reset.
    Latch,
}

pub struct Rule {
    pub name: &'static str,
    pub status: Status,
    pub action: Action,
    pub lapse: Lapse,
}

impl Cause {
    pub fn rule(self) -> Rule {
        use Action::*;
        use Lapse::*;
        use Status::*;
        let (name, status, action, lapse) = match self {
            Self::Lost => ("lost", Failed, Reboot, Never),
            Self::Missing => ("missing", Failed, Investigate, Never),
            Self::Hung => ("hung", Failed, Reset, Never),
            Self::DriverFailed => ("driver_failed", Failed, Reset, Never),
            Self::NeedsReboot => ("needs_reboot", Failed, Reboot, Never),
            Self::NeedsReset => ("needs_reset", Failed, Reset, Never),
            Self::NeedsDrain => ("needs_drain", Degraded, DrainAndReset, Never),
            Self::UncorrectedErrors => ("uncorrected_errors", Degraded, DrainAndReset, Never),
            Self::CorrectedErrors => ("corrected_errors", PredictedFailure, Replace, Latch),
            Self::RepairPending => ("repair_pending", Degraded, DrainAndReset, Never),
            Self::RepairFailed => ("repair_failed", Failed, Replace, Never),
            Self::RetiredPages => ("retired_pages", PredictedFailure, Replace, Never),
            Self::Thermal => ("thermal_slowdown", Degraded, CheckCooling, Hold),
            Self::PowerBrake => ("power_brake", Degraded, CheckPower, Hold),
            Self::DriverReset => ("driver_reset", Degraded, RestartApplication, Hold),
            Self::Xid(code) => {
                let status = Class::of(code).status();
                ("xid", status, xid::action(code), if status > Degraded { Latch } else { Hold })
            }
        };
        Rule { name, status, action, lapse }
    }
}
