//! The calls that fill a list of processes. A list can grow between asking for its size and fetching it.

use std::time::Duration;

use gpulse_model::Timestamp;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::nvmlProcessUtilizationSample_t;

use super::calls::Gpu;
use super::errors::{NvmlResult, OrOlder};

/// The sizes of an entry: without MIG ids, with them, and with the further field that some R535 drivers write.
const NARROW: usize = 16;
const USUAL: usize = 24;
const WIDE: usize = 32;

#[derive(Clone, Copy)]
pub enum Kind {
    Compute,
    Graphics,
    Mps,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Compute, Self::Graphics, Self::Mps];

    pub fn name(self) -> &'static str {
        ["compute", "graphics", "mps"][self as usize]
    }
}

/// One context of a process.
pub struct Entry {
    pub pid: u32,
    /// All ones where the driver does not know.
    pub memory: u64,
    /// The GPU instance and compute instance, or all ones.
    pub instance: (u32, u32),
}

/// Calls `fetch` with ever more zeroed room until the list fits, and returns all the room and the count.
pub fn fetch_all<T: Copy>(blank: T, fetch: impl Fn(&mut u32, *mut T) -> NvmlResult<()>) -> NvmlResult<(Vec<T>, usize)> {
    let mut capacity = 128;
    for _ in 0..8 {
        let (mut room, mut count) = (vec![blank; capacity], capacity as u32);
        match fetch(&mut count, room.as_mut_ptr()) {
            Err(NvmlError::InsufficientSize(_)) => capacity = (capacity.max(count as usize) * 2).min(1 << 18),
            outcome => return outcome.map(|()| (room, capacity.min(count as usize))),
        }
    }
    Err(NvmlError::InsufficientSize(None))
}

/// The processes of one kind. `r535` says that the driver is of the branch whose entries can be wide.
pub fn list(gpu: &Gpu, kind: Kind, r535: bool) -> NvmlResult<Vec<Entry>> {
    let nvml = gpu.nvml();
    let device = gpu.raw();
    macro_rules! fetch {
        ($function:ident, $size:expr) => {
            // SAFETY: there is room for `count` entries of the widest layout, aligned as all of them need.
            fetch_all([0u64; WIDE / 8], |count, room| unsafe { call!(nvml, $function(device, count, room.cast())) })
                .map(|(room, count)| (room, count, $size))
        };
    }
    let (room, count, size) = match kind {
        Kind::Compute => fetch!(nvmlDeviceGetComputeRunningProcesses_v3, USUAL)
            .or_older(|| fetch!(nvmlDeviceGetComputeRunningProcesses_v2, USUAL))
            .or_older(|| fetch!(nvmlDeviceGetComputeRunningProcesses, NARROW)),
        Kind::Graphics => fetch!(nvmlDeviceGetGraphicsRunningProcesses_v3, USUAL)
            .or_older(|| fetch!(nvmlDeviceGetGraphicsRunningProcesses_v2, USUAL))
            .or_older(|| fetch!(nvmlDeviceGetGraphicsRunningProcesses, NARROW)),
        Kind::Mps => fetch!(nvmlDeviceGetMPSComputeRunningProcesses_v3, USUAL)
            .or_older(|| fetch!(nvmlDeviceGetMPSComputeRunningProcesses_v2, USUAL))
            .or_older(|| fetch!(nvmlDeviceGetMPSComputeRunningProcesses, NARROW)),
    }?;
    let words = room.as_flattened();
    let size = if r535 && size == USUAL && is_wide(words, count) { WIDE } else { size };
    let entry = |words: &[u64]| Entry {
        pid: halves(words[0]).0,
        memory: words[1],
        instance: words.get(2).map_or((u32::MAX, u32::MAX), |ids| halves(*ids)),
    };
    Ok(words.chunks_exact(size / 8).take(count).map(entry).collect())
}

/// The two 32-bit fields that lie in a word, in the order of their addresses.
fn halves(word: u64) -> (u32, u32) {
    let low = word as u32;
    let high = (word >> 32) as u32;
    if cfg!(target_endian = "little") { (low, high) } else { (high, low) }
}

/// Wide entries reach past the end of as many usual ones, or leave a zero where the second usual one has its PID.
fn is_wide(words: &[u64], count: usize) -> bool {
    let overran = words[count * USUAL / 8..count * WIDE / 8].iter().any(|word| *word != 0);
    count > 1 && (overran || halves(words[USUAL / 8]).0 == 0)
}

/// The start of the last `window` as the driver stamps its samples: in microseconds, by the wall clock as it is set now.
pub fn start_of(window: Duration) -> u64 {
    Timestamp::now().0.saturating_sub(window.as_nanos() as u64) / 1000
}

/// The samples of the processes that did any work after `since`, in microseconds of Unix time.
pub fn utilization(gpu: &Gpu, since: u64) -> NvmlResult<Vec<nvmlProcessUtilizationSample_t>> {
    let blank = nvmlProcessUtilizationSample_t { pid: 0, timeStamp: 0, smUtil: 0, memUtil: 0, encUtil: 0, decUtil: 0 };
    // SAFETY: there is room for `count` samples.
    let fetch = |count: &mut u32, room| unsafe {
        call!(gpu.nvml(), nvmlDeviceGetProcessUtilization(gpu.raw(), room, count, since))
    };
    match fetch_all(blank, fetch) {
        Err(NvmlError::NotFound) => Ok(Vec::new()),
        outcome => outcome.map(|(room, count)| room[..count].to_vec()),
    }
}
