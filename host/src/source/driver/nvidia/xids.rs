//! Xid errors, as NVML delivers them.

use std::mem::zeroed;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{EventSet, Nvml};
use nvml_wrapper_sys::bindings::{nvmlEventData_t, nvmlEventTypeXidCriticalError};

use super::calls::Gpu;
use super::errors::{Answer, OrOlder, Pass, Retry};

const XID: u64 = nvmlEventTypeXidCriticalError as u64;

/// A storm must not hold up the sample. The driver keeps the rest for the next.
const MOST_AT_ONCE: usize = 256;

/// One Xid, with the ids of the GPU instance and compute instance. Those are all ones where they do not apply.
pub struct Event {
    pub code: u64,
    pub instance: (u32, u32),
}

/// One GPU's subscription. Each GPU has its own, so that one that refuses costs the others nothing.
#[derive(Default)]
pub struct Xids {
    set: Option<EventSet<'static>>,
    retry: Retry,
}

impl Xids {
    /// The events since the last call. The first call subscribes.
    pub fn drain(&mut self, gpu: &Gpu, pass: &mut Pass) -> Vec<Event> {
        let Some(set) = &self.set else {
            self.set = pass.ask(&mut self.retry, || subscribe(gpu)).ok();
            return Vec::new();
        };
        // An empty queue says nothing about the GPU's health, so it does not count as an answer of `pass`.
        let mut waits = Pass::default();
        let events = std::iter::from_fn(|| waits.ask(&mut self.retry, || next(gpu.nvml(), set)).ok().flatten());
        let events = events.take(MOST_AT_ONCE).collect();
        pass.fault = pass.fault.take().or(waits.fault);
        events
    }
}

fn subscribe(gpu: &Gpu) -> Answer<EventSet<'static>> {
    let set = gpu.nvml().create_event_set()?;
    // SAFETY: both handles are live.
    unsafe { call!(gpu.nvml(), nvmlDeviceRegisterEvents(gpu.raw(), XID, set.handle())) }?;
    Ok(set)
}

/// Does not wait. nvml-wrapper's form of the call drops the instance ids, and takes code 999 for no code.
fn next(nvml: &Nvml, set: &EventSet) -> Answer<Option<Event>> {
    // SAFETY: the struct holds integers and a pointer that may be null.
    let mut data = nvmlEventData_t { gpuInstanceId: u32::MAX, computeInstanceId: u32::MAX, ..unsafe { zeroed() } };
    // SAFETY: the set is live, and each call fills at most this struct.
    let outcome = unsafe {
        call!(nvml, nvmlEventSetWait_v2(set.handle(), &mut data, 0))
            .or_older(|| call!(nvml, nvmlEventSetWait(set.handle(), &mut data, 0)))
    };
    match outcome {
        Err(NvmlError::Timeout) => Ok(None),
        Err(error) => Err(error),
        Ok(()) => Ok(Some(Event { code: data.eventData, instance: (data.gpuInstanceId, data.computeInstanceId) })),
    }
}
