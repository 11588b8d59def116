//! The `cluster-pod` table.

use super::Definition as D;
use super::Pace::Full;

columns! { ClusterPod;
    /// Its name.
    NAME = D::text("name", Full);
}
