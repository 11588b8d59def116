//! HAMi's annotations: the cards that it has registered on a node, and the memory that it has given to a pod.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{MIB, is_plausible, positive};
use crate::kubernetes::meta::Labels;
use crate::kubernetes::pod::{Container, Pod};

const COUNT: &str = "nvidia.com/gpu";
const MEMORY: &str = "nvidia.com/gpumem";
const PERCENTAGE: &str = "nvidia.com/gpumem-percentage";

/// A GPU as HAMi registers it.
#[derive(Clone, Deserialize)]
pub struct Card {
    pub id: String,
    /// How many containers may share it.
    pub count: f64,
    /// The MiB that can be handed out, which HAMi can be told to make more than the card has.
    pub devmem: f64,
}

/// The register is JSON, or in older versions fields between commas and colons.
pub fn registered(annotations: &Labels) -> Vec<Card> {
    let register = annotations.get("hami.io/node-nvidia-register").unwrap_or_default();
    let card = |text: &str| {
        let mut fields = text.split(',');
        Some(Card { id: fields.next()?.into(), count: positive(fields.next()?)?, devmem: positive(fields.next()?)? })
    };
    let mut cards: Vec<Card> =
        serde_json::from_str(register).unwrap_or_else(|_| register.split(':').filter_map(card).collect());
    cards.retain(|card| [card.count, card.devmem].iter().all(|amount| *amount == 0.0 || is_plausible(*amount)));
    cards
}

/// Each GPU's UUID and the bytes given of it, from `UUID,TYPE,MIB,CORES:` for each.
fn devices(entry: &str) -> impl Iterator<Item = (&str, f64)> {
    entry.split(':').filter_map(|device| {
        let mut fields = device.split(',');
        // A MIG template can follow the UUID, in brackets.
        let uuid = fields.next()?.split('[').next().filter(|uuid| !uuid.is_empty())?;
        Some((uuid, positive(fields.nth(1)?)? * MIB))
    })
}

impl Pod {
    /// The container, the GPU's UUID and the bytes of each part that HAMi has given to the pod.
    pub(super) fn hami_parts(&self) -> Vec<(&Container, &str, f64)> {
        let Some(annotation) = self.meta.annotations.get("hami.io/vgpu-devices-allocated") else { return Vec::new() };
        // There is an entry for each container. Those of init containers come first, and only since HAMi 2.9.
        let entries: Vec<&str> = annotation.split_terminator(';').collect();
        let apps = self.app_containers().count();
        let skipped = if entries.len() > apps { 0 } else { self.containers.len() - apps };
        let given = || self.containers[skipped..].iter().zip(&entries);

        let mut parts = Vec::new();
        let uuids: BTreeSet<&str> = given().flat_map(|(_, entry)| devices(entry)).map(|(uuid, _)| uuid).collect();
        for uuid in uuids {
            let bytes = |container: &Container| {
                let own = given().filter(|(it, _)| it.name == container.name).flat_map(|(_, entry)| devices(entry));
                own.filter(|(it, _)| *it == uuid).map(|(_, bytes)| bytes).sum()
            };
            parts.extend(self.parts(bytes).into_iter().map(|(container, bytes)| (container, uuid, bytes)));
        }
        parts
    }

    fn sum_over_hami_devices(&self, of_each: impl Fn(&Container) -> Option<f64>) -> f64 {
        let need = |it: &Container| of_each(it).unwrap_or(0.0) * it.devices.get(COUNT).unwrap_or(1.0);
        self.parts(need).iter().fold(0.0, |sum, (_, amount)| sum + amount)
    }

    /// The bytes that it asks of HAMi by size, on all its GPUs together.
    pub fn hami_memory_request(&self) -> f64 {
        self.sum_over_hami_devices(|container| container.devices.get(MEMORY)) * MIB
    }

    /// Whether it asks HAMi for less than whole cards.
    pub(super) fn asks_hami(&self) -> bool {
        [MEMORY, PERCENTAGE].iter().any(|name| self.requests.get(name).is_some())
    }

    /// The GPUs that it asks of HAMi. A request by size needs the bytes of a card.
    pub fn hami_request(&self, card_memory: Option<f64>) -> Option<f64> {
        let card_memory = if self.requests.get(MEMORY).is_some() { Some(card_memory?) } else { None };
        Some(self.sum_over_hami_devices(|Container { devices, .. }| {
            let by_size = devices.get(MEMORY).zip(card_memory).map(|(mebibytes, card)| mebibytes * MIB / card);
            let by_percentage = devices.get(PERCENTAGE).map(|percentage| percentage / 100.0);
            by_size.or(by_percentage).or(devices.get(COUNT).and(Some(1.0))).map(|share| share.min(1.0))
        }))
    }
}
