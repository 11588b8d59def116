//! The `job` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Job;
    /// Its name.
    NAME = D::text("name", Full);
}
