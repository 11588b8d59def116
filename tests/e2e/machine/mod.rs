//! The machine as a source: driver faults, events, processes and the node.

pub mod readings;
