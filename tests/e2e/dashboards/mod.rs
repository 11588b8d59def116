//! The Grafana dashboards and the alert rules in `deploy/`, on real agents' series in real stores.

mod alerts;
mod fleet;
mod panels;

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::export::stores::Victoria;
use crate::support::tools::tool;

/// A VictoriaMetrics that scrapes each address, and calls it by the name beside it.
struct Scraper {
    store: Victoria,
    _settings: TempDir,
}

impl Scraper {
    fn start(targets: &[(&str, &str)]) -> Self {
        let target = |(name, address): &(&str, &str)| json!({"targets": [address], "labels": {"instance": name}});
        let targets: Value = targets.iter().map(target).collect();
        // A scrape may take no longer than the interval.
        let job = json!({"job_name": "gpulse", "scrape_interval": "4s", "static_configs": targets});
        let settings = TempDir::new().unwrap();
        let file = settings.path().join("scrape.yaml");
        std::fs::write(&file, json!({"scrape_configs": [job]}).to_string()).unwrap();
        Self { store: Victoria::with_flags(&[&format!("-promscrape.config={}", file.display())]), _settings: settings }
    }
}

/// Runs `promtool VERB rules` on a file that holds `content`, which must pass.
#[track_caller]
fn promtool(verb: &str, content: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content.to_string()).unwrap();
    let output = Command::new(tool("stores/promtool")).args([verb, "rules"]).arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
