//! Settings: defaults, then a TOML file, then the environment, then flags.

mod environment;
mod settings;
mod text;

pub use environment::Environment;
pub use settings::{Flags, Profile, Settings};
pub use text::{decode_text, nearest, parse_duration, parse_size};
