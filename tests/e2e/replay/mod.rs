//! Recording, replaying and testing plugins.

mod recording;
mod tools;
