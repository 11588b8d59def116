//! Settings, OTLP and the Prometheus endpoint.
