//! The default plugins: their output on each kind of card, their behaviour over time, and what they cost.

mod budget;
mod cards;
mod energy;
pub mod golden;
mod health;
pub mod infiniband;
mod manual;
pub mod node;
mod on_demand;
mod partitions;
mod processes;
mod stores;
mod xids;
