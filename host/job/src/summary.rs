//! What the text and the HTML form both say.

use std::collections::BTreeSet;

use crate::units::{bytes, cores, duration, energy, gpu_time, list, percent, time};
use crate::{Gpu, JobReport, Resource};

pub const SIMULATED: &str = "SIMULATED: these figures are not from real devices.";
pub const HEADINGS: [&str; 5] = ["GPU", "Utilization", "FLOP", "Peak memory", "Energy"];

/// Each has a name and a text.
pub type Facts = Vec<(&'static str, String)>;

fn known<const N: usize>(facts: [(&'static str, Option<String>); N]) -> Facts {
    facts.into_iter().filter_map(|(name, text)| Some((name, text.filter(|text| !text.is_empty())?))).collect()
}

pub fn activity_in_words(activity: &str) -> &str {
    match activity {
        "memory" => "memory-bound",
        "compute_without_tensor_cores" => "compute without tensor cores",
        other => other,
    }
}

fn against_request(resource: Resource, show: fn(f64) -> String, what: &str) -> Option<String> {
    Some(match (resource.used, resource.requested.filter(|all| *all > 0.0)) {
        (Some(used), Some(all)) => {
            format!("{}{what}, of {} requested ({})", show(used), show(all), percent(used / all))
        }
        (Some(used), None) => format!("{}{what}", show(used)),
        (None, all) => format!("{} requested; the use is not known", show(all?)),
    })
}

impl JobReport {
    /// Who, where and when.
    pub(crate) fn identity(&self) -> Facts {
        let models: BTreeSet<_> = self.gpus.iter().map(|gpu| gpu.name.as_deref()).collect();
        let count = |model| self.gpus.iter().filter(|gpu| gpu.name.as_deref() == model).count();
        let models = models.into_iter().map(|model| format!("{} x {}", count(model), model.unwrap_or("unknown model")));
        let limit = self.time_limit_seconds.map(|limit| format!(", of a limit of {}", duration(limit)));
        known([
            ("User", self.user.clone()),
            ("Account", self.account.clone()),
            ("Partition", self.partition.clone()),
            ("Namespace", self.namespace.clone()),
            (if self.nodes.len() == 1 { "Node" } else { "Nodes" }, Some(list(self.nodes.iter().cloned()))),
            ("GPUs", Some(list(models))),
            ("Start", self.start.and_then(time)),
            ("End", if self.is_running { Some("still running".into()) } else { self.end.and_then(time) }),
            ("Duration", Some(duration(self.seconds) + &limit.unwrap_or_default())),
        ])
    }

    /// The cells under [`HEADINGS`].
    pub(crate) fn row(&self, gpu: &Gpu) -> [String; 5] {
        let of_all = |peak: f64| match gpu.memory_bytes.filter(|all| *all > 0.0) {
            Some(all) => format!("{} ({})", bytes(peak), percent(peak / all)),
            None => bytes(peak),
        };
        let cells = [
            Some(self.label(gpu)),
            gpu.counters.utilization().map(percent),
            gpu.counters.flop_utilization().map(percent),
            gpu.peak_memory_bytes.map(of_all),
            gpu.energy_joules.map(energy),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
    }

    /// The figures of the job as a whole.
    pub(crate) fn totals(&self) -> Facts {
        let sum = self.counters();
        let wasted = sum.wasted_seconds().map(|it| format!(", of which {} did no work", percent(it / sum.measured)));
        let held = Some(self.held_seconds()).filter(|held| *held > 0.0);
        let means = [
            ("busy", sum.utilization()),
            ("multiprocessors", sum.sm_activity()),
            ("FLOP", sum.flop_utilization()),
            ("memory bandwidth", sum.memory_bandwidth_utilization()),
        ];
        let means = means.into_iter().filter_map(|(name, ratio)| Some(format!("{name} {}", percent(ratio?))));
        let activities = sum.activity_shares().into_iter().filter(|(_, share)| *share >= 0.005);
        let activities = activities.map(|(name, share)| format!("{} {}", activity_in_words(name), percent(share)));
        let throttled = sum.throttled.keys().map(|reason| {
            let cause = if reason == "power" { "at the power limit (normal under load)" } else { reason };
            format!("{cause} {}", percent(sum.throttled_share(reason)))
        });
        let faults = self.gpus.iter().flat_map(|gpu| gpu.faults.iter().map(move |fault| (gpu, fault)));
        let faults = faults.map(|(gpu, fault)| format!("{fault} on GPU {}", self.label(gpu)));
        let or_none = |text: String| match text.is_empty() {
            true => (sum.measured > 0.0).then(|| "none seen".into()),
            false => Some(text),
        };
        let costs = self.costs.iter().map(|(currency, cost)| {
            let idle = cost.idle.map(|idle| format!(", of which {idle:.2} for idle time")).unwrap_or_default();
            format!("{:.2} {currency}{idle}", cost.total)
        });
        known([
            ("GPU time", held.map(|held| gpu_time(held) + &wasted.unwrap_or_default())),
            ("Utilization", Some(list(means))),
            ("Activity", Some(list(activities))),
            ("CPU", against_request(self.cpu, cores, " cores on average")),
            ("Memory", against_request(self.memory, bytes, " at most")),
            ("Throttling", or_none(list(throttled))),
            ("Faults", or_none(list(faults))),
            ("Energy", self.energy_joules().map(energy)),
            ("Cost", Some(list(costs))),
        ])
    }
}
