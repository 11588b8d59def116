//! The `quota` table.

use super::Definition as D;
use super::Pace::Full;

columns! { Quota;
    /// Its name.
    NAME = D::text("name", Full);
}
