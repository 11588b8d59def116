//! The Grafana dashboards and the alert rules.
