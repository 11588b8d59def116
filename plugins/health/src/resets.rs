//! No reading says that a GPU was reset. These are the things that follow only from a reset.

use std::time::Duration;

use gpulse_plugin::OnDemand;
use gpulse_plugin::prelude::*;

use crate::cause::{Cause, Lapse, takes_a_reset};
use crate::record::{Boot, Record, ResetClues};
use crate::rules::Rules;

pub struct ResetDetector {
    node: Table,
    boot: Text,
    /// It is slow to read, and tells of nothing while no reset could cure anything.
    energy: OnDemand,
    /// Whether nothing was wrong with any GPU when it was last read.
    was_calm: bool,
    recovery: Text,
}

impl ResetDetector {
    /// `announced` is the `gpu` table at the period of the readings whose changes an Xid announces.
    pub fn open(gpus: &Table, announced: &Table) -> Result<Self> {
        let node = Table::open("node")?;
        Ok(Self {
            boot: node.text("boot.id")?,
            energy: OnDemand::open(gpus, "energy", Period::slow()?, 6)?,
            was_calm: false,
            recovery: announced.text("recovery.action")?,
            node,
        })
    }

    /// Looks for a reboot, a return to the bus, and an energy counter that has started again.
    pub fn follow(&self, gpu: &Row, state: &str, record: &mut Record, rules: &Rules, tick: &Tick) {
        let node = self.node.rows().next();
        if let Some(boot) = node.as_ref().and_then(|node| node.get(self.boot)) {
            follow_boot(boot, record, rules);
        }
        let energy = self.energy.get(gpu);
        if state != "ok" {
            record.totals.interrupt();
        }
        // A fall since then came before the fault that had the counter read again.
        if self.was_calm && energy.is_some() && energy < record.clues.energy {
            record.totals.forget_energy_unless_interrupted();
        }
        let restarted_by = record.totals.restarted_by(energy, record.clues.energy, tick);
        let clues = &mut record.clues;
        clues.energy = energy.or(clues.energy);
        clues.was_lost |= state == "lost";
        clues.was_released |= state == "released";
        if state != "ok" {
            return;
        }
        // Without an energy counter, a release for maintenance is the best evidence that there is.
        let was_serviced = std::mem::take(&mut clues.was_released) && clues.energy.is_none();
        let is_back = std::mem::take(&mut clues.was_lost);
        if let Some(time) = (is_back || was_serviced).then_some(Duration::MAX).or(restarted_by) {
            record.reset(rules, time);
        }
    }

    /// Call it at the end of every tick. `is_calm` says that no GPU has a fault.
    pub fn end_tick(&mut self, is_calm: bool, tick: &Tick) -> Result<()> {
        if self.energy.is_read(tick) {
            self.was_calm = is_calm;
        }
        if self.was_calm && !is_calm { self.energy.need_at_once() } else { self.energy.need(!is_calm, tick) }
    }

    /// Takes the driver's recovery action. When it stops asking for a reset, there has been one.
    pub fn follow_recovery(&self, gpu: &Row, record: &mut Record, rules: &Rules, now: Duration) {
        const CAUSES: [Cause; 4] = [Cause::NeedsReboot, Cause::NeedsReset, Cause::NeedsDrain, Cause::NeedsImexRecovery];
        let Some(action) = gpu.get(self.recovery) else { return };
        let needed = Cause::of_recovery(action);
        record.clues.was_asked |= takes_a_reset(action);
        if needed.is_none() && CAUSES.iter().any(|cause| record.faults.contains_key(cause)) {
            record.faults.remove(&Cause::Xid(154));
        }
        if needed.is_none() && std::mem::take(&mut record.clues.was_asked) {
            record.reset(rules, Duration::MAX);
        }
        for cause in CAUSES {
            record.observe(cause, Some(needed == Some(cause)), now);
        }
    }

    /// Whether the energy counter is too low to have been counting for `age`. No GPU that is awake draws under 5 W.
    pub fn is_counter_younger(&self, gpu: &Row, age: Duration) -> bool {
        self.energy.get(gpu).is_some_and(|joules| joules < 5.0 * age.as_secs_f64())
    }
}

fn follow_boot(id: &str, record: &mut Record, rules: &Rules) {
    match &record.boot.id {
        Some(known) if known == id => {}
        None => record.boot.id = Some(id.into()),
        Some(_) => {
            let outlasts = |lapse| !matches!(lapse, Lapse::Reset | Lapse::Reboot);
            record.faults.retain(|cause, fault| outlasts(rules.of(*cause, fault.severity).lapse));
            record.boot = Boot { id: Some(id.into()), ..Boot::default() };
            record.clues = ResetClues::default();
            record.owners.1.clear();
            record.totals.forget_energy();
        }
    }
}

/// Ends the faults that the operator has dismissed. A time that has yet to come does nothing until then.
pub fn apply_cleared(record: &mut Record, rules: &Rules, now: Duration) {
    let Some(&time) = rules.cleared.get(&record.id).filter(|time| **time <= now) else { return };
    record.faults.retain(|_, fault| fault.seen >= time);
    if std::mem::replace(&mut record.cleared, time) != time {
        record.boot.most_links = 0;
        record.boot.most_lanes = 0;
    }
}
