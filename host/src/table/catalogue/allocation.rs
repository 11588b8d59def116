//! The `allocation` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Allocation;
    /// Its name.
    NAME = D::text("name", Full);
}
