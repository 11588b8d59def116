//! Exporters: OTLP, the Prometheus endpoint and the terminal.

#[allow(dead_code)]
mod gzip;
mod health;
pub mod print;
pub mod prometheus;
mod server;

use std::sync::Arc;

use opentelemetry::metrics::Meter;

use crate::config::Settings;
use crate::series::{Event, Feed, Snapshot};
use crate::source::Finding;

/// Everything that carries data out of a running agent.
pub struct Outlets {
    health: health::Health,
    sink: Sink,
}

impl Outlets {
    pub async fn start(settings: &Settings, feed: Feed, routes: axum::Router) -> anyhow::Result<Self> {
        let health = health::Health::default();
        if let Some(listener) = server::bind(settings.listen).await? {
            tokio::spawn(server::serve(listener, feed, health.clone(), settings.resource.clone(), routes));
        }
        Ok(Self { health, sink: Sink(settings.otlp.metrics.is_some()) })
    }

    pub fn meter(&self) -> Meter {
        self.health.meter()
    }

    pub fn sink(&self) -> Sink {
        self.sink.clone()
    }

    pub async fn shutdown(self) {}
}

/// The sampling loop's end of the outlets.
#[derive(Clone)]
pub struct Sink(bool);

impl Sink {
    pub fn export(&self, _snapshot: Arc<Snapshot>) {}

    pub fn event(&self, _event: Event) {}

    pub fn pushes(&self) -> bool {
        self.0
    }
}

pub async fn probe(_settings: &Settings) -> Vec<Finding> {
    Vec::new()
}
