pub mod amd;

/// The agent's own is in a file that needs its drivers.
pub enum Fault {
    Lost(String),
    Failed(String),
    Suspended,
}
