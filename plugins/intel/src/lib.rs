//! Intel GPUs of the i915 and xe drivers.
//!
//! Nearly every file of these drivers wakes the card. So each sample first asks the kernel which cards sleep, and then
//! reads only the others.

mod card;
mod discovery;
mod energy;
mod fdinfo;
mod fields;
mod files;
mod gt;
mod holders;
mod hwmon;
mod memory;
mod pcie;
mod product;
#[cfg(test)]
mod tests;
mod usage;

use std::time::Duration;

use gpulse_plugin::source::*;
use serde::{Deserialize, Serialize};

use self::card::{Card, Condition, Wanted};
use self::files::Files;
use self::holders::Holders;

/// The time between looks for a new card.
const SCAN_PERIOD: Duration = Duration::from_secs(30);
/// The seconds between looks for new processes, unless a card works more than those that are known explain.
const WALK_PERIOD: f64 = 10.0;

struct Intel {
    has_integrated: bool,
    saved: Saved,
    scanned: Option<f64>,
    scan: discovery::Scan,
    holders: Holders,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    /// Seconds since the agent's first sample.
    now: f64,
    /// In the order of their addresses.
    cards: Vec<Card>,
}

impl Source for Intel {
    fn describe(manifest: &Manifest) -> Result<()> {
        manifest.setting(Setting::new("integrated", true, "Whether the processor's own graphics count as a GPU."))
    }

    fn start(settings: &Settings) -> Result<Self> {
        declare_devices();
        Ok(Self {
            has_integrated: settings.get("integrated")?,
            saved: Saved::default(),
            scanned: None,
            scan: discovery::Scan::default(),
            holders: Holders::default(),
        })
    }

    fn collect(&mut self, sample: &Sample) -> Result<()> {
        // An earlier agent's counts give no rate, and its lost cards may have been taken out on purpose.
        if sample.elapsed.is_zero() {
            self.saved = Saved::default();
        }
        self.saved.now += sample.elapsed.as_secs_f64();
        let now = self.saved.now;
        let statuses = self.find_cards()?;
        let cards = &mut self.saved.cards;
        if cards.is_empty() {
            pause(SCAN_PERIOD);
            return Ok(());
        }

        for card in cards.iter_mut() {
            card.read_status(&statuses);
        }
        let wanted = Wanted::now();
        let unlabelled = Files::read(cards.iter().flat_map(Card::layout_patterns))?;
        for card in cards.iter_mut() {
            card.read_layout(&unlabelled);
        }
        let files = Files::read(cards.iter().flat_map(|card| card.patterns(&wanted)))?;
        for card in cards.iter_mut() {
            card.take_in(&files, &wanted, now);
        }

        if wanted.clients {
            let is_walk_due = wanted.processes || self.holders.walked.is_none_or(|then| now - then >= WALK_PERIOD);
            if !is_walk_due {
                self.read_clients(false)?;
            }
            if is_walk_due || self.saved.cards.iter().any(|card| card.usage.has_stranger(now)) {
                self.holders.walk(now);
                self.read_clients(true)?;
            }
        }
        for card in &mut self.saved.cards {
            card.put(&files, &wanted, &self.scan.kernel, now)?;
        }
        Ok(())
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.saved)
    }
}

impl Intel {
    /// Brings the list of cards up to date, and gives the files that say whether they sleep.
    fn find_cards(&mut self) -> Result<Files> {
        let Saved { now, cards } = &mut self.saved;
        let statuses = |cards: &[Card]| Files::read(cards.iter().flat_map(Card::status_patterns));
        if self.scanned.is_some_and(|then| *now - then < SCAN_PERIOD.as_secs_f64()) {
            let files = statuses(cards)?;
            if cards.iter().all(|card| card.is_as_it_was(&files)) {
                return Ok(files);
            }
        }
        self.scanned = Some(*now);
        self.scan = discovery::scan()?;
        self.scan.slots.retain(|slot| self.has_integrated || !slot.is_integrated());

        let mut before = std::mem::take(cards);
        for slot in &self.scan.slots {
            let known = before.extract_if(.., |card| card.slot.address == slot.address).next();
            cards.push(Card::found(slot.clone(), known));
        }
        // One that is still on the bus was taken from its driver, as for a virtual machine.
        for mut card in before {
            if !discovery::is_on_bus(&card.slot.address)? && (self.has_integrated || !card.slot.is_integrated()) {
                card.condition = Condition::Lost;
                cards.push(card);
            }
        }
        cards.sort_by(|a, b| a.slot.address.cmp(&b.slot.address));
        statuses(cards)
    }

    /// Reading a descriptor's `fdinfo` wakes its card, so one of an unknown device is read only if no card minds.
    fn read_clients(&mut self, is_after_walk: bool) -> Result<()> {
        let cards = &mut self.saved.cards;
        let is_safe = |address: Option<&str>| match address {
            Some(address) => cards.iter().any(|card| card.slot.address == address && card.is_readable()),
            None => cards.iter().all(Card::is_readable),
        };
        let mut found = self.holders.read(&self.scan.nodes, is_safe)?;
        for card in cards.iter_mut().filter(|card| card.is_readable()) {
            let own = found.extract_if(.., |holder| holder.address == card.slot.address).collect();
            card.usage.see(own, self.holders.hidden, is_after_walk);
        }
        Ok(())
    }
}

source_plugin!(Intel);
