//! The end-to-end tests: one binary, so that wasmtime links once, with a module for each topic.

mod amd;
mod cluster;
mod compat;
mod export;
mod languages;
mod machine;
mod main_job;
mod metrics;
mod nvidia;
mod owners;
mod replay;
mod sandbox;
mod support;
