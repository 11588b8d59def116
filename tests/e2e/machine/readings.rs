//! `gpulse readings --format json`, run and parsed.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde::Deserialize;

use crate::support::agent::{Agent, eventually, gpulse};

/// One sample of every table.
#[derive(Clone, Debug, Deserialize)]
pub struct Sample {
    pub time: f64,
    tables: BTreeMap<String, Vec<Row>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Row {
    pub id: String,
    /// By column name. A link is the `id` of the row that it points to.
    pub values: BTreeMap<String, serde_json::Value>,
    /// The reason for each column that has no value.
    pub absent: BTreeMap<String, String>,
}

impl Sample {
    pub fn rows(&self, table: &str) -> &[Row] {
        self.tables.get(table).map_or(&[], Vec::as_slice)
    }
}

impl Row {
    pub fn number(&self, column: &str) -> Option<f64> {
        self.values.get(column)?.as_f64()
    }

    pub fn text(&self, column: &str) -> Option<&str> {
        self.values.get(column)?.as_str()
    }
}

/// `gpulse readings --format json ARGUMENTS`, for `read` or `Watch::start`. It reads no kernel log.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = gpulse(&["readings", "--format", "json"]);
    command.args(arguments).env("GPULSE_KERNEL_LOG", "/dev/null").env("GPULSE_SAMPLE_INTERVAL", "200ms");
    command
}

/// Runs a `command` to its end, and returns what it printed and its log.
#[track_caller]
pub fn read(command: &mut Command) -> (Sample, String) {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{log}");
    (serde_json::from_slice(&output.stdout).unwrap(), log)
}

/// A `command` that runs with `--watch`, and the samples that it has printed.
pub struct Watch {
    pub agent: Agent,
    samples: Arc<Mutex<Vec<Sample>>>,
}

impl Watch {
    pub fn start(command: &mut Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let agent = Agent::spawn(command.arg("--watch").stdout(writer));
        command.stdout(Stdio::null());
        let samples = Arc::<Mutex<Vec<Sample>>>::default();
        let sink = samples.clone();
        std::thread::spawn(move || {
            let lines = BufReader::new(reader).lines().map_while(Result::ok);
            // The last line is cut short when the agent is killed.
            let parsed = lines.map_while(|line| serde_json::from_str(&line).ok());
            parsed.for_each(|sample| sink.lock().unwrap().push(sample));
        });
        Self { agent, samples }
    }

    /// Every sample so far.
    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().unwrap().clone()
    }

    /// Waits for a sample, printed after this call, of which `holds` is true.
    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut(&Sample) -> bool) -> Sample {
        let mut next = self.samples.lock().unwrap().len();
        eventually(what, || {
            let fresh = self.samples.lock().unwrap()[next..].to_vec();
            next += fresh.len();
            fresh.into_iter().find(&mut holds)
        })
    }
}
