//! The agent's own `gpulse.*` metrics, which go through the OpenTelemetry SDK.

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;

use crate::series::Metric;

#[derive(Clone, Default)]
pub struct Health(SdkMeterProvider);

impl Health {
    pub fn meter(&self) -> Meter {
        self.0.meter("gpulse")
    }

    pub fn metrics(&self) -> Vec<Metric> {
        Vec::new()
    }
}
