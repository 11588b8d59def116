//! Slurm's jobs: those that the prolog has listed for each GPU, and those that processes are part of.

mod controller;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;
mod gres;
mod job_files;
mod jobs;
mod membership;
mod numbering;
#[cfg(test)]
mod properties;
mod record;
mod run;
mod status;
mod steps;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use gpulse_model::catalogue::{job, process};
use gpulse_model::{Absence, ColumnSet, Finding, Row, RowId, TableKind};
use gpulse_os::read_text;

use self::job_files::Files;
use self::jobs::{Evidence, Jobs, row_id};
use self::membership::job_of;
use self::numbering::Numbering;
use self::record::Stamp;
use self::usage::JobGroups;
use crate::Roots;
use crate::allocation::allocations::Allocations;
use crate::allocation::devices::Devices;
use crate::process::Membership;
use crate::runner::{BlockingCalls, Collector, Failure, Output, Sample};
use crate::settings::Settings;

const SUBJECT: &str = "Slurm";

pub struct Slurm {
    roots: Roots,
    folder: Option<PathBuf>,
    /// The folder can be on a shared filesystem.
    folder_reads: BlockingCalls<()>,
    /// By process.
    job_lookups: BlockingCalls<u32>,
    /// The GPU processes that were in a job when processes were last read.
    in_jobs: BTreeSet<u32>,
    /// The GPUs on which each of their jobs had processes then.
    in_use: BTreeMap<String, BTreeSet<RowId>>,
    jobs: Jobs,
    /// Whether the folder could be read.
    is_read: bool,
}

impl Slurm {
    pub fn new(settings: &Settings) -> Self {
        Self {
            roots: settings.roots(),
            folder: settings.slurm_job_dir.clone(),
            folder_reads: BlockingCalls::default(),
            job_lookups: BlockingCalls::default(),
            in_jobs: BTreeSet::new(),
            in_use: BTreeMap::new(),
            jobs: Jobs::default(),
            is_read: false,
        }
    }

    fn read_folder(&mut self) -> Result<Option<Files>, Finding> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let path = folder.clone();
        let known = self.jobs.known_ended.clone();
        let files = self.folder_reads.run(vec![()], move |()| job_files::read(&path, &known)).remove(&());
        files.unwrap_or_else(|| Err(std::io::Error::other("reading it blocks"))).map(Some).map_err(|error| {
            let detail = format!("cannot read {}, so allocations are unknown: {error}", folder.display());
            Finding::problem(
                SUBJECT,
                detail,
                "create the folder at boot, readable by the agent, or correct `--slurm-job-dir`",
            )
        })
    }

    /// The jobs that GPU processes are part of. If `process.job` is due, it also gives each process's link.
    fn running_jobs(&mut self, sample: &Sample, output: &mut Output) -> Vec<String> {
        let memberships = || sample.shared::<Membership>().filter(|_| sample.due.contains(process::JOB));
        if sample.due.contains(process::JOB) {
            let may_be_in_job =
                |it: &&Membership| it.cgroups.as_deref().ok().and_then(crate::process::cgroup::slurm_job).is_some();
            self.in_jobs = memberships().filter(may_be_in_job).map(|membership| membership.pid).collect();
        }
        let Roots { sys, proc } = self.roots.clone();
        let jobs = self.job_lookups.run(self.in_jobs.iter().copied().collect(), move |pid| {
            job_of(&read_text(proc.join(format!("{pid}/cgroup"))).ok()?, &sys, &proc)
        });
        for Membership { row, pid, cgroups } in memberships() {
            let job = match (cgroups, jobs.get(pid)) {
                (Err(absence), _) => Err(absence.clone()),
                (_, Some(Some(job))) => Ok(row_id(job)),
                (_, None) if self.in_jobs.contains(pid) => Err(Absence::because("reading its job step's title blocks")),
                _ => Err(Absence::because("it is in no known Slurm job")),
            };
            let mut row = Row::new(TableKind::PROCESS, *row);
            row.set(process::JOB, job);
            output.rows.push(row);
        }
        if sample.due.contains(process::JOB) {
            self.in_use.clear();
            for reading in crate::gpu::readings(sample) {
                for job in reading.processes.iter().flatten().filter_map(|process| jobs.get(&process.pid)?.as_ref()) {
                    self.in_use.entry(job.clone()).or_default().insert(reading.gpu.id);
                }
            }
        }
        jobs.into_values().flatten().collect()
    }

    /// Follows the jobs in `files`, and shares their allocations if those are due.
    fn follow(&mut self, files: Files, sample: &Sample, output: &mut Output) {
        let Roots { sys, proc } = &self.roots;
        let boot = read_text(proc.join("sys/kernel/random/boot_id")).ok();
        let evidence = Evidence {
            // Taken before the steps are read, so that no time is billed after they were seen.
            now: Stamp::now(),
            boot: boot.as_deref().map(str::trim),
            steps: steps::read(sys),
            in_use: &self.in_use,
            is_slurmd: &|pid| read_text(proc.join(format!("{pid}/comm"))).is_ok_and(|name| name.starts_with("slurmd")),
        };
        self.jobs.update(files, &evidence);
        if sample.due.touches(TableKind::ALLOCATION) {
            let devices = Devices::new(crate::gpu::readings(sample), sys);
            if sample.due.contains(process::JOB) {
                self.jobs.check_devices(&self.in_use, &devices);
            }
            let mut allocations = Allocations::default();
            self.jobs.enter(&evidence, &devices, &mut allocations);
            output.share(allocations);
        }
    }
}

impl Collector for Slurm {
    fn columns(&self) -> ColumnSet {
        ColumnSet::of_tables(&[TableKind::JOB, TableKind::ALLOCATION]).with([process::JOB])
    }

    fn collect(&mut self, sample: &Sample, output: &mut Output) -> Result<(), Failure> {
        let running = self.running_jobs(sample, output);
        output.is_unused = self.folder.is_none() && self.in_jobs.is_empty();
        // Earlier than the time of the allocations, so that each of them has its job's row.
        let now = Stamp::now().uptime;
        let read = self.read_folder().map(|files| files.map(|files| self.follow(files, sample, output)));
        self.is_read = matches!(read, Ok(Some(())));
        if sample.due.touches(TableKind::JOB) {
            let wants_usage = sample.due.contains(job::CPU_TIME) || sample.due.contains(job::MEMORY_WORKING_SET);
            let groups = (wants_usage && !output.is_unused).then(|| JobGroups::find(&self.roots.sys));
            let rows = self.jobs.rows(now, running.iter(), groups.as_ref());
            output.rows.extend(rows.into_iter().map(|row| row.only(&sample.due)));
        }
        read?;
        if let Some(pid) = self.job_lookups.stuck().min() {
            let detail = format!("the job of process {pid} is unknown, because reading its slurmstepd's title blocks");
            return Err(Finding::problem(SUBJECT, detail, "look for a slurmstepd in state D").into());
        }
        Ok(())
    }

    fn findings(&self) -> Vec<Finding> {
        let Some(folder) = &self.folder else {
            let detail = "jobs are known by their processes only, so a GPU that a job has not touched looks free";
            let fix = "install the prolog and the epilog in deploy/slurm, and set `--slurm-job-dir`";
            let finding = Finding::problem(SUBJECT, detail, fix).optional();
            return if self.in_jobs.is_empty() { Vec::new() } else { vec![finding] };
        };
        let mut findings = Vec::new();
        if self.is_read {
            findings
                .push(Finding::fine(SUBJECT, format!("jobs on GPUs in {}: {}", folder.display(), self.jobs.count())));
        }
        let numbering = "list the GPUs in gres.conf with `File=`, use gpulse's prolog, and set `ConstrainDevices=yes`";
        for detail in self.jobs.contradictions().take(8) {
            findings.push(Finding::problem("Slurm's GPUs", detail, numbering));
        }
        if self.jobs.numbering == Numbering::DeviceFiles {
            let detail = "jobs' processes show that Slurm numbers GPUs by their device files, so that order is used";
            findings.push(Finding::problem("Slurm's GPUs", detail, numbering).optional());
        }
        if self.jobs.lacks_status() {
            let detail = "the prolog got no answer about a job, so its array id and its shards are unknown";
            findings.push(Finding::problem("Slurm's prolog", detail, "see `journalctl -t gpulse-prolog`").optional());
        }
        if let Some(problem) = &self.jobs.controller.problem {
            let detail =
                format!("a job whose epilog does not run is billed until another has its GPU: {}", problem.cause);
            let fix = "let the agent run `squeue` and `scontrol`: set PATH and SLURM_CONF in its environment";
            findings.push(Finding::problem("Slurm's controller", detail, fix).optional());
        }
        findings
    }
}
