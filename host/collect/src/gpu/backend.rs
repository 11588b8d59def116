//! What each vendor's back end provides. Its calls may block: they run in the child, on any of its reader threads.

use std::path::PathBuf;

use crate::Roots;
use serde::{Deserialize, Serialize};

use gpulse_model::catalogue::{gpu, gpu_link, partition};
use gpulse_model::{Absence, ColumnSet, Row, RowId, TableKind};

/// A maker of GPUs, and its back end.
pub struct Vendor {
    /// As the `vendor` column has it.
    pub name: &'static str,
    /// As prose has it.
    pub title: &'static str,
    pub pci_id: u32,
    pub kernel_module: &'static str,
    /// Runs in the driver's child process.
    pub open: fn(&DriverSettings) -> Result<Box<dyn Driver>, Unavailable>,
    /// The files and folders that change when the driver is installed or loaded, or gains a device. The second argument
    /// is the folders of `LD_LIBRARY_PATH`.
    pub driver_files: fn(&Roots, &[PathBuf]) -> Vec<PathBuf>,
    /// Whether a container runtime keeps the card at this PCI address from the agent.
    pub is_withheld: fn(&Roots, &str) -> bool,
}

impl PartialEq for Vendor {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// The settings that a driver's child needs.
#[derive(Clone)]
pub struct DriverSettings {
    pub roots: Roots,
    pub uses_sample_buffer: bool,
}

/// Why a vendor's driver cannot be opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub struct Unavailable {
    /// What was looked for, and what came of it.
    pub cause: String,
    /// What to do about it, on a node that has this vendor's GPUs.
    pub fix: String,
    /// Whether the driver is there but broken, rather than not installed.
    pub installed: bool,
}

/// An opened vendor library, or a sysfs tree.
pub trait Driver {
    /// How the devices are read, for the log: "NVML 13.590.48", say.
    fn description(&self) -> String;

    /// The devices that the driver knows now, in the vendor's order. It makes no call to any one of them.
    fn devices(&mut self) -> anyhow::Result<Vec<Opener>>;
}

/// A device's place in the list that one child's driver gave. Another child may count differently.
pub type Position = usize;

/// Opens one device. It runs on a thread of its own, so that a hang or a crash in it does not hide the other devices.
pub type Opener = Box<dyn FnOnce() -> Result<Box<dyn Device>, Fault> + Send>;

/// One physical GPU.
pub trait Device: Send {
    /// The device's `gpu` row, with only its id and the `Pace::Always` columns other than `state` filled.
    fn identity(&self) -> &Row;

    /// Reads the `due` columns. A reading that fails alone is an absent cell, not a fault.
    fn read(&mut self, due: &ColumnSet) -> Result<Reading, Fault>;
}

/// Whether a reading of the `due` columns has to list the processes.
pub fn are_processes_due(due: &ColumnSet) -> bool {
    due.touches(TableKind::PROCESS) || due.contains(gpu::PROCESS_COUNT) || due.contains(partition::PROCESS_COUNT)
}

/// What one device gave on one sample.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// The identity row, with the due columns filled. `process.count` is left to the caller.
    pub gpu: Row,
    /// Its `gpu-partition` rows, if that table or the processes are due. `process.count` is left to the caller.
    pub partitions: Vec<Row>,
    /// Its `gpu-link` rows, if that table is due.
    pub links: Vec<Row>,
    /// The processes that hold the device. `Absence::NotRead` unless [`are_processes_due`].
    pub processes: Result<Vec<GpuProcess>, Absence>,
    /// The Xid errors since the reading before, whatever is due.
    pub xids: Vec<Xid>,
}

impl Reading {
    /// A reading that has nothing but its `gpu` row and its processes.
    pub fn of(gpu: Row, processes: Result<Vec<GpuProcess>, Absence>) -> Self {
        Self { gpu, partitions: Vec::new(), links: Vec::new(), processes, xids: Vec::new() }
    }
}

/// The `gpu-link` row of one of a GPU's links, or without an `index` of all together. It has no readings yet.
pub fn link_row(gpu: RowId, index: Option<u32>) -> Row {
    let key = format!("{}/{}", gpu.0, index.map_or(-1, i64::from));
    let mut row = Row::new(TableKind::GPU_LINK, RowId::new(TableKind::GPU_LINK, &key));
    let index = index.map(f64::from).ok_or_else(|| Absence::because("the row stands for all of the GPU's links"));
    row.set(gpu_link::GPU, gpu).set(gpu_link::INDEX, index);
    row
}

/// An error that the NVIDIA driver reported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Xid {
    pub kind: XidKind,
    pub partition: Option<RowId>,
}

/// NVML reports some Xids only by their effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum XidKind {
    Code(u64),
    /// One after which the GPU cannot be used, such as 79, 119 or 120.
    Unavailable,
    /// Xid 154.
    RecoveryAction,
}

/// A process as the driver sees it, listed once however many contexts it has on the device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    /// Whether `pid` was found in `--proc-root`, and so is numbered as that is, not as the host's PID namespace.
    pub from_proc: bool,
    pub partition: Option<RowId>,
    /// As the `process` table's `kind` column has it.
    pub kind: String,
    /// Bytes of the device's memory.
    pub memory: Result<f64, Absence>,
    /// 0 only if the driver measured that it did nothing. So for the two below.
    pub utilization: Result<f64, Absence>,
    pub encoder: Result<f64, Absence>,
    pub decoder: Result<f64, Absence>,
}

/// Why a whole device cannot be read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("it is suspended, and reading it would wake it")]
    Suspended,
    #[error("it is off the bus: {0}")]
    Lost(String),
    #[error("{0}")]
    Failed(String),
}
