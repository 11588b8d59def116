//! One line of `gpulse doctor`'s report.

use serde::Serialize;

/// Something that was checked, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// What was checked: "NVIDIA driver", say.
    pub subject: String,
    pub detail: String,
    /// What to do about it. A finding that has a fix is a problem.
    pub fix: Option<String>,
}

impl Finding {
    pub fn fine(subject: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { subject: subject.into(), detail: detail.into(), fix: None }
    }

    pub fn problem(subject: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..Self::fine(subject, detail) }
    }
}
