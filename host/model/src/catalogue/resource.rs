//! The `resource` table.

use super::Definition as D;
use super::Pace::Always;
use super::Unit::{Flag, Seconds};

columns! { RESOURCE;
    /// The node's name.
    HOST_NAME = D::text("host.name", Always);
    /// The service name, if the operator set one.
    SERVICE_NAME = D::text("service.name", Always);
    /// The deployment environment, if the operator set one.
    ENVIRONMENT = D::text("environment", Always);
    /// Every attribute of the exported resource.
    ATTRIBUTES = D::attributes("attributes", Always);
    /// Whether the readings are simulated.
    SIMULATED = D::number("simulated", Flag, Always);
    /// `default`, or `minimal` if the operator wants only what alerts and waste reports need.
    PROFILE = D::text("profile", Always);
    /// The time between two samples.
    SAMPLE_INTERVAL = D::number("sample.interval", Seconds, Always);
    /// The time between two exports.
    EXPORT_INTERVAL = D::number("export.interval", Seconds, Always);
    /// Whether the agent pushes, but not what this full tick records: it serves only a scrape or a swap. If the agent
    /// is killed, the receiver never gets what was counted since the last other full tick.
    BETWEEN_PUSHES = D::number("between.pushes", Flag, Always);
}
