//! The plugins that stand in for other exporters, and those that work by settings alone.
