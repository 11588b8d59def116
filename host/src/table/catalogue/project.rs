//! The `project` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Project;
    /// Its name.
    NAME = D::text("name", Full);
}
