//! The end-to-end tests: one binary, so that wasmtime links once, with a module for each topic.

mod amd;
mod export;
mod machine;
mod nvidia;
mod support;
