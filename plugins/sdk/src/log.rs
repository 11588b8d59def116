//! The agent's log.

use crate::Severity;
use crate::bindings::log::write;

pub fn debug(message: &str) {
    write(Severity::Debug, message);
}

pub fn info(message: &str) {
    write(Severity::Info, message);
}

pub fn warn(message: &str) {
    write(Severity::Warn, message);
}

pub fn error(message: &str) {
    write(Severity::Error, message);
}

/// Without this, a panic would reach the operator as a bare trap.
pub(crate) fn report_panics() {
    std::panic::set_hook(Box::new(|panic| error(&panic.to_string().replace('\n', " "))));
}
