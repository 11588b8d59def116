//! What each GPU and each owner got out of its time, and warnings of stalls, lag and memory that will run out.
//!
//! Utilization is read on every sample, and the rest at the end of each window (`devices`). A window gets one
//! `activity`, and its seconds go to the device (`gpus`) and, divided into `holds`, to its `owners`.

mod activity;
mod clocks;
mod counters;
mod devices;
mod gpus;
mod growth;
mod holds;
mod jobs;
mod lag;
mod memory;
mod owners;
mod stall;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeMap;
use std::time::Duration;

use clocks::RatedClocks;
use counters::Span;
use devices::{Devices, Samples};
use gpulse_plugin::Billed;
use gpulse_plugin::prelude::*;
use gpulse_shares::{Shares, Window};
use gpus::{DeviceRecord, GpuSeries, RecentFlop};
use jobs::JobSeries;
use owners::{OwnerRecords, OwnerSeries};
use serde::{Deserialize, Serialize};

/// PCIe traffic is measured once a card without profiling counters may have spun for so many seconds.
const SUSPECT_AFTER: f64 = 60.0;

struct Efficiency {
    devices: Devices,
    shares: Shares,
    gpus: GpuSeries,
    owners: OwnerSeries,
    jobs: JobSeries,
    saved: Saved,
}

/// A case for each layout, so that a later version can still read this one.
#[derive(Serialize, Deserialize)]
enum Saved {
    V1(Memory),
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    span: Span,
    billed: Billed,
    gpus: BTreeMap<RowId, (Samples, RecentFlop)>,
    devices: BTreeMap<RowId, DeviceRecord>,
    owners: OwnerRecords,
}

impl Efficiency {
    fn close_window(&mut self, tick: &Tick) -> Result<()> {
        let Saved::V1(memory) = &mut self.saved;
        let span = std::mem::take(&mut memory.span);
        let window = Window { seconds: span.observed + span.missed, now: memory.billed.now() };
        let rows = self.devices.gpus();
        memory.gpus.retain(|id, _| rows.by_id(*id).is_some());
        let mut gpus = Vec::new();
        for gpu in rows.clone() {
            let (samples, recent) = memory.gpus.entry(gpu.id()).or_default();
            let devices = self.devices.close(&gpu, samples, span.observed, tick);
            let labels = self.devices.labels(&gpu);
            self.gpus.record_flop(&labels, &devices, recent, span);
            gpus.push((devices, self.shares.of(&gpu, window, &mut memory.billed), labels));
        }

        let mut before = std::mem::take(&mut memory.devices);
        let mut all_holds = Vec::new();
        for (devices, shares, labels) in &gpus {
            for device in devices {
                let mut record = before.remove(&device.id).unwrap_or_default();
                let activity = record.activity(device, span);
                let holds = holds::divide(device, activity, shares, labels);
                self.gpus.record(device, activity, &holds, &mut record, span);
                memory.devices.insert(device.id, record);
                all_holds.extend(holds);
            }
        }
        let now = tick.time().as_secs_f64();
        self.owners.record(all_holds, !gpus.is_empty(), &mut memory.owners, span, now);
        let intervals = rows.flat_map(|gpu| self.shares.intervals.on(gpu.id()));
        self.jobs.follow(intervals.clone(), &memory.owners, now);
        if tick.is_full() {
            self.jobs.record(intervals, now);
        }
        if memory.devices.values().any(|record| record.suspected >= SUSPECT_AFTER) {
            self.devices.read_pcie()?;
        }
        Ok(())
    }
}

impl Derive for Efficiency {
    fn describe(manifest: &Manifest) -> Result<()> {
        let every = "How often the profiling counters, the clock and the processes are read. Unset, it is the slow \
                     pace, and every sample of a recording.";
        manifest.setting(Setting::new("every", None::<Duration>, every))?;
        manifest.setting(RatedClocks::setting())?;
        for (name, minutes, about) in [
            ("stall_after", 5, "How long an owner that has computed must only spin before it has stalled."),
            ("lag_after", 10, "How long a GPU must be behind its owner's others before it lags."),
            ("memory_horizon", 120, "How long before memory runs out the warning can come."),
        ] {
            manifest.setting(Setting::new(name, Duration::from_secs(60 * minutes), about))?;
        }
        Ok(())
    }

    fn start(settings: &Settings) -> Result<Self> {
        let resource = Table::open("resource")?;
        let export_interval = resource.number("export.interval")?;
        let own = resource.rows().next().ok_or("the `resource` table is empty")?;
        // A recorded mean covers one sample only, so none may be left out.
        let is_replay = gpulse_plugin::is_replay()?;
        let export_interval = own.get(export_interval).ok_or("no export interval")?;
        let every = settings.get::<Option<Duration>>("every")?.map(Period::Every);
        let (period, rare) = match every.or(is_replay.then_some(Period::Sample)) {
            Some(period) => (period, period),
            // Other plugins have the rare readings taken on full ticks anyway.
            None => (Period::slow()?, Period::Full),
        };

        let seconds = |name: &str| match settings.get::<Duration>(name)? {
            Duration::ZERO => Err(format!("`{name}` is 0; it must be a length of time, such as \"5m\"").into()),
            length => Result::<f64>::Ok(length.as_secs_f64()),
        };
        let rated_clocks = RatedClocks::new(&settings.get::<Vec<String>>("rated_clocks")?)?;
        let gpus = Table::open("gpu")?;
        let mut devices = Devices::open(&gpus, period, rare, rated_clocks)?;
        if is_replay {
            devices.read_pcie()?;
        }
        Ok(Self {
            devices,
            shares: Shares::open(&gpus, period)?,
            gpus: GpuSeries::declare(export_interval, seconds("memory_horizon")?)?,
            owners: OwnerSeries::declare(seconds("stall_after")?, seconds("lag_after")?)?,
            jobs: JobSeries::open(&resource)?,
            saved: Saved::V1(Memory::default()),
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let Saved::V1(memory) = &mut self.saved;
        // A new agent's counters start at zero, so an earlier one's unfinished window is not theirs.
        if tick.elapsed().is_zero() {
            memory.span = Span::default();
            memory.gpus.clear();
        }
        match tick.observed() {
            Some(observed) => memory.span.observed += observed.as_secs_f64(),
            None => memory.span.missed += tick.elapsed().as_secs_f64(),
        }
        self.shares.intervals.advance(tick, &mut memory.billed);
        for gpu in self.devices.gpus() {
            self.devices.sample(&gpu, &mut memory.gpus.entry(gpu.id()).or_default().0, tick);
        }
        if self.devices.are_read(tick) {
            self.close_window(tick)?;
        }
        self.shares.end_tick(tick)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(Efficiency);
