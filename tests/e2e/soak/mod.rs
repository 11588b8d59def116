//! The long run.
