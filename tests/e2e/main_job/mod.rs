//! `run` and `once` with the first plugins, and the generated manual pages.
