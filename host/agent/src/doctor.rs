//! The examination of `gpulse doctor`: what works, what does not, and what to do about it.

use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use crate::Settings;
use crate::{Agent, PluginStatus, RunMode, State, StatusRegistry};
use gpulse_act::{Fault, Health};
use gpulse_model::Finding;
use gpulse_model::catalogue::gpu;
use gpulse_model::{Cell, ColumnSet, Row, TableKind};

/// Long enough for the readings that are rates, or are taken in the background.
const RATE_WINDOW: Duration = Duration::from_millis(1200);

#[derive(Serialize)]
pub struct Report {
    pub simulated: bool,
    pub node: Vec<Finding>,
    pub gpus: Vec<Gpu>,
    pub health: Vec<Finding>,
    pub plugins: Vec<Finding>,
    pub export: Vec<Finding>,
    /// What a PromQL store has of the agents' series. The caller fills it in, if one is named.
    pub store: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Gpu {
    pub title: String,
    pub state: String,
    /// How many columns have a reading.
    pub readings: usize,
    /// The columns that its vendor's cards can have and that it has not, by the reason.
    pub absent: IndexMap<String, Vec<&'static str>>,
}

/// Call it within a `LocalSet`.
pub async fn examine(settings: &Settings) -> Result<Report> {
    let statuses = StatusRegistry::default();
    let mut agent = Agent::new(settings, settings.open_collectors()?, RunMode::OneShot, statuses.clone()).await?;
    agent.plugins.load_all().await;
    let columns: ColumnSet =
        TableKind::published().filter(|it| *it != TableKind::RESOURCE).flat_map(TableKind::columns).collect();
    agent.read(&columns).await;
    tokio::time::sleep(RATE_WINDOW).await;
    let rows = agent.read(&columns).await;
    let warnings =
        settings.warnings.iter().map(|warning| Finding::problem("Settings", warning, "correct it or remove it"));
    let node = agent.sampler.node.findings().into_iter().chain(warnings).collect();

    let (snapshot, export, latched) =
        tokio::join!(agent.once(), gpulse_export::probe(&settings.export), running_agents_faults(settings));
    let mut health = Health::of(&agent.plugins.unmodified(Health::reads, snapshot), settings.identity.is_simulated);
    for fault in latched {
        health.add(fault);
    }
    let gpus = rows.iter().filter(|row| row.table == TableKind::GPU).map(Gpu::new).collect();
    let orphans = agent.plugins.orphans().map(|(file, why)| Finding::problem(file, "it is ignored", why));
    Ok(Report {
        simulated: settings.identity.is_simulated,
        node,
        gpus,
        health: health.findings(settings.act.fail_on),
        plugins: statuses.plugins().iter().map(plugin).chain(orphans).collect(),
        export,
        store: Vec::new(),
    })
}

/// Only an agent that was running has seen an Xid that NVML delivered earlier, or a port flap.
async fn running_agents_faults(settings: &Settings) -> Vec<Fault> {
    if settings.identity.is_simulated {
        return Vec::new();
    }
    let verdict = crate::client::verdict(settings.export.listen).await.ok();
    verdict.filter(|it| !it.health.simulated).map(|it| it.health.faults).unwrap_or_default()
}

fn plugin(status: &PluginStatus) -> Finding {
    let name = &status.name;
    let state = status.state.name();
    match &status.last_error {
        Some(error) => {
            let state = if status.rejections > 0 && status.hash.is_some() { "another version runs" } else { state };
            Finding::problem(
                name,
                format!("{state}: {error}"),
                "correct or remove its files; `gpulse plugin check FILE` tries one",
            )
        }
        None if status.refused > 0 => {
            let detail = format!("{state}, but {} of its values, names or events were refused", status.refused);
            Finding::problem(name, detail, format!("`gpulse once --only {name}` logs why"))
        }
        None if status.state == State::Disabled => {
            Finding::fine(name, format!("{state}; `--enable {name}` switches it on"))
        }
        None if !status.tables.is_empty() => {
            Finding::fine(name, format!("{state}, with {} row{}", status.rows, if status.rows == 1 { "" } else { "s" }))
        }
        None if status.metrics.is_empty() => Finding::fine(name, state),
        None => Finding::fine(name, format!("{state}, {} series", status.series)),
    }
}

impl Gpu {
    fn new(row: &Row) -> Self {
        let text = |column| row.text(column).map(str::to_owned);
        let number = row.number(gpu::INDEX).map(|index| format!("GPU {index}"));
        let title = [number, text(gpu::NAME), text(gpu::PCI_ADDRESS), text(gpu::UUID)].into_iter().flatten();
        let state = [gpu::STATE, gpu::STATE_REASON].into_iter().filter_map(text).collect::<Vec<_>>().join(": ");
        let state = if let Cell::Absent(reason) = row.get(gpu::STATE) { format!("unknown: {reason}") } else { state };
        let vendor = row.text(gpu::VENDOR).unwrap_or_default();

        let mut readings = 0;
        let mut absent = IndexMap::<_, Vec<_>>::new();
        for column in TableKind::GPU.columns().filter(|it| it.definition().is_for(vendor) && *it != gpu::STATE_REASON) {
            match row.get(column) {
                Cell::Absent(reason) if state == "ok" => {
                    absent.entry(reason.to_string()).or_default().push(column.name())
                }
                Cell::Absent(_) => {}
                _ => readings += 1,
            }
        }
        Self { title: title.collect::<Vec<_>>().join(", "), state, readings, absent }
    }
}

impl Report {
    pub fn problems(&self) -> usize {
        [&self.node, &self.health, &self.plugins, &self.export, &self.store]
            .into_iter()
            .flatten()
            .filter(|finding| finding.is_problem())
            .count()
    }
}
