//! The `cluster-node` table.

use super::Definition as D;
use super::Pace::Full;

columns! { ClusterNode;
    /// Its name.
    NAME = D::text("name", Full);
}
