//! What the tests share.

pub mod agent;
pub mod tools;
