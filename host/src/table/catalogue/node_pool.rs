//! The `node-pool` table.

use super::Definition as D;
use super::Pace::Full;

columns! { NodePool;
    /// Its name.
    NAME = D::text("name", Full);
}
