//! What a pod holds of a node's GPUs. The node agent and the cluster role both go by this, so that they agree.
//!
//! [`Pod::holds`](super::Pod::holds) lists what a pod has, and [`NodeGpus`] says how much of a card each of those is.

pub mod dra;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod hami;
mod holds;
pub mod inventory;
mod kai;
mod node_gpus;
mod partitions;

pub use holds::Hold;
pub use kai::{Fraction, is_reservation};
pub use node_gpus::{Node, NodeGpus, is_gpu_resource};
pub use partitions::MigProfile;

const MIB: f64 = 1024.0 * 1024.0;

/// Whether a count, a share or a size is one whose products and quotients stay finite. Users write some of them.
fn is_plausible(number: f64) -> bool {
    (1e-9..=1e12).contains(&number)
}

fn positive(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number| is_plausible(*number))
}
