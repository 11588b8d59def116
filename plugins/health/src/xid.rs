//! What each Xid says about its GPU. The classes follow NVIDIA's public Xid documentation, as remembered.

use crate::cause::{Action, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// A program's own fault, or the end of its work after another error.
    Application,
    /// A memory error that the GPU has dealt with.
    Contained,
    /// Errors are being corrected, at a rate that suggests wear.
    Wear,
    /// The GPU cannot be trusted until it is reset.
    Fatal,
    Unknown,
}

impl Class {
    pub fn of(code: u32) -> Self {
        match code {
            8 | 11 | 13 | 25 | 31 | 43 | 45 | 68 | 69 => Self::Application,
            63 | 94 => Self::Contained,
            92 => Self::Wear,
            48 | 61 | 62 | 64 | 74 | 79 | 95 | 119 | 120 | 140 | 143 => Self::Fatal,
            _ => Self::Unknown,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Application => "application",
            Self::Contained => "contained",
            Self::Wear => "wear",
            Self::Fatal => "fatal",
            Self::Unknown => "unknown",
        }
    }

    pub fn status(self) -> Status {
        match self {
            Self::Application => Status::Ok,
            Self::Contained | Self::Unknown => Status::Degraded,
            Self::Wear => Status::PredictedFailure,
            Self::Fatal => Status::Failed,
        }
    }
}

pub fn action(code: u32) -> Action {
    match (code, Class::of(code)) {
        (63, _) => Action::DrainAndReset,
        (64, _) | (_, Class::Wear) => Action::Replace,
        (79, _) => Action::Reboot,
        (_, Class::Application) => Action::CheckApplication,
        (_, Class::Contained) => Action::RestartApplication,
        (_, Class::Fatal) => Action::Reset,
        (_, Class::Unknown) => Action::Investigate,
    }
}
