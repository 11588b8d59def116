//! The image, compose, systemd and the Helm chart.
