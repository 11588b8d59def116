//! One physical GPU, and the order in which it is read.

use std::path::PathBuf;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::calls::Gpu;
use super::errors::{ReadPass, fatal, may_be_fatal, proves_fault};
use super::identity::Identity;
use super::links::Links;
use super::mig::Mig;
use super::pcie::Throughput;
use super::processes::Processes;
use super::profile::Profiler;
use super::queries;
use super::query::Query;
use super::reasons::Features;
use super::sample_buffer;
use super::xids::Xids;
use crate::gpu::backend::{Device, DriverSettings, Fault, Reading, Xid, are_processes_due};
use crate::gpu::drm::sysfs::Folder;
use gpulse_model::catalogue::Pace;
use gpulse_model::catalogue::gpu::{DRIVER_VERSION, PARTITION_MODE, PCI_ADDRESS};
use gpulse_model::{Absence, ColumnSet, Row, TableKind};
use gpulse_os::read_text;

pub struct Card {
    gpu: Gpu,
    identity: Identity,
    queries: Vec<Query>,
    /// For each column, the position of the query that fills it.
    query_for: Vec<Option<u8>>,
    profiler: Profiler,
    throughput: Throughput,
    links: Links,
    mig: Mig,
    processes: Processes,
    xids: Xids,
    /// The file that says whether the GPU sleeps, if the kernel lets it.
    runtime_status: Option<PathBuf>,
    /// A fault that came with Xids. It waits for the next reading, because a fault cannot carry them.
    postponed: Option<Fault>,
}

impl Card {
    pub fn open(nvml: &'static Nvml, index: u32, settings: &DriverSettings, xids: Xids) -> Result<Self, Fault> {
        let roots = &settings.roots;
        let gpu = Gpu::at(nvml, index).map_err(|error| fatal(&error))?;
        let identity = Identity::read(&gpu, index)?;
        let device = identity.row.text(PCI_ADDRESS).map(|pci| roots.sys.join(format!("bus/pci/devices/{pci}")));
        // Of two queries for a column, the first counts.
        let mut queries: Vec<_> =
            settings.uses_sample_buffer.then(sample_buffer::queries).into_iter().flatten().collect();
        queries.extend(queries::common());
        queries.extend(match identity.is_unified() {
            true => queries::unified(roots.proc.join("meminfo")),
            false => queries::discrete(device.clone().map(Folder::new)),
        });
        let filling = |column| (0..).zip(&queries).find(|(_, it)| it.columns.contains(&column)).map(|(at, _)| at);
        let query_for = TableKind::GPU.columns().map(filling).collect();
        let power = device.map(|device| device.join("power"));
        let sleeps = |power: &PathBuf| read_text(power.join("control")).is_ok_and(|mode| mode.starts_with("auto"));

        let mut pass = ReadPass::default();
        let mut card = Self {
            queries,
            query_for,
            profiler: Profiler::of_gpu(),
            throughput: Throughput::new(index as usize),
            links: Links::default(),
            mig: Mig::new(&gpu, identity.row.id, &mut pass),
            processes: Processes::new(identity.row.text(DRIVER_VERSION), &roots.proc),
            xids,
            runtime_status: power.filter(sleeps).map(|power| power.join("runtime_status")),
            postponed: None,
            identity,
            gpu,
        };
        card.xids.drain(&card.gpu, &mut pass);
        pass.fault.map_or(Ok(card), Err)
    }

    fn is_suspended(&self) -> bool {
        let status = self.runtime_status.as_ref().and_then(|file| read_text(file).ok());
        status.is_some_and(|status| status.starts_with("suspend"))
    }

    /// Reads the MIG layout again. Switching MIG on or off changes what the GPU refuses, so that is forgotten then.
    fn scan(&mut self, pass: &mut ReadPass) {
        let before = self.mig.enabled.clone();
        self.mig.scan(&self.gpu, pass);
        if self.mig.enabled.is_ok() && self.mig.enabled != before {
            for query in &mut self.queries {
                query.reset();
            }
            self.links.reset();
            self.processes.reset();
            self.profiler = Profiler::of_gpu();
        }
    }

    fn gpu_row(&mut self, pass: &mut ReadPass, due: &ColumnSet) -> Row {
        if due.of(TableKind::GPU).any(|column| matches!(column.definition().pace, Pace::Slow | Pace::Full)) {
            self.identity.complete(&self.gpu, pass);
        }
        let mut row = self.identity.row.clone();
        let mut asked: Vec<_> = due.of(TableKind::GPU).filter_map(|column| self.query_for[column.index()]).collect();
        asked.sort_unstable();
        asked.dedup();
        for at in asked {
            self.queries[usize::from(at)].read_due(&self.gpu, pass, due, &mut row);
        }
        for (column, mean) in self.profiler.read(&self.gpu, pass, due) {
            row.set(column, mean);
        }
        if !self.identity.is_unified() {
            self.throughput.read(&self.gpu, pass, due, &mut row);
        }
        row
    }

    /// The GPU's row, with a MIG layout that is fresh enough for what is due.
    fn gpu_row_and_layout(&mut self, pass: &mut ReadPass, due: &ColumnSet) -> Row {
        let wants_layout = are_processes_due(due) || due.contains(PARTITION_MODE) || self.mig.is_outdated(due);
        let was_off = self.mig.enabled == Ok(false);
        if wants_layout && !was_off {
            self.scan(pass);
        }
        let mut row = self.gpu_row(pass, due);
        if wants_layout && was_off && !self.mig.is_still_off(&row) {
            self.scan(pass);
        }
        if due.contains(PARTITION_MODE) {
            row.set(PARTITION_MODE, self.mig.enabled.clone().map(|on| if on { "mig" } else { "none" }));
        }
        row
    }

    /// The fault of a GPU that also fails the two simplest calls. A dead GPU often gives only "unknown error".
    fn cross_check(&self) -> Option<Fault> {
        let is_grave = |error: &NvmlError| may_be_fatal(error) || proves_fault(error);
        self.gpu.temperature().err().filter(is_grave)?;
        self.gpu.memory().err().filter(is_grave).map(|error| fatal(&error))
    }
}

impl Device for Card {
    fn identity(&self) -> &Row {
        &self.identity.row
    }

    fn read(&mut self, due: &ColumnSet) -> Result<Reading, Fault> {
        if let Some(fault) = self.postponed.take() {
            return Err(fault);
        }
        if self.is_suspended() {
            self.throughput.stop();
            return Err(Fault::Suspended);
        }
        let mut pass = ReadPass::default();
        let mut events = self.xids.drain(&self.gpu, &mut pass);
        let processes_due = are_processes_due(due);
        let mut gpu = self.gpu_row_and_layout(&mut pass, due);
        let mut links = self.links.read(&self.gpu, &mut pass, due, &mut gpu);
        let mut partitions = match processes_due || due.touches(TableKind::PARTITION) {
            true => self.mig.rows(&self.gpu, &mut pass, due),
            false => Vec::new(),
        };
        let processes = match processes_due {
            true => self.processes.read(&self.gpu, &self.mig, &mut pass, due),
            false => Err(Absence::NotRead),
        };
        let features = Features { identity: &self.identity.row, mig: self.mig.enabled == Ok(true) };
        for row in partitions.iter_mut().chain(&mut links).chain([&mut gpu]) {
            features.explain(row, due);
        }

        let fault = if pass.needs_cross_check() { self.cross_check() } else { pass.fault };
        if fault.is_some() {
            // The Xid that explains the fault may have come during this reading.
            events.extend(self.xids.drain_again(&self.gpu));
        }
        match fault {
            Some(fault) if events.is_empty() => return Err(fault),
            fault => self.postponed = fault,
        }
        let xids = events.iter().map(|event| Xid { kind: event.kind, partition: self.mig.row_of(event.instance) });
        Ok(Reading { gpu, partitions, links, processes, xids: xids.collect() })
    }
}
