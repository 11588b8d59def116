//! Plugins that are fetched by URL.
