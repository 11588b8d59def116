//! Reads what is due from the source, into the tables.

use std::collections::BTreeMap;
use std::time::Duration;

use super::clock::Tick;
use crate::Settings;
use crate::sources::Node;
use gpulse_model::catalogue::resource;
use gpulse_model::{Absence, ColumnSet, Row, RowId, TableKind, Tables, Timestamp};
use gpulse_runtime::{Period, Plugins, Profile};

pub struct Sampler {
    pub node: Node,
    pub tables: Tables,
    /// After an event, what has been held since before it is read again.
    reread_after_event: bool,
    /// The columns that the tick before held, unless it was full.
    held: Option<ColumnSet>,
    resource: Row,
}

fn resource_row(settings: &Settings, interval: Duration) -> Row {
    let mut row = Row::new(TableKind::RESOURCE, RowId::new(TableKind::RESOURCE, ""));
    let optional = |text: &Option<String>| text.clone().ok_or_else(|| Absence::because("not set"));
    row.set(resource::HOST_NAME, settings.identity.host_name.as_str())
        .set(resource::SERVICE_NAME, optional(&settings.identity.service_name))
        .set(resource::ENVIRONMENT, optional(&settings.identity.deployment_environment))
        .set(resource::ATTRIBUTES, settings.identity.resource.clone())
        .set(resource::SIMULATED, settings.identity.is_simulated)
        .set(resource::PROFILE, if settings.plugins.profile == Profile::Minimal { "minimal" } else { "default" })
        .set(resource::SAMPLE_INTERVAL, interval.as_secs_f64())
        .set(resource::EXPORT_INTERVAL, settings.intervals.export.as_secs_f64());
    row
}

impl Sampler {
    pub fn new(settings: &Settings, node: Node, interval: Duration) -> Self {
        let resource = resource_row(settings, interval);
        let mut sampler = Self { node, tables: Tables::default(), reread_after_event: false, held: None, resource };
        sampler.set_between_pushes(false);
        sampler
    }

    /// Says it of the next full tick.
    pub fn set_between_pushes(&mut self, is_between: bool) {
        let none = ColumnSet::default();
        self.resource.set(resource::BETWEEN_PUSHES, is_between);
        self.tables.replace(TableKind::RESOURCE, vec![self.resource.clone()], Timestamp::now(), &none, &none);
    }

    /// Reads each of the `demand`ed columns whose period has come round, and gives the new events.
    pub async fn sample(
        &mut self,
        plugins: &mut Plugins,
        tick: Tick,
        demand: &BTreeMap<Period, ColumnSet>,
    ) -> Vec<Row> {
        let reread_after_event = std::mem::take(&mut self.reread_after_event);
        let mut due = ColumnSet::default();
        let mut held = ColumnSet::default();
        for (&period, columns) in demand {
            if period != Period::FULL {
                held.add(columns);
            }
            if tick.is_full
                || period.is_due(tick.places.0, tick.places.1)
                || reread_after_event && period != Period::FULL
            {
                due.add(columns);
            }
        }

        // Cells lapse only after a full tick, or when fewer are held.
        let may_lapse =
            std::mem::replace(&mut self.held, (!tick.is_full).then(|| held.clone())).as_ref() != Some(&held);
        let mut rows = vec![Vec::new(); TableKind::all().len()];
        if tick.is_full || !due.is_empty() {
            for row in self.node.sample(plugins, tick, &due).await {
                rows[row.table.index()].push(row);
            }
        }
        // A reader keeps the definition that a declared table had when it opened it.
        for table in TableKind::all().take(rows.len()).filter(|table| table.is_declared() && due.touches(*table)) {
            let given = table.namesakes().filter_map(|other| rows.get(other.index())).find(|rows| !rows.is_empty());
            if let Some(given) = given.filter(|_| rows[table.index()].is_empty()) {
                rows[table.index()] = given.iter().map(|row| row.recast(table)).collect();
            }
        }
        let mut events = Vec::new();
        for (kind, rows) in TableKind::all().zip(rows) {
            match kind {
                TableKind::RESOURCE => {}
                TableKind::EVENT => {
                    self.reread_after_event = !rows.is_empty();
                    events = rows;
                }
                // A table that nobody has open any more must not keep its last rows for the next who opens it.
                _ if due.touches(kind) || tick.is_full && self.tables.ids(kind).len() > 0 => {
                    self.tables.replace(kind, rows, tick.time, &due, &held);
                }
                _ if may_lapse => self.tables.age(kind, &held),
                _ => {}
            }
        }
        events
    }
}
