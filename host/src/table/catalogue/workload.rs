//! The `workload` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Workload;
    /// Its name.
    NAME = D::text("name", Full);
}
