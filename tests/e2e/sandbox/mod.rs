//! The limits, failures, swaps and restarts of plugins.
