//! The jobs that hold or have just held this node's GPUs, followed from one sample to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpulse_model::catalogue::job::{ACCOUNT, DISPLAY_ID, ID, PARTITION, USER};
use gpulse_model::{Absence, Row, RowId, TableKind};

use super::controller::Controller;
use super::gres::Gres;
use super::job_files::Files;
use super::numbering::{Corrections, Numbering, describe};
use super::record::{Record, Stamp};
use super::run::Run;
use super::steps::Steps;
use super::usage::{JobGroups, fill_requests};
use crate::allocation::allocations::{Allocations, Holder};
use crate::allocation::devices::{Devices, Place};
use crate::allocation::{ENDED_FOR, Interval};

pub fn row_id(job: &str) -> RowId {
    RowId::new(TableKind::JOB, job)
}

/// What the node shows of its jobs in one sample.
pub struct Evidence<'a> {
    pub now: Stamp,
    pub boot: Option<&'a str>,
    /// `None` if Slurm has no control groups here.
    pub steps: Option<BTreeMap<String, Steps>>,
    /// The GPUs on which each job has processes.
    pub in_use: &'a BTreeMap<String, BTreeSet<RowId>>,
    /// Whether a PID is that of a slurmd.
    pub is_slurmd: &'a dyn Fn(u32) -> bool,
}

impl Evidence<'_> {
    fn steps(&self, job: &str) -> Steps {
        self.steps.as_ref().and_then(|steps| steps.get(job).copied()).unwrap_or(Steps::Absent)
    }

    fn shows(&self, job: &str) -> bool {
        self.steps(job) != Steps::Absent || self.in_use.contains_key(job)
    }
}

struct Job {
    id: String,
    /// If another prolog wrote it, it has no `began`, and its `devices` are the files that list the job.
    record: Record,
    run: Run,
    gres: Gres,
    corrections: Corrections,
    /// What each device last meant. A MIG device can be removed when its job ends.
    places: BTreeMap<String, Vec<Place>>,
    contradiction: Option<String>,
    /// The uptime until which it is still given, once it has ended.
    given_until: Option<f64>,
}

impl Job {
    fn new(id: &str, record: Record, gres: &str, now: Stamp) -> Self {
        Self {
            id: id.into(),
            run: Run::new(&record, record.began.unwrap_or(now), now.uptime),
            gres: record.node.as_ref().map(|node| Gres::parse(gres, node)).unwrap_or_default(),
            corrections: Corrections::new(),
            places: BTreeMap::new(),
            contradiction: None,
            given_until: None,
            record,
        }
    }

    fn is_given(&self, now: f64) -> bool {
        !self.run.has_ended() || self.record.began.is_some() && self.given_until.is_none_or(|until| now < until)
    }

    fn gpus(&self, numbering: Numbering, devices: &Devices) -> BTreeSet<RowId> {
        let places = |name: &String| numbering.places(name, &self.gres, &self.corrections, devices);
        self.record.devices.iter().flat_map(places).map(|place| place.gpu).collect()
    }

    /// How much of the device `name` it has.
    fn part(&self, name: &str) -> Result<f64, Absence> {
        let Some((kind, count)) = self.record.at_start.as_ref().and_then(|status| status.shares) else {
            return Ok(1.0);
        };
        let per_gpu = self.gres.shares_per_gpu(kind, name.parse().ok(), self.record.gres.as_deref());
        let per_gpu = per_gpu.ok_or_else(|| Absence::because("Slurm has not said how many shares the GPU has"))?;
        Ok(count / self.record.devices.len() as f64 / per_gpu)
    }
}

/// A job's id, and when its prolog ran, since a requeued job keeps its id.
type Key = (String, Option<u64>);

fn key(job: &str, record: &Record) -> Key {
    (job.into(), record.began.map(|began| began.uptime.to_bits()))
}

#[derive(Default)]
pub struct Jobs {
    jobs: BTreeMap<Key, Job>,
    /// The files in `ended/` that have been read.
    pub known_ended: Arc<BTreeSet<String>>,
    pub controller: Controller,
    pub numbering: Numbering,
}

impl Jobs {
    pub fn update(&mut self, files: Files, evidence: &Evidence) {
        let now = evidence.now;
        let is_of_this_boot = |record: &Record| {
            record.boot.as_deref().zip(evidence.boot).is_none_or(|(then, now)| then == now)
                && record.began.is_none_or(|began| began.uptime <= now.uptime)
        };
        for (id, record) in files.ended.iter().filter(|(_, it)| it.began.is_some() && is_of_this_boot(it)) {
            let job =
                self.jobs.entry(key(id, record)).or_insert_with(|| Job::new(id, record.clone(), &files.gres, now));
            job.run.conclude(record, now.uptime);
        }
        let mut listed = BTreeSet::new();
        for (id, record) in files.records.iter().filter(|(_, record)| is_of_this_boot(record)) {
            // The epilog removed the record just after the device's file was read.
            let has_just_ended = *record == Record::default() && files.ended.iter().any(|(ended, _)| ended == id);
            if has_just_ended {
                continue;
            }
            let job =
                self.jobs.entry(key(id, record)).or_insert_with(|| Job::new(id, record.clone(), &files.gres, now));
            if record.began.is_none() {
                let devices = files.devices.iter().filter(|(_, jobs)| jobs.contains(id)).map(|(name, _)| name.clone());
                job.record = Record { devices: devices.collect(), ..record.clone() };
                if job.run.has_ended() && evidence.shows(id) {
                    job.run = Run::new(record, now, now.uptime);
                }
            }
            listed.insert(key(id, record));
        }
        for (_, job) in self.jobs.iter_mut().filter(|(key, _)| !listed.contains(*key)) {
            job.run.abandon();
        }
        self.jobs.retain(|key, job| listed.contains(key) || job.is_given(now.uptime));
        self.end_replaced(&files, evidence);
        self.known_ended = files.ended_names.into();
        self.follow(evidence);
    }

    /// Where the controller cannot be asked, a job without a process has ended if a later one runs on its GPU.
    fn end_replaced(&mut self, files: &Files, evidence: &Evidence) {
        for job in self.jobs.values_mut().filter(|job| !evidence.shows(&job.id)) {
            let status = job.record.at_start.as_ref();
            if status.is_some_and(|status| status.shares.is_some() || self.controller.can_answer()) {
                continue;
            }
            let mut later = files.devices.values().flat_map(|jobs| jobs.iter().skip_while(|id| **id != job.id).skip(1));
            if !job.run.has_ended() && later.any(|id| evidence.shows(id)) {
                tracing::warn!("Slurm: job {} is taken to have ended without its epilog: its GPU has another", job.id);
                job.run.abandon();
            }
        }
    }

    /// Brings each run up to date, by its steps or by the controller's word.
    fn follow(&mut self, evidence: &Evidence) {
        for (id, answer, at) in self.controller.take_answers() {
            for job in self.jobs.values_mut().filter(|job| job.id == id && !job.run.has_ended()) {
                job.run.hear(&answer, at);
                if job.run.has_ended() {
                    tracing::info!("Slurm: job {id} has ended, and its epilog has not run");
                }
            }
        }
        let mut questions = Vec::new();
        for job in self.jobs.values_mut() {
            let is_slurms = job.record.node.is_some() || job.record.began.is_none() && evidence.steps.is_some();
            let can_ask = is_slurms && job.id.bytes().all(|byte| byte.is_ascii_digit());
            let has_answers = can_ask && self.controller.can_answer();
            let steps = match evidence.steps(&job.id) {
                // Without the slurmd that started them, steps can run on after the controller has ended their job.
                Steps::Running if has_answers && !job.record.slurmd.is_none_or(evidence.is_slurmd) => Steps::Absent,
                steps => steps,
            };
            if job.run.observe(evidence.now.uptime, steps, has_answers) && can_ask {
                questions.push(job.id.clone());
            }
        }
        self.controller.ask(questions);
    }

    /// Holds each job's list against its processes, and corrects a numbering that was only assumed.
    pub fn check_devices(&mut self, in_use: &BTreeMap<String, BTreeSet<RowId>>, devices: &Devices) {
        for job in self.jobs.values_mut().filter(|job| !job.run.has_ended()) {
            let listed = job.gpus(self.numbering, devices);
            let Some(used) = in_use.get(&job.id).filter(|used| !used.is_subset(&listed)) else { continue };
            let names = &job.record.devices;
            let is_assumed = job.gres.files.is_empty() && names.iter().all(|name| name.parse::<u32>().is_ok());
            if is_assumed && job.corrections.is_empty() && used.is_subset(&job.gpus(self.numbering.other(), devices)) {
                self.numbering = self.numbering.other();
                let order =
                    if self.numbering == Numbering::Vendor { "the vendor's tool" } else { "their device files" };
                tracing::warn!(
                    "Slurm: the processes of job {} show that it numbers GPUs in the order of {order}",
                    job.id
                );
                continue;
            }
            let is_contested = in_use.iter().any(|(other, gpus)| *other != job.id && !gpus.is_disjoint(used));
            let is_moved = is_assumed && used.len() == names.len() && !is_contested;
            if is_moved {
                job.corrections = names.iter().cloned().zip(used.iter().copied()).collect();
            }
            let text = format!(
                "job {} has processes on {}, but Slurm's numbers ({}) mean {}; it is charged for the {}",
                job.id,
                describe(used, devices),
                names.join(", "),
                if listed.is_empty() { "no GPU".into() } else { describe(&listed, devices) },
                if is_moved { "former" } else { "latter" },
            );
            if job.contradiction.as_ref() != Some(&text) {
                tracing::warn!("Slurm: {text}");
                job.contradiction = Some(text);
            }
        }
    }

    pub fn contradictions(&self) -> impl Iterator<Item = &str> {
        self.running().filter_map(|job| job.contradiction.as_deref())
    }

    fn running(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values().filter(|job| !job.run.has_ended())
    }

    pub fn count(&self) -> usize {
        self.running().count()
    }

    /// Whether slurmd ran the prolog of a present job, which then got no answer from the controller.
    pub fn lacks_status(&self) -> bool {
        self.running().any(|job| job.record.node.is_some() && job.record.at_start.is_none())
    }

    pub fn enter(&mut self, evidence: &Evidence, devices: &Devices, allocations: &mut Allocations) {
        let now = evidence.now.uptime;
        for job in self.jobs.values_mut().filter(|job| job.is_given(now)) {
            let holder = Holder::Job(row_id(&job.id));
            for name in &job.record.devices {
                let found = self.numbering.places(name, &job.gres, &job.corrections, devices);
                if !found.is_empty() {
                    job.places.insert(name.clone(), found);
                } else if !job.run.has_ended() {
                    allocations.stray(name, devices);
                    continue;
                }
                for (at, place) in job.places.get(name).into_iter().flatten().enumerate() {
                    if job.record.began.is_some() {
                        let interval = Interval { slot: Some(format!("slurm {name} {at}")), ..job.run.interval(now) };
                        allocations.add_interval(*place, &holder, job.part(name), interval);
                    } else {
                        allocations.add(*place, &holder, Ok(1.0));
                    }
                }
            }
            // While it is given, processes that outlast it are not billed as a job that no prolog listed.
            let is_waiting = devices.gpus().next().is_none();
            if job.run.has_ended() && !is_waiting && (job.given_until.is_none() || evidence.shows(&job.id)) {
                job.given_until = Some(now + ENDED_FOR.as_secs_f64());
            }
        }
    }

    /// A row for each job that is given, or is among those `running`.
    pub fn rows<'a>(
        &'a self,
        now: f64,
        running: impl Iterator<Item = &'a String>,
        groups: Option<&JobGroups>,
    ) -> Vec<Row> {
        let unlisted = Record::default();
        let mut records: BTreeMap<&String, &Record> = running.map(|id| (id, &unlisted)).collect();
        records.extend(self.jobs.values().filter(|job| job.is_given(now)).map(|job| (&job.id, &job.record)));
        let row = |(id, record): (&String, &Record)| {
            let written = |text: Option<&String>| {
                text.cloned().ok_or_else(|| Absence::because("no prolog has written it to `--slurm-job-dir`"))
            };
            let mut row = Row::new(TableKind::JOB, row_id(id));
            row.set(ID, id.as_str())
                .set(USER, written(record.user.as_ref()))
                .set(ACCOUNT, written(record.account.as_ref()))
                .set(PARTITION, written(record.partition.as_ref()))
                .set(DISPLAY_ID, written(record.at_start.as_ref().map(|status| &status.display_id)));
            fill_requests(&mut row, record.at_start.as_ref());
            if let Some(groups) = groups {
                groups.fill(&mut row, id);
            }
            row
        };
        records.into_iter().map(row).collect()
    }
}
