//! `gpulse exec`, the wheel and the packages.
