//! The gpulse host: it measures, and plugins decide what the measurements mean.
//!
//! Data moves one way, and a stage imports only from the stages before it:
//! [`table`] and [`source`], then [`series`] and the plugins that fill it, then [`export`].

pub mod cli;
pub mod config;
pub mod export;
pub mod series;
pub mod source;
pub mod table;
