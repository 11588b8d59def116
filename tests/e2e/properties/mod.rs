//! Seeded property tests.
