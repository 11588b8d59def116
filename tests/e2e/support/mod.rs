//! What the tests share.

pub mod agent;
pub mod metrics;
pub mod plugins;
pub mod script;
pub mod tools;
