//! Utilization as the mean of the samples that the driver has kept since the reading before.
//!
//! The plain call covers only the last second or less, so with rare readings it misses most of the time.

use std::cell::Cell;
use std::mem::zeroed;
use std::time::{Duration, Instant};

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::*;

use super::calls::Gpu;
use super::errors::{NvmlResult, is_refusal};
use super::process_list::{fetch_all, start_of};
use super::query::{Query, one};
use super::units::{Number, percent};
use gpulse_model::Column;
use gpulse_model::catalogue::gpu::{UTILIZATION, UTILIZATION_MEMORY};

pub fn queries() -> [Query; 2] {
    [
        query(UTILIZATION, nvmlSamplingType_enum_NVML_GPU_UTILIZATION_SAMPLES),
        query(UTILIZATION_MEMORY, nvmlSamplingType_enum_NVML_MEMORY_UTILIZATION_SAMPLES),
    ]
}

fn query(column: Column, kind: nvmlSamplingType_t) -> Query {
    let read_at = Cell::new(None::<Instant>);
    one(column, move |gpu| {
        let window = read_at.replace(Some(Instant::now())).map(|at| at.elapsed());
        match window.map_or(Err(NvmlError::NotFound), |window| mean(gpu, kind, window)) {
            Err(error) if matches!(error, NvmlError::NotFound) || is_refusal(&error) => gpu
                .utilization_rates()
                .map(|rates| percent(if column == UTILIZATION { rates.gpu } else { rates.memory })),
            mean => mean,
        }
    })
}

/// `NotFound` if the driver has no sample in the last `window`.
fn mean(gpu: &Gpu, kind: nvmlSamplingType_t, window: Duration) -> NvmlResult<Number> {
    let since = start_of(window);
    // SAFETY: the struct holds only numbers.
    let blank: nvmlSample_t = unsafe { zeroed() };
    let (room, count) = fetch_all(blank, |count, room| {
        let mut value_type = 0;
        // SAFETY: there is room for `count` samples.
        unsafe { call!(gpu.nvml(), nvmlDeviceGetSamples(gpu.raw(), kind, since, &mut value_type, count, room)) }?;
        (value_type == nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT).then_some(()).ok_or(NvmlError::NotSupported)
    })?;
    let recent = room[..count].iter().filter(|sample| sample.timeStamp > since);
    // SAFETY: the union was zeroed, and any bits are a valid number.
    let values: Vec<Number> = recent.map(|sample| percent(unsafe { sample.sampleValue.uiVal })).collect();
    let count = values.len() as f64;
    if values.is_empty() {
        Err(NvmlError::NotFound)
    } else {
        Ok(values.into_iter().sum::<Number>().map(|sum| sum / count))
    }
}
