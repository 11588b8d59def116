//! `gpulse exec`, the wheel and the packages.

mod job;
mod process;
mod summary;
