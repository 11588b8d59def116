//! Driver faults, processes and the node.
