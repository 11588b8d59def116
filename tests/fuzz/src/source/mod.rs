pub mod driver;
#[path = "../../../../host/src/source/finding.rs"]
mod finding;
pub mod machine;
pub mod recording;

pub use finding::Finding;
