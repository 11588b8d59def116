//! AMD cards, and the simulated node.
