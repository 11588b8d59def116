//! The processes that hold a GPU, each listed once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::nvmlProcessUtilizationSample_t as Usage;

use super::calls::Gpu;
use super::errors::{NvmlResult, ReadPass, Retry};
use super::mig::Mig;
use super::process_list::{self, Entry, Kind};
use super::process_usage::{Role, Usages};
use super::units::plain;
use crate::gpu::backend::GpuProcess;
use gpulse_model::catalogue::process;
use gpulse_model::{Absence, ColumnSet};

/// The driver samples processes about once a second, so in a shorter window a busy one could seem idle.
const SHORTEST_WINDOW: Duration = Duration::from_secs(2);

pub struct Processes {
    proc: PathBuf,
    r535: bool,
    lists: [Retry; 3],
    usage: Retry,
    usage_read: Option<Instant>,
}

/// What the lists say of one process.
#[derive(Default)]
struct ListedProcess {
    kinds: [bool; 3],
    /// By MIG ids. Each list repeats the whole of what the process holds there.
    memory: BTreeMap<(u32, u32), Option<u64>>,
}

impl Processes {
    pub fn new(driver_version: Option<&str>, proc: &Path) -> Self {
        let r535 = driver_version.is_some_and(|version| version.starts_with("535."));
        Self { proc: proc.into(), r535, lists: Default::default(), usage: Retry::default(), usage_read: None }
    }

    /// Has the calls that were refused tried again.
    pub fn reset(&mut self) {
        self.lists = Default::default();
        self.usage = Retry::default();
    }

    pub fn read(
        &mut self,
        gpu: &Gpu,
        mig: &Mig,
        pass: &mut ReadPass,
        due: &ColumnSet,
    ) -> Result<Vec<GpuProcess>, Absence> {
        let mut listed = BTreeMap::<u32, ListedProcess>::new();
        for (kind, retry) in Kind::ALL.into_iter().zip(&mut self.lists) {
            let entries = match pass.ask(retry, || entries(gpu, mig, kind, self.r535)) {
                // Many GPUs have no graphics or MPS list. Any other failure would leave the count too low.
                Err(_) if retry.was_refused() && !matches!(kind, Kind::Compute) => continue,
                entries => entries?,
            };
            for entry in entries {
                let process = listed.entry(entry.pid).or_default();
                process.kinds[kind as usize] = true;
                let memory = process.memory.entry(entry.instance).or_default();
                *memory = (*memory).max(plain(entry.memory).is_ok().then_some(entry.memory));
            }
        }

        let columns = [process::UTILIZATION, process::UTILIZATION_ENCODER, process::UTILIZATION_DECODER];
        let wanted = !listed.is_empty() && columns.into_iter().any(|column| due.contains(column));
        let samples = if wanted { self.usage(gpu, mig, pass) } else { Err(Absence::NotRead) };
        let usages = samples.map(|samples| {
            let roles = listed.iter().map(|(pid, process)| (*pid, process.role())).collect();
            Usages::new(samples, roles, |pid| self.is_mps_server(pid))
        });
        Ok(listed.into_iter().map(|(pid, process)| process.describe(pid, mig, &usages)).collect())
    }

    /// `None` if the process cannot be seen.
    fn is_mps_server(&self, pid: u32) -> Option<bool> {
        Some(gpulse_os::read_text(self.proc.join(format!("{pid}/stat"))).ok()?.contains(" (nvidia-cuda-mps"))
    }

    fn usage(&mut self, gpu: &Gpu, mig: &Mig, pass: &mut ReadPass) -> Result<Vec<Usage>, Absence> {
        // The driver stamps its samples with the wall clock, which can have been set since the reading before.
        let window = self.usage_read.replace(Instant::now()).map(|read| read.elapsed()).unwrap_or_default();
        let since = process_list::start_of(window.max(SHORTEST_WINDOW));
        match pass.ask(&mut self.usage, || process_list::utilization(gpu, since)) {
            Err(Absence::Unsupported) if mig.enabled == Ok(true) => {
                Err(Absence::because("NVML has no utilization by process while MIG is on"))
            }
            usage => usage,
        }
    }
}

/// One list of the whole GPU. Under MIG that takes privileges, and without them it is put together from the devices'.
fn entries(gpu: &Gpu, mig: &Mig, kind: Kind, r535: bool) -> NvmlResult<Vec<Entry>> {
    match process_list::list(gpu, kind, r535) {
        Err(NvmlError::NoPermission) if mig.enabled == Ok(true) && !mig.instances.is_empty() => {
            let mut all = Vec::new();
            for instance in &mig.instances {
                let entries = process_list::list(&instance.device, kind, r535)?;
                all.extend(entries.into_iter().map(|entry| Entry { instance: instance.ids, ..entry }));
            }
            Ok(all)
        }
        entries => entries,
    }
}

impl ListedProcess {
    fn role(&self) -> Role {
        match self.kinds {
            [_, _, true] => Role::MpsClient,
            [true, _, _] => Role::Compute,
            _ => Role::Graphics,
        }
    }

    fn describe(&self, pid: u32, mig: &Mig, usages: &Result<Usages, Absence>) -> GpuProcess {
        let kinds: Vec<_> = Kind::ALL.into_iter().filter(|kind| self.kinds[*kind as usize]).map(Kind::name).collect();
        let memory = self.memory.values().map(|bytes| bytes.map(|bytes| bytes as f64)).sum::<Option<f64>>();
        let mean = |field: fn(&Usage) -> u32| usages.as_ref().map_err(Clone::clone)?.mean(pid, field);
        GpuProcess {
            pid,
            from_proc: false,
            partition: self.memory.keys().find_map(|ids| mig.row_of(*ids)),
            kind: kinds.join("+"),
            memory: memory.ok_or_else(|| Absence::because("the driver does not know it, as under WSL")),
            utilization: mean(|sample| sample.smUtil),
            encoder: mean(|sample| sample.encUtil),
            decoder: mean(|sample| sample.decUtil),
        }
    }
}
