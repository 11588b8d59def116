//! `run`, `once` and `doctor` with the first plugins, and the generated page of readings.

mod distribution;
mod doctor;
mod idle;
mod manual;
mod openlit;
mod running;
