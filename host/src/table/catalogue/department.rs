//! The `department` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Department;
    /// Its name.
    NAME = D::text("name", Full);
}
