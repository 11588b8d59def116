//! The cluster role, against a real API server.
