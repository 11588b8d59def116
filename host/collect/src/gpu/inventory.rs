//! Every GPU that the machine has or should have: those that drivers list, and those that they miss.

use std::path::PathBuf;

use futures_util::future::join_all;
use gpulse_model::catalogue::{Pace, gpu};
use gpulse_model::{Absence, Finding, Row, RowId, TableKind};

use super::backend::{Reading, Vendor};
use super::driver::{Condition, Demand, State, Supervisor};
use super::driver_files::Fingerprint;
use super::pci::{Card, Cards, OtherAccelerator, OtherAccelerators};
use super::plugin_devices::PluginDevices;
use super::release_file::IsReleased;
use super::vendor::VENDORS;
use crate::runner::Sample;
use crate::settings::Settings;

pub struct Inventory {
    /// One for each vendor.
    supervisors: Vec<Supervisor>,
    /// The cards of the latest scan of the bus, once there has been one.
    cards: Option<Vec<Card>>,
    others: Vec<OtherAccelerator>,
    plugins: PluginDevices,
    /// The addresses of the cards that came with that scan. Their driver may not be ready yet.
    arrivals: Vec<String>,
    fingerprints: Vec<Fingerprint>,
    expected: usize,
    release_file: PathBuf,
    access: DriverAccess,
    said_none: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum DriverAccess {
    /// No driver has been opened yet.
    Starting,
    Open,
    Released,
    /// The release has ended, but the drivers have not answered yet.
    Resuming,
}

impl Inventory {
    pub fn new(settings: &Settings, plugins: PluginDevices) -> Self {
        Self {
            supervisors: VENDORS.iter().map(|vendor| Supervisor::new(vendor, settings.for_drivers())).collect(),
            cards: None,
            others: Vec::new(),
            plugins,
            arrivals: Vec::new(),
            fingerprints: Vec::new(),
            expected: settings.expected_gpus.unwrap_or(0),
            release_file: settings.release_file.clone(),
            access: DriverAccess::Starting,
            said_none: false,
        }
    }

    /// Each GPU's reading, with its `state` filled, and its condition.
    pub async fn sample(&mut self, sample: &Sample) -> Vec<(Reading, Condition)> {
        self.follow_bus(sample);
        self.follow_driver_files(sample);
        self.follow_release_file(sample).await;
        let listings = join_all(self.supervisors.iter_mut().map(|supervisor| supervisor.sample(&sample.due))).await;
        if self.access == DriverAccess::Resuming && !self.supervisors.iter().any(Supervisor::is_starting) {
            self.access = DriverAccess::Open;
        }

        let mut gpus = Vec::new();
        let mut short_vendors = Vec::new();
        for (supervisor, listed) in self.supervisors.iter().zip(listings) {
            let unlisted = if supervisor.cannot_run_child() { Vec::new() } else { self.unlisted(supervisor, &listed) };
            short_vendors.extend((!unlisted.is_empty()).then_some(supervisor.vendor));
            gpus.extend(listed.into_iter().chain(unlisted));
        }
        let released = (self.access == DriverAccess::Released).then(|| self.released());
        let of_plugins = self.plugins.take(&gpus, released.as_ref());
        // A processor's own graphics must not make up for a card that is missing.
        let is_card = |(reading, _): &&(Reading, _)| reading.gpu.number(gpu::MEMORY_UNIFIED) != Some(1.0);
        let found = gpus.len() + of_plugins.iter().filter(is_card).count();
        let can_count = !self.supervisors.iter().any(Supervisor::cannot_run_child) && !self.awaits_plugins();
        for number in (found..self.expected).filter(|_| can_count) {
            let reason =
                format!("`--expected-gpus` is {}, and the drivers and the PCI bus show {found}", self.expected);
            gpus.push(self.placeholder(&format!("expected/{number}"), reason));
        }
        self.start_probes(if found < self.expected && !self.awaits_plugins() { VENDORS } else { &short_vendors });
        if of_plugins.is_empty() && !self.awaits_plugins() {
            self.say_if_none(found);
        }
        for (reading, condition) in &mut gpus {
            condition.mark(&mut reading.gpu);
        }
        gpus.extend(of_plugins);
        gpus
    }

    /// Whether source plugins are still loading, so that there may be more GPUs than are known.
    pub fn awaits_plugins(&self) -> bool {
        self.plugins.is_awaited()
    }

    fn cards(&self) -> impl Iterator<Item = &Card> {
        self.cards.iter().flatten()
    }

    /// The cards that `vendor`'s driver should list.
    fn offered(&self, vendor: &Vendor) -> impl Iterator<Item = &Card> {
        self.cards().filter(move |card| card.vendor == vendor && !card.withheld)
    }

    /// Lets each supervisor open its driver if it has reason to. Those of `short_vendors` list too few GPUs.
    fn start_probes(&mut self, short_vendors: &[&Vendor]) {
        for index in 0..self.supervisors.len() {
            let vendor = self.supervisors[index].vendor;
            let demand =
                Demand { on_bus: self.offered(vendor).next().is_some(), shortfall: short_vendors.contains(&vendor) };
            self.supervisors[index].probe_if_due(demand);
        }
    }

    fn follow_bus(&mut self, sample: &Sample) {
        if let Some(OtherAccelerators(others)) = sample.shared().next() {
            self.others.clone_from(others);
        }
        let Some(Cards(cards)) = sample.shared().next() else { return };
        let Some(before) = self.cards.replace(cards.clone()) else { return };
        let is_new = |card: &&Card| before.iter().all(|old| old.address != card.address || old.withheld);
        self.arrivals = cards.iter().filter(is_new).map(|card| card.address.clone()).collect();
        for supervisor in &mut self.supervisors {
            let theirs = |card: &&Card| card.vendor == supervisor.vendor;
            if !before.iter().filter(theirs).eq(cards.iter().filter(theirs)) {
                supervisor.notice_change();
            }
            supervisor.forget(|address| cards.iter().any(|card| card.withheld && card.address == address));
        }
    }

    fn follow_driver_files(&mut self, sample: &Sample) {
        let fingerprints: Vec<Fingerprint> = sample.shared().cloned().collect();
        if fingerprints.is_empty() {
            return;
        }
        for supervisor in &mut self.supervisors {
            let mut theirs = self.fingerprints.iter().filter(|before| before.vendor == supervisor.vendor);
            if theirs.any(|before| !fingerprints.contains(before)) {
                supervisor.notice_change();
            }
        }
        self.fingerprints = fingerprints;
    }

    /// While the file cannot be looked at, things stay as they are.
    async fn follow_release_file(&mut self, sample: &Sample) {
        let is_released =
            sample.shared().next().map_or(self.access == DriverAccess::Released, |IsReleased(exists)| *exists);
        match (is_released, self.access) {
            (false, DriverAccess::Starting) => {
                self.access = DriverAccess::Open;
                self.start_probes(&[]);
            }
            (true, DriverAccess::Starting | DriverAccess::Open | DriverAccess::Resuming) => {
                let condition = self.released();
                for supervisor in &mut self.supervisors {
                    supervisor.release(&condition).await;
                }
                self.access = DriverAccess::Released;
                tracing::info!("let go of the GPU drivers, because {}", condition.reason());
            }
            (false, DriverAccess::Released) => {
                tracing::info!("taking hold of the GPU drivers again");
                for supervisor in &mut self.supervisors {
                    supervisor.resume();
                }
                self.access = DriverAccess::Resuming;
                self.start_probes(&[]);
            }
            _ => {}
        }
    }

    fn released(&self) -> Condition {
        Condition::new(State::Released, format!("{} exists", self.release_file.display()))
    }

    /// The cards on the bus that are not among those that a vendor's driver `listed`.
    fn unlisted(&self, supervisor: &Supervisor, listed: &[(Reading, Condition)]) -> Vec<(Reading, Condition)> {
        let addresses = || listed.iter().map(|(reading, _)| reading.gpu.text(gpu::PCI_ADDRESS));
        let is_listed = |card: &Card| addresses().flatten().any(|address| address.eq_ignore_ascii_case(&card.address));
        // A GPU that is listed without an address is one of these.
        let without_address = addresses().filter(Option::is_none).count();
        let cards = self.offered(supervisor.vendor).filter(|card| !is_listed(card)).skip(without_address);
        let cards = cards.filter(|card| !self.arrivals.contains(&card.address));
        let placeholder = |card: &Card| {
            let why = match (supervisor.unavailable(), &card.driver) {
                (_, None) => "no kernel driver is bound to it".into(),
                (Some(unavailable), _) => format!("the driver cannot be opened: {unavailable}"),
                (None, _) => "the driver does not list it".into(),
            };
            let mut gpu =
                self.placeholder(&format!("pci/{}", card.address), format!("it is on the PCI bus, but {why}"));
            gpu.0.gpu.set(gpu::VENDOR, card.vendor.name).set(gpu::PCI_ADDRESS, card.address.as_str());
            gpu
        };
        cards.map(placeholder).collect()
    }

    /// A row for a GPU that no driver lists.
    fn placeholder(&self, key: &str, reason: String) -> (Reading, Condition) {
        let condition =
            if self.access == DriverAccess::Open { Condition::new(State::Missing, reason) } else { self.released() };
        let unknown = Absence::because("no driver lists the GPU");
        let mut gpu = Row::new(TableKind::GPU, RowId::new(TableKind::GPU, key));
        for column in TableKind::GPU.columns().filter(|column| column.definition().pace == Pace::Always) {
            gpu.set(column, unknown.clone());
        }
        (Reading::of(gpu, Err(unknown)), condition)
    }

    fn say_if_none(&mut self, found: usize) {
        let has_looked = |vendor: &Supervisor| vendor.unavailable().is_some() && !vendor.cannot_run_child();
        if found == 0 && !self.said_none && self.supervisors.iter().all(has_looked) {
            self.said_none = true;
            let looked = |vendor: &Supervisor| Some(format!("{}: {}", vendor.vendor.title, vendor.unavailable()?));
            let looked_for: Vec<_> = self.supervisors.iter().filter_map(looked).collect();
            tracing::warn!("no GPU found, and still looking. {}. `--demo` simulates some", looked_for.join(". "));
        }
    }

    /// Why a driver that this node has use for cannot be opened.
    pub fn failure(&self) -> Option<Finding> {
        let failing = self.supervisors.iter().filter(|it| self.access != DriverAccess::Released && it.is_failing());
        failing.map(|supervisor| supervisor.finding(false)).next()
    }

    /// How each driver is doing, and which cards are left to others.
    pub fn findings(&self) -> Vec<Finding> {
        let no_gpu = self.supervisors.iter().all(|vendor| vendor.unavailable().is_some())
            && self.cards().all(|card| card.withheld)
            && self.plugins.is_empty();
        let mut findings: Vec<_> = self.supervisors.iter().map(|supervisor| supervisor.finding(no_gpu)).collect();
        if self.access == DriverAccess::Released {
            let fix = format!("remove {} when the maintenance is over", self.release_file.display());
            findings.push(Finding::problem("GPU drivers", "released, so no GPU is read", fix));
        }
        for card in self.cards().filter(|card| card.withheld) {
            let detail = match card.driver.as_deref().filter(|driver| *driver != card.vendor.kernel_module) {
                Some(driver) => format!("not read, because it is bound to {driver}"),
                None => "not read, because this container was not given it".into(),
            };
            findings.push(Finding::fine(format!("{} GPU at {}", card.vendor.title, card.address), detail));
        }
        findings.extend(self.plugins.findings());
        let unread = self.others.iter().filter(|other| !self.plugins.reads(&other.address));
        findings.extend(unread.map(OtherAccelerator::finding));
        findings
    }
}
