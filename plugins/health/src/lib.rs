//! Each GPU's health, its Xid errors, and an event on each change.
//!
//! The checks (`readings`, `links`, `fabric`, `pcie`) and the drivers' `events` raise causes (`cause`), which stay in the
//! GPU's `record` until a reading, time or one of the `resets` ends them. The `rules` say how bad each is, and the worst
//! is the status in the `report`.

mod cause;
mod events;
mod fabric;
mod holders;
mod links;
mod pcie;
mod readings;
mod record;
mod report;
mod resets;
mod rules;
mod saved;
mod totals;
mod xid;

use std::time::Duration;

use cause::{Cause, Status};
use events::{Event, EventTable, KernelLog};
use gpulse_plugin::GpuIdentity;
use gpulse_plugin::prelude::*;
use record::Record;
use rules::Rules;
use saved::Saved;

/// How long a GPU that is not listed is remembered. It may be back once its driver has started.
const FORGET_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

struct Health {
    rules: Rules,
    gpus: Table,
    gpu: GpuIdentity,
    device: readings::DeviceChecks,
    links: links::LinkChecks,
    fabric: fabric::FabricChecks,
    pcie: pcie::PcieChecks,
    resets: resets::ResetDetector,
    holders: holders::HolderLookup,
    events: EventTable,
    log: KernelLog,
    report: report::Report,
    saved: Saved,
}

impl Health {
    fn follow(&mut self, gpu: &Row, record: &mut Record, events: &[Event], logged: &[Event], tick: &Tick) {
        let now = tick.time();
        let rules = &self.rules;
        let labels = self.gpu.of(gpu);
        let state = self.device.state(gpu);
        let is_up = self.device.is_up(gpu);
        let is_its = |event: &&Event| event.concerns(gpu.id(), self.device.is_nvidia(gpu));
        let before = record.faults.clone();
        record.id = self.gpu.id(gpu);
        record.listed = now;

        // A reset cures only what came before it, so the order matters.
        self.resets.follow(gpu, state, record, rules, tick);
        self.holders.follow(gpu, record, now);
        self.log
            .catch_up(logged.iter().filter(is_its), record, rules, now, |age| self.resets.is_counter_younger(gpu, age));
        if is_up == Some(true) {
            record.lapse(rules, now);
            self.resets.follow_recovery(gpu, record, rules, now);
            self.links.examine(gpu, record, rules, now);
            self.fabric.examine(gpu, record, now);
        }
        self.device.examine(gpu, record, rules, tick);
        self.pcie.examine(gpu, record, tick);
        for event in events.iter().filter(is_its) {
            if event.gpu == Some(gpu.id()) {
                let holder = |record: &Record| self.holders.of(gpu.id(), event.partition, record);
                self.report.event(event, &labels, record, rules, now, holder);
            }
            event.apply(record, rules, now, Duration::ZERO);
        }
        resets::apply_cleared(record, rules, now);
        record.faults.retain(|cause, fault| rules.of(*cause, fault.severity).status != Status::Ok);
        self.holders.attribute(gpu.id(), record);
        report::announce_changes(&labels, &before, record, rules);

        if tick.is_full() {
            self.report.presence(&labels, state, is_up);
            if is_up.is_some() && (!record.faults.is_empty() || self.device.has_answered(gpu)) {
                self.report.status(&labels, record, rules);
            }
        }
    }
}

impl Derive for Health {
    fn describe(manifest: &Manifest) -> Result<()> {
        Rules::describe(manifest)
    }

    fn start(settings: &Settings) -> Result<Self> {
        let gpus = Table::open("gpu")?;
        // An Xid announces a change of what is read this seldom, and after any event the host reads it again at once.
        let seldom = match Period::slow()? {
            Period::Every(period) => Period::Every(period * 3),
            other => other,
        };
        let announced = gpus.at(seldom);
        Ok(Self {
            rules: Rules::load(settings)?,
            gpu: GpuIdentity::open(&gpus)?,
            device: readings::DeviceChecks::open(&gpus, &announced)?,
            links: links::LinkChecks::open(&gpus, seldom)?,
            fabric: fabric::FabricChecks::open(&announced)?,
            pcie: pcie::PcieChecks::open(&gpus)?,
            resets: resets::ResetDetector::open(&gpus, &announced)?,
            holders: holders::HolderLookup::open(&gpus)?,
            events: EventTable::open(&Table::open("event")?)?,
            log: KernelLog::open()?,
            report: report::Report::declare()?,
            saved: Saved::default(),
            gpus,
        })
    }

    fn tick(&mut self, tick: &Tick) -> Result<()> {
        let now = tick.time();
        let mut records = std::mem::take(&mut self.saved).into_records();
        for record in records.values_mut() {
            record.begin_tick(tick);
        }
        let gpus = self.gpus.rows();
        let events = self.events.read();
        let logged = self.log.events.read();
        self.links.begin_tick(tick);
        for gpu in gpus.clone() {
            self.follow(&gpu, records.entry(gpu.id()).or_default(), &events, &logged, tick);
        }

        // The kernel log also names switches, and cards that are not listed. They share a record that has no row.
        for event in events.iter().filter(|event| gpus.by_id(event.gpu).is_none()) {
            let record = records.entry(0).or_default();
            record.id = "unknown".into();
            record.listed = now;
            let switch = event.address.as_deref().filter(|_| event.kind == "sxid");
            let labels = Attributes::new().with("hw.id", switch.unwrap_or("unknown"));
            self.report.event(event, &labels, record, &self.rules, now, |_| None);
        }

        // The row of a missing GPU goes when the GPU is found.
        records.retain(|id, record| {
            let is_found = gpus.by_id(*id).is_none() && record.faults.contains_key(&Cause::Missing);
            if is_found {
                let before = std::mem::take(&mut record.faults);
                report::announce_changes(&Attributes::new().with("hw.id", &record.id), &before, record, &self.rules);
            }
            !is_found && now.abs_diff(record.listed) <= FORGET_AFTER
        });
        let is_calm = |gpu: Row| records.get(&gpu.id()).is_none_or(|record| record.faults.is_empty());
        let is_calm = gpus.clone().all(is_calm);
        self.saved = Saved::V3(records);
        self.resets.end_tick(is_calm, tick)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

derive_plugin!(Health);

#[cfg(test)]
mod tests;
