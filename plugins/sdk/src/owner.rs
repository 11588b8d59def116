//! Who answers for a process. Every bundled plugin asks here, so a new kind of owner is added in this file alone.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Attributes, Number, Result, Row, Table, Text};

/// Names the owner of a row of the `process` table: its container, else its user.
///
/// Users need `grants = ["process.user", "process.user.id"]`. Without that a process in no container has the owner
/// [`Owner::unknown`].
#[derive(Clone, Copy)]
pub struct Owners {
    container: Text,
    user: Option<Text>,
    user_id: Option<Number>,
}

impl Owners {
    pub fn open(processes: &Table) -> Result<Self> {
        Ok(Self {
            container: processes.text("container.id")?,
            user: processes.text("user").ok(),
            user_id: processes.number("user.id").ok(),
        })
    }

    pub fn of(&self, process: &Row) -> Owner {
        let container = || Some(Owner::new("container").with("container.id", process.get(self.container)?));
        let user = || Some(Owner::new("user").with("user.name", process.get(self.user?)?));
        let user_id = || Some(Owner::new("user").with("user.id", &process.get(self.user_id?)?.to_string()));
        container().or_else(user).or_else(user_id).unwrap_or_else(Owner::unknown)
    }
}

/// An owner, as `gpu.owner.kind` and the OpenTelemetry attributes that name one of that kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner(Vec<(String, String)>);

impl Owner {
    fn new(kind: &str) -> Self {
        Self(Vec::new()).with("gpu.owner.kind", kind)
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.0.push((key.into(), value.into()));
        self
    }

    /// Stands for what no process holds.
    pub fn none() -> Self {
        Self::new("none")
    }

    /// Stands for an owner that the agent cannot see.
    pub fn unknown() -> Self {
        Self::new("unknown")
    }

    /// Several owners as one, for an event: each attribute has its first eight distinct values, joined by commas.
    pub fn joined<'a>(owners: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut values: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for (key, value) in owners.into_iter().flat_map(|owner| &owner.0) {
            values.entry(key).or_default().insert(value);
        }
        let join = |values: BTreeSet<&str>| values.into_iter().take(8).collect::<Vec<_>>().join(",");
        (!values.is_empty()).then(|| Self(values.into_iter().map(|(key, values)| (key.into(), join(values))).collect()))
    }

    /// Adds the owner's attributes to `attributes`.
    pub fn add(&self, attributes: Attributes) -> Attributes {
        self.0.iter().fold(attributes, |attributes, (key, value)| attributes.with(key, value))
    }
}
