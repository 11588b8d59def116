//! The gpulse host: it measures, and plugins decide what the measurements mean.
//!
//! Data moves one way, and a stage imports only from the stages before it: [`table`] and [`source`], then [`series`]
//! and the [`plugin`]s that fill it, then [`export`]. [`agent`] drives them all, tick by tick.

pub mod agent;
pub mod analytics;
mod binary;
pub mod cli;
pub mod config;
pub mod export;
mod metronome;
pub mod plugin;
pub mod series;
pub mod source;
pub mod table;
