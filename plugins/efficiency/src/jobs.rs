//! What a report on a job or a pod needs besides its GPUs' figures: where and when it ran, and a Slurm job's resources.

use std::collections::BTreeMap;

use gpulse_plugin::prelude::*;
use gpulse_plugin::{Interval, Owner, Readout};

use crate::owners::OwnerRecords;

/// For so many seconds an end is repeated, as the host repeats a scheduler's.
const ENDED_FOR: f64 = 120.0;

/// By owner and start: the end, and whether it is final.
type Runs = BTreeMap<(Owner, i64), (f64, bool)>;

pub struct JobSeries {
    node: Option<String>,
    end: Gauge,
    jobs: Table,
    ids: [Text; 2],
    resources: Readout,
    /// Of the owners for which no scheduler gives times.
    untimed: Runs,
}

impl JobSeries {
    pub fn open(resource: &Table) -> Result<Self> {
        let names = [resource.text("attributes.k8s.node.name")?, resource.text("host.name")?];
        let name = |row: Row| names.iter().find_map(|name| row.get(*name)).map(Into::into);
        let metric = |name, unit, description| Metric::new(name).unit(unit).description(description);
        let jobs = Table::open("job")?.at(Period::Full);
        let mut resources = Readout::new(&jobs);
        let cpu = metric("slurm.job.cpu.time", "s", "The job's processor time on this node");
        resources.add(cpu.total_from_source()?, "cpu.time")?;
        for (name, unit, description, column) in [
            ("slurm.job.cpu.request", "{cpu}", "The job's processors, divided by its nodes", "cpu.request"),
            (
                "slurm.job.memory.working_set",
                "By",
                "Its memory on this node, without inactive file pages",
                "memory.working_set",
            ),
            ("slurm.job.memory.request", "By", "The memory that it was given, divided by its nodes", "memory.request"),
            ("slurm.job.time_limit", "s", "Its time limit when it started", "time.limit"),
        ] {
            resources.add(metric(name, unit, description).gauge()?, column)?;
        }
        let end = "Until when the pod or job is known to have held GPUs on this node, since the Unix epoch";
        Ok(Self {
            node: resource.rows().next().and_then(name),
            end: metric("gpu.owner.end.time", "s", end).integer().gauge()?,
            ids: [jobs.text("display_id")?, jobs.text("id")?],
            jobs,
            resources,
            untimed: Runs::new(),
        })
    }

    /// Call it at the end of every window, since an owner can come and go between two exports.
    pub fn follow<'a>(&mut self, intervals: impl Iterator<Item = &'a Interval>, seen: &OwnerRecords, now: f64) {
        for (_, has_ended) in self.untimed.values_mut() {
            *has_ended = true;
        }
        for (owner, record) in seen.iter().filter(|(it, _)| matches!(it.get("gpu.owner.kind"), Some("job" | "pod"))) {
            self.untimed.insert((owner.clone(), record.start.round() as i64), (now - record.absence, false));
        }
        for interval in intervals {
            self.untimed.retain(|(owner, _), _| *owner != interval.tenant.owner);
        }
    }

    /// Times are the scheduler's where it gives `intervals`, and else those at which the owner was seen.
    pub fn record<'a>(&mut self, intervals: impl Iterator<Item = &'a Interval>, now: f64) {
        let mut runs = self.untimed.clone();
        self.untimed.retain(|_, (end, _)| now - *end < ENDED_FOR);
        for Interval { tenant, times, .. } in intervals {
            let end = if times.has_ended { times.start + times.held + times.suspended } else { now };
            let run = runs.entry((tenant.owner.clone(), times.start.round() as i64)).or_insert((end, true));
            *run = (run.0.max(end), run.1 && times.has_ended);
        }
        for ((owner, start), (end, has_ended)) in runs {
            let labels =
                owner.add(Attributes::new()).with("gpu.node", self.node.as_ref()).with("gpu.owner.start", start);
            self.end.set(&labels.with("gpu.owner.state", if has_ended { "ended" } else { "running" }), end.round());
        }

        for job in self.jobs.rows() {
            let labels = Attributes::of(&job).with("slurm.job.id", self.ids.iter().find_map(|id| job.get(*id)));
            self.resources.record(&job, &labels.with("gpu.node", self.node.as_ref()));
        }
    }
}
