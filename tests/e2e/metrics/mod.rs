//! The bundled plugins that are on by default.
