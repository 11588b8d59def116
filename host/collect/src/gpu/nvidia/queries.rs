//! Which call fills which column of the `gpu` table.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use nvml_wrapper::enum_wrappers::device::EccCounter::{Aggregate, Volatile};
use nvml_wrapper::enum_wrappers::device::MemoryError::{Corrected, Uncorrected};
use nvml_wrapper::enum_wrappers::device::{Clock, PerformancePolicy, TemperatureThreshold as Threshold};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::NVML_POWER_SCOPE_MODULE;
use nvml_wrapper_sys::bindings::field_id::*;

use super::calls::Gpu;
use super::errors::{NvmlResult, OrOlder, is_refusal};
use super::query::{Query, one, several};
use super::units::{Number, flag, mega, milli, nano, percent, plain};
use super::{fabric, links};
use crate::gpu::drm::link::{AER_SEVERITIES, aer_errors};
use crate::gpu::drm::sysfs::Folder;
use gpulse_model::catalogue::gpu::*;
use gpulse_model::{Absence, Column};

/// The readings that every kind of GPU is asked for in the same way.
pub fn common() -> Vec<Query> {
    vec![
        several([UTILIZATION, UTILIZATION_MEMORY], |gpu| {
            gpu.utilization_rates().map(|rates| [rates.gpu, rates.memory].map(percent))
        }),
        one(UTILIZATION_ENCODER, |gpu| Ok(percent(gpu.encoder_utilization()?.utilization))),
        one(UTILIZATION_DECODER, |gpu| Ok(percent(gpu.decoder_utilization()?.utilization))),
        one(UTILIZATION_JPEG, |gpu| gpu.jpeg_utilization().map(percent)),
        one(TEMPERATURE, Gpu::temperature),
        one(TEMPERATURE_MEMORY, |gpu| gpu.field(NVML_FI_DEV_MEMORY_TEMP).and_then(nonzero)),
        one(TEMPERATURE_LIMIT_SLOWDOWN, |gpu| nonzero(plain(gpu.temperature_threshold(Threshold::Slowdown)?))).fixed(),
        one(TEMPERATURE_LIMIT_SHUTDOWN, |gpu| nonzero(plain(gpu.temperature_threshold(Threshold::Shutdown)?))).fixed(),
        one(TEMPERATURE_MEMORY_LIMIT, |gpu| nonzero(plain(gpu.temperature_threshold(Threshold::MemoryMax)?))).fixed(),
        one(TEMPERATURE_MARGIN, |gpu| gpu.temperature_margin().map(plain)),
        one(TEMPERATURE_MARGIN_SLOWDOWN, |gpu| gpu.field(NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT)).fixed(),
        one(TEMPERATURE_MARGIN_SHUTDOWN, |gpu| gpu.field(NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT)).fixed(),
        one(FAN_SPEED, |gpu| gpu.fan_speed(0).map(fan_share)),
        one(FAN_RPM, |gpu| gpu.fan_speed_rpm(0).map(plain)),
        one(POWER, |gpu| gpu.power_usage().map(milli)),
        one(POWER_MODULE, |gpu| {
            let milliwatts = gpu.scoped_field(NVML_FI_DEV_POWER_AVERAGE, NVML_POWER_SCOPE_MODULE)?;
            nonzero(milliwatts.map(|milliwatts| milliwatts / 1e3))
        }),
        one(POWER_LIMIT, |gpu| gpu.enforced_power_limit().map(milli)),
        one(POWER_LIMIT_CONFIGURED, |gpu| gpu.power_management_limit().map(milli)),
        one(POWER_LIMIT_DEFAULT, |gpu| gpu.power_management_limit_default().map(milli)).fixed(),
        one(POWER_LIMIT_MAX, |gpu| Ok(milli(gpu.power_management_limit_constraints()?.max_limit))).fixed(),
        one(ENERGY, |gpu| gpu.total_energy_consumption().map(milli)),
        one(CLOCK_GRAPHICS, |gpu| gpu.clock_info(Clock::Graphics).map(mega)),
        one(CLOCK_SM, |gpu| gpu.clock_info(Clock::SM).map(mega)),
        one(CLOCK_MEMORY, |gpu| gpu.clock_info(Clock::Memory).map(mega)),
        one(CLOCK_GRAPHICS_MAX, |gpu| gpu.max_clock_info(Clock::Graphics).map(mega)).fixed(),
        one(CLOCK_MEMORY_MAX, |gpu| gpu.max_clock_info(Clock::Memory).map(mega)).fixed(),
        throttle_reasons(),
        one(THROTTLE_TIME_POWER, |gpu| time_slowed(gpu, PerformancePolicy::Power, NVML_FI_DEV_PERF_POLICY_POWER)),
        one(THROTTLE_TIME_THERMAL, |gpu| time_slowed(gpu, PerformancePolicy::Thermal, NVML_FI_DEV_PERF_POLICY_THERMAL)),
        fabric::query(),
        one(INTERCONNECT_RECEIVED, |gpu| {
            link_traffic(gpu, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES)
        }),
        one(INTERCONNECT_TRANSMITTED, |gpu| {
            link_traffic(gpu, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES)
        }),
        one(ECC_ENABLED, |gpu| Ok(gpu.is_ecc_enabled()?.currently_enabled)),
        one(ECC_CORRECTED, |gpu| gpu.total_ecc_errors(Corrected, Volatile).map(plain)),
        one(ECC_UNCORRECTED, |gpu| gpu.total_ecc_errors(Uncorrected, Volatile).map(plain)),
        one(ECC_CORRECTED_LIFETIME, |gpu| gpu.total_ecc_errors(Corrected, Aggregate).map(plain)),
        one(ECC_UNCORRECTED_LIFETIME, |gpu| gpu.total_ecc_errors(Uncorrected, Aggregate).map(plain)),
        one(ECC_SRAM_THRESHOLD_EXCEEDED, |gpu| gpu.sram_threshold_exceeded().map(flag)),
        several([REPAIR_CHANNEL_PENDING, REPAIR_TPC_PENDING], |gpu| Ok(gpu.pending_repairs()?.map(flag))),
        several([ROWS_REMAPPED_CORRECTED, ROWS_REMAPPED_UNCORRECTED, ROWS_PENDING, ROWS_FAILED], |gpu| {
            let [corrected, uncorrected, pending, failed] = gpu.remapped_rows()?;
            Ok([plain(corrected), plain(uncorrected), flag(pending), flag(failed)])
        }),
        one(PAGES_RETIRED, |gpu| sum(gpu.fields([(NVML_FI_DEV_RETIRED_SBE, 0), (NVML_FI_DEV_RETIRED_DBE, 0)])?)),
        one(PAGES_PENDING, |gpu| gpu.are_pages_pending_retired()),
        one(RECOVERY_ACTION, |gpu| Ok(gpu.field(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)?.map(recovery_action))),
        one(VGPU_LICENSED, Gpu::is_licensed),
    ]
}

/// The further readings of a card that has its own memory and a PCIe link. `device` is its folder in sysfs.
pub fn discrete(device: Option<Folder>) -> Vec<Query> {
    vec![
        several([MEMORY_TOTAL, MEMORY_USED, MEMORY_FREE, MEMORY_RESERVED], |gpu| {
            gpu.memory().map(|memory| [memory.total, memory.used, memory.free, memory.reserved])
        }),
        one(PCIE_GENERATION, |gpu| gpu.current_pcie_link_gen().map(plain)),
        one(PCIE_GENERATION_MAX, |gpu| gpu.max_pcie_link_gen().map(plain)).fixed(),
        one(PCIE_WIDTH, |gpu| gpu.current_pcie_link_width().map(plain)),
        one(PCIE_WIDTH_MAX, |gpu| gpu.max_pcie_link_width().map(plain)).fixed(),
        one(PCIE_REPLAYS, |gpu| gpu.pcie_replay_counter().map(plain)),
        several([PCIE_ERRORS_CORRECTABLE, PCIE_ERRORS_NONFATAL, PCIE_ERRORS_FATAL], move |gpu| {
            pcie_errors(gpu, device.as_ref())
        }),
    ]
}

/// The GPU's own counts or, where it has none, the kernel's.
fn pcie_errors(gpu: &Gpu, device: Option<&Folder>) -> NvmlResult<[Number; 3]> {
    let fields = [
        NVML_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS,
        NVML_FI_DEV_PCIE_COUNT_NON_FATAL_ERROR,
        NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR,
    ];
    let own = gpu
        .fields(fields.map(|field| (field, 0)))
        .and_then(|counts| counts.into_iter().collect::<NvmlResult<Vec<_>>>());
    match (own, device.filter(|device| device.has("aer_dev_fatal"))) {
        (Err(error), Some(device)) if is_refusal(&error) => {
            Ok(AER_SEVERITIES.map(|severity| aer_errors(device, severity)))
        }
        (own, _) => own.map(|counts| std::array::from_fn(|at| counts[at].clone())),
    }
}

/// The further readings of a GPU that shares the node's memory. The PCIe link that NVML reports for it does not exist.
pub fn unified(meminfo: PathBuf) -> Vec<Query> {
    vec![several([MEMORY_TOTAL, MEMORY_USED, MEMORY_FREE], move |_| {
        Ok(match node_memory(&meminfo) {
            Ok((total, available)) => [total, total - available, available].map(Ok),
            Err(absence) => [(); 3].map(|()| Err(absence.clone())),
        })
    })]
}

/// The node's total and available bytes.
fn node_memory(meminfo: &Path) -> Result<(f64, f64), Absence> {
    let problem = |cause: String| Absence::because(format_args!("{}: {cause}; see --proc-root", meminfo.display()));
    let text = gpulse_os::read_text(meminfo).map_err(|error| problem(error.to_string()))?;
    let bytes = |key: &str| {
        let kibibytes = text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok());
        kibibytes.map(|kibibytes: f64| kibibytes * 1024.0).ok_or_else(|| problem(format!("no `{key}` line")))
    };
    Ok((bytes("MemTotal:")?, bytes("MemAvailable:")?))
}

/// A card without the sensor can answer 0.
fn nonzero(reading: Number) -> NvmlResult<Number> {
    if reading == Ok(0.0) { Err(NvmlError::NotSupported) } else { Ok(reading) }
}

/// NVML's 100 % is a noise limit, which a fan can pass.
fn fan_share(speed: u32) -> Number {
    percent(if speed <= 200 { speed.min(100) } else { speed })
}

fn throttle_reasons() -> Query {
    const BY_BIT: [Column; 11] = [
        THROTTLE_IDLE,
        THROTTLE_APPLICATION_CLOCKS,
        THROTTLE_POWER_CAP,
        THROTTLE_HW_SLOWDOWN,
        THROTTLE_SYNC_BOOST,
        THROTTLE_SW_THERMAL,
        THROTTLE_HW_THERMAL,
        THROTTLE_POWER_BRAKE,
        THROTTLE_DISPLAY_CLOCK,
        THROTTLE_BOARD_LIMIT,
        THROTTLE_RELIABILITY,
    ];
    /// The reasons that every driver reports.
    const CLASSIC: u64 = 0x1ff;
    let supported = OnceCell::new();
    several(BY_BIT, move |gpu| {
        let active = gpu.throttle_mask()?;
        let known = active | supported.get_or_init(|| gpu.supported_throttle_mask().unwrap_or(CLASSIC));
        let mask = if active == u64::from(u32::MAX) { plain(u32::MAX) } else { plain(active) };
        Ok(std::array::from_fn(|bit| match known >> bit & 1 {
            0 => Err(Absence::Unsupported),
            _ => mask.clone().map(|_| active >> bit & 1 == 1),
        }))
    })
}

fn time_slowed(gpu: &Gpu, policy: PerformancePolicy, field: u32) -> NvmlResult<Number> {
    let deprecated = gpu.violation_status(policy).map(|status| nano(status.violation_time));
    deprecated.or_older(|| Ok(gpu.field(field)?.map(|nanoseconds| nanoseconds / 1e9)))
}

/// Bytes over all links. Up to NVLink 4 the driver adds up KiB; NVLink 5 counts bytes for each link.
fn link_traffic(gpu: &Gpu, kibibytes: u32, bytes_on_link: u32) -> NvmlResult<Number> {
    const ALL_LINKS: u32 = u32::MAX;
    match gpu.scoped_field(kibibytes, ALL_LINKS) {
        Err(error) if is_refusal(&error) => sum(gpu.fields((0..links::count(gpu)?).map(|link| (bytes_on_link, link)))?),
        total => Ok(total?.map(|kibibytes| kibibytes * 1024.0)),
    }
}

/// Adds up the parts that the GPU has. If one of those fails so does the sum, which would otherwise be too low.
fn sum(parts: impl IntoIterator<Item = NvmlResult<Number>>) -> NvmlResult<Number> {
    let lacking = |part: &NvmlResult<Number>| matches!(part, Err(NvmlError::NotSupported | NvmlError::InvalidArg));
    let parts = parts.into_iter().filter(|part| !lacking(part)).collect::<NvmlResult<Vec<_>>>()?;
    if parts.is_empty() { Err(NvmlError::NotSupported) } else { Ok(parts.into_iter().sum()) }
}

pub fn recovery_action(code: f64) -> String {
    const ACTIONS: [&str; 8] = [
        "none",
        "reset",
        "reboot",
        "drain-p2p",
        "drain-and-reset",
        "recover-imex-domain",
        "bus-reset",
        "system-reboot",
    ];
    ACTIONS.get(code as usize).map_or_else(|| code.to_string(), ToString::to_string)
}
