//! Exporters: OTLP, the Prometheus endpoint and the terminal.
