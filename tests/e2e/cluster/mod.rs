//! `gpulse cluster`, against a real API server.

pub mod server;
