//! MIG devices, as rows of the `gpu-partition` table.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::NVML_DEVICE_MIG_ENABLE;

use super::calls::Gpu;
use super::errors::{NvmlResult, ReadPass, Retry, absence, is_refusal};
use super::profile::Profiler;
use super::query::{Query, several};
use gpulse_model::catalogue::partition::*;
use gpulse_model::catalogue::{Pace, gpu};
use gpulse_model::{Absence, Column, ColumnSet, Row, RowId, TableKind};

/// How long a layout is trusted by readings that do not go through a MIG device's handle.
const LAYOUT_MAX_AGE: Duration = Duration::from_secs(5);

/// How long MIG is taken to be off while the GPU gives a utilization, which under MIG it does not.
const OFF_MAX_AGE: Duration = Duration::from_secs(300);

/// One MIG device: a compute instance within a GPU instance.
pub struct Instance {
    pub device: Gpu,
    pub ids: (u32, u32),
    identity: Row,
    memory: Query,
}

/// How one GPU is sliced.
pub struct Mig {
    parent: RowId,
    /// Whether MIG is on, as of the latest scan. While that is unknown `instances` are the last known.
    pub enabled: Result<bool, Absence>,
    pub instances: Vec<Instance>,
    /// By GPU instance.
    profilers: BTreeMap<u32, Profiler>,
    scanned: Instant,
    retry: Retry,
}

impl Mig {
    pub fn new(gpu: &Gpu, parent: RowId, pass: &mut ReadPass) -> Self {
        let (instances, profilers, retry) = Default::default();
        let mut mig = Self { parent, enabled: Ok(false), instances, profilers, scanned: Instant::now(), retry };
        mig.scan(gpu, pass);
        mig
    }

    /// Whether the layout must be read again before the `due` columns of the table are.
    ///
    /// After a re-slicing an old handle silently names another device, so whatever uses one needs a scan first.
    pub fn is_outdated(&self, due: &ColumnSet) -> bool {
        let frequent = |column: Column| matches!(column.definition().pace, Pace::Always | Pace::Sample);
        let aged = self.scanned.elapsed() >= LAYOUT_MAX_AGE || self.enabled.is_err();
        due.of(TableKind::PARTITION).any(|column| aged || !frequent(column))
    }

    /// Whether the GPU's `row` shows that MIG is still off. Asking for the mode costs more than the utilization does.
    pub fn is_still_off(&self, row: &Row) -> bool {
        self.enabled == Ok(false) && self.scanned.elapsed() < OFF_MAX_AGE && row.number(gpu::UTILIZATION).is_some()
    }

    pub fn scan(&mut self, gpu: &Gpu, pass: &mut ReadPass) {
        self.scanned = Instant::now();
        let found = match pass.ask(&mut self.retry, || gpu.mig_mode()) {
            Ok(mode) if mode.current == NVML_DEVICE_MIG_ENABLE => pass.ask_once(|| list(gpu, self.parent)).map(Some),
            Ok(_) | Err(Absence::Unsupported) => Ok(None),
            Err(unknown) => Err(unknown),
        };
        self.enabled = found.as_ref().map(Option::is_some).map_err(Clone::clone);
        let Ok(found) = found.map(Option::unwrap_or_default) else { return };

        // Counters of a GPU instance that was made anew cannot be compared with those from before.
        let unchanged = |old: &&Instance| found.iter().any(|new| new.identity.id == old.identity.id);
        let kept: Vec<_> = self.instances.iter().filter(unchanged).map(|instance| instance.ids.0).collect();
        self.profilers.retain(|gpu_instance, _| kept.contains(gpu_instance));
        self.instances = found;
    }

    /// The row of the MIG device that has these ids. An unknown compute instance stands for the GPU instance's first.
    pub fn row_of(&self, ids: (u32, u32)) -> Option<RowId> {
        let matches = |instance: &&Instance| instance.ids == ids || (instance.ids.0, u32::MAX) == ids;
        self.instances.iter().find(matches).map(|instance| instance.identity.id)
    }

    pub fn rows(&mut self, gpu: &Gpu, pass: &mut ReadPass, due: &ColumnSet) -> Vec<Row> {
        let mut profiles = BTreeMap::new();
        let row = |instance: &mut Instance| {
            let mut row = instance.identity.clone();
            let gpu_instance = instance.ids.0;
            if let Err(unknown) = &self.enabled {
                let readings = due.of(TableKind::PARTITION).filter(|column| column.definition().pace != Pace::Always);
                for column in readings {
                    row.set(column, unknown.clone());
                }
                return row;
            }
            if profiles.contains_key(&gpu_instance) {
                let shared = instance.memory.columns.iter().filter(|column| due.contains(**column));
                let reason = "it stands on the first MIG device of this GPU instance, which shares it";
                for column in shared {
                    row.set(*column, Absence::because(reason));
                }
            } else {
                instance.memory.read_due(&instance.device, pass, due, &mut row);
            }
            let profiler = self.profilers.entry(gpu_instance).or_insert_with(|| Profiler::of_instance(gpu_instance));
            for (column, mean) in profiles.entry(gpu_instance).or_insert_with(|| profiler.read(gpu, pass, due)) {
                row.set(*column, mean.clone());
            }
            row
        };
        self.instances.iter_mut().map(row).collect()
    }
}

fn list(gpu: &Gpu, parent: RowId) -> NvmlResult<Vec<Instance>> {
    let slots = gpu.mig_device_count()?;
    let instances = (0..slots.min(64)).map(|slot| describe(gpu.mig_device(slot)?, parent, slot, slots));
    // A slot can be empty, emptied while it is read, or closed to this container.
    let vacant = |error: &NvmlError| matches!(error, NvmlError::NotFound) || is_refusal(error);
    instances.filter(|instance| !instance.as_ref().is_err_and(vacant)).collect()
}

fn describe(device: Gpu, parent: RowId, slot: u32, slots: u32) -> NvmlResult<Instance> {
    let uuid = device.uuid()?;
    let ids = device.instance_ids()?;
    let attributes = device.attributes().map_err(|error| absence(&error));
    let named = device.name().ok().and_then(|name| Some(name.rsplit_once("MIG ")?.1.to_owned()));
    let shape = named.map(Ok).unwrap_or_else(|| {
        let size = attributes.as_ref().map_err(Clone::clone)?;
        let whole = format!("{}g.{}gb", size.gpu_instance_slice_count, size.memory_size_mb.div_ceil(1024));
        let divided = size.compute_instance_slice_count < size.gpu_instance_slice_count;
        Ok(if divided { format!("{}c.{whole}", size.compute_instance_slice_count) } else { whole })
    });
    // A GPU has as many compute slices as it has slots.
    let share = attributes.map(|size| f64::from(size.compute_instance_slice_count) / f64::from(slots));

    let mut identity = Row::new(TableKind::PARTITION, RowId::new(TableKind::PARTITION, &uuid));
    identity.set(GPU, parent).set(INDEX, f64::from(slot)).set(UUID, uuid).set(SHAPE, shape).set(SHARE, share);
    identity.set(GPU_INSTANCE, f64::from(ids.0)).set(COMPUTE_INSTANCE, f64::from(ids.1));
    let memory = several([MEMORY_TOTAL, MEMORY_USED, MEMORY_FREE], |device| {
        device.memory().map(|memory| [memory.total, memory.used, memory.free])
    });
    Ok(Instance { device, ids, identity, memory })
}
