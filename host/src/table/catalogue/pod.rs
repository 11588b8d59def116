//! The `pod` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Pod;
    /// Its name.
    NAME = D::text("name", Full);
}
