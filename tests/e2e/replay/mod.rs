//! Recording, replaying and testing plugins.
