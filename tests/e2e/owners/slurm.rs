//! Slurm: the shipped prolog and epilog, and jobs' control groups.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::site::card;
use crate::export::receiver::Receiver;
use crate::metrics::node::{Node, Owner};
use crate::nvidia::fake::Card;
use crate::support::agent::{assert_has, eventually, outcome};
use crate::support::tools::checkout;

const ALLOCATED: &str = "gpu_owner_allocated_time_seconds_total";

/// The prolog or the epilog, with what slurmd gives them.
fn script(node: &Node, name: &str, job: &str, gpus: &str) -> Command {
    let mut command = Command::new(checkout().join("deploy/slurm").join(name));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("GPULSE_SLURM_JOB_DIR", node.path("jobs"));
    command.envs([("SLURM_JOB_ID", job), ("SLURM_JOB_GPUS", gpus), ("CUDA_VISIBLE_DEVICES", gpus)]);
    command.envs([("SLURM_JOB_USER", "ada"), ("SLURM_JOB_ACCOUNT", "physics"), ("SLURM_JOB_PARTITION", "h100")]);
    command
}

pub fn run(node: &Node, name: &str, job: &str, gpus: &str) {
    assert_eq!(outcome(&mut script(node, name, job, gpus)), (0, String::new(), String::new()));
}

#[test]
fn jobs_that_start_and_end_together_lose_no_line_and_a_failure_drains_no_node() {
    let node = Node::new([]);
    let all_at_once = |name, jobs: std::ops::Range<u32>| {
        let children: Vec<_> = jobs.map(|job| script(&node, name, &job.to_string(), "0,3").spawn().unwrap()).collect();
        children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    };
    all_at_once("prolog", 1..12);
    run(&node, "prolog", "11", "0,3");
    all_at_once("epilog", 1..11);
    assert_eq!(["jobs/0", "jobs/3"].map(|file| std::fs::read_to_string(node.path(file)).unwrap()), ["11\n"; 2]);
    run(&node, "prolog", "12", "");
    run(&node, "epilog", "11", "0,3");
    assert!(["jobs/0", "jobs/3", "jobs/jobs/11", "jobs/jobs/12"].iter().all(|file| !node.path(file).exists()));

    let (code, _, log) = outcome(script(&node, "prolog", "13", "0").env("GPULSE_SLURM_JOB_DIR", node.path("kmsg")));
    assert!(code == 0 && log.starts_with("gpulse-prolog: job 13: mkdir"), "{code}: {log}");
}

#[test]
fn no_lock_that_a_user_can_take_holds_up_the_scripts() {
    let node = Node::new([]);
    run(&node, "prolog", "1", "0");
    node.write("jobs/jobs/.lock", "");
    let entries = ["jobs", "jobs/jobs", "jobs/ended"].iter().flat_map(|folder| node.path(folder).read_dir().unwrap());
    let paths = entries.map(|entry| entry.unwrap().path()).chain([node.path("jobs")]);
    let open_to_users = paths.filter(|path| path.metadata().unwrap().permissions().mode() & 0o066 != 0);
    let locks: Vec<File> = open_to_users.map(|path| File::open(path).unwrap()).collect();
    for file in &locks {
        file.lock().unwrap();
    }
    run(&node, "prolog", "2", "0");
    run(&node, "epilog", "1", "0");
    assert_eq!(std::fs::read_to_string(node.path("jobs/0")).unwrap(), "2\n");
}

fn start_process(node: &mut Node, job: u32, gpu: usize) {
    node.process(job, Owner::Bob, 'R', "gmx");
    node.write(
        &format!("proc/{job}/cgroup"),
        format!("0::/system.slice/slurmstepd.scope/job_{job}/step_0/user/task_0\n"),
    );
    node.fake.gpu(gpu, |gpu| gpu.process(job, "C", 1024, 90).set("utilization", 90));
}

#[test]
fn processes_correct_a_numbering_that_was_only_assumed() {
    let mut node = Node::new(card(0).times(4));
    for (gpu, minor) in [2, 3, 0, 1].into_iter().enumerate() {
        node.fake.gpu(gpu, |gpu| gpu.set("minor", minor));
    }
    // The first shows that Slurm counts device files, which holds for the second too. No order explains the third.
    for (job, number) in [("41", "0"), ("42", "1"), ("43", "2")] {
        run(&node, "prolog", job, number);
    }
    start_process(&mut node, 41, 2);
    start_process(&mut node, 43, 1);
    let folder = node.path("jobs").display().to_string();
    let running = node.run(&["--only", "idle-allocated", "--slurm-job-dir", &folder]);
    for (job, gpu) in [("41", "2"), ("42", "3"), ("43", "1")] {
        let metrics = running.reach(ALLOCATED, &[("slurm_job_id", job), ("gpu_index", gpu)], 0.5);
        assert_eq!(metrics.all(ALLOCATED, &[("slurm_job_id", job)]).len(), 1);
    }
    running.agent.line("job 43 has processes on GPU 1");
    let (_, report, _) = outcome(&mut node.command(&["doctor", "--only", "pods", "--slurm-job-dir", &folder]));
    assert_has(&report, &["by their device files", "job 43 has processes on GPU 1"]);
}

#[test]
fn without_a_controller_a_job_whose_epilog_never_ran_gives_way_to_the_next() {
    let mut node = Node::new(card(0).times(2));
    run(&node, "prolog", "41", "0");
    run(&node, "prolog", "42", "0");
    // As the first release's prolog leaves them.
    node.write("jobs/1", "43\n44\n");
    node.write("jobs/jobs/44", "user=ada\naccount=physics\npartition=h100\n");
    start_process(&mut node, 42, 0);
    start_process(&mut node, 44, 1);
    let folder = node.path("jobs").display().to_string();
    let running = node.run(&["--only", "idle-allocated", "--slurm-job-dir", &folder]);
    let metrics = running.reach(ALLOCATED, &[("slurm_job_id", "44"), ("slurm_account", "physics")], 1.0);
    let seconds = |job| metrics.value(ALLOCATED, &[("slurm_job_id", job)]).unwrap_or(0.0);
    assert_eq!([seconds("41"), seconds("43")], [0.0; 2]);
    assert_eq!(Some(seconds("44")), metrics.value("gpu_allocated_time_seconds_total", &[("gpu_index", "1")]));
    assert_eq!(Some(seconds("42")), metrics.value("gpu_allocated_time_seconds_total", &[("gpu_index", "0")]));
}

#[test]
fn what_a_killed_agent_gave_only_to_a_scrape_is_pushed_by_the_next() {
    let node = Node::new([card(0)]);
    let receiver = Receiver::start();
    let folder = node.path("jobs").display().to_string();
    run(&node, "prolog", "41", "0");
    let flags = ["--only", "idle-allocated", "--export-interval", "1h", "--slurm-job-dir", &folder, "--otlp-endpoint"];
    let start = || node.run(&[&flags[..], &[&receiver.url()]].concat());
    let first = start();
    let scraped = first.reach(ALLOCATED, &[], 10.0).value(ALLOCATED, &[]).unwrap();
    for _ in 0..2 {
        let state = || std::fs::read(node.path("state/saved/idle-allocated.state")).ok();
        let before = state();
        eventually("the state to be saved", || (state() != before).then_some(()));
    }
    drop(first);

    let mut second = start();
    second.reach(ALLOCATED, &[], 0.0);
    assert!(second.agent.terminate().success());
    let pushed = receiver.values("gpu.owner.allocated.time").last().unwrap().unwrap();
    assert!(pushed > scraped, "{pushed} s were pushed, and {scraped} s had been scraped");
}

#[test]
fn a_job_holds_its_gpus_from_the_prolog_to_the_epilog() {
    let node = Node::new([card(0), card(0), Card::h100_mig().without("process")]);
    let folder = node.path("jobs").display().to_string();
    let (_, report, _) = outcome(&mut node.command(&["doctor", "--only", "pods", "--slurm-job-dir", &folder]));
    assert_has(&report, &["Slurm", "allocations are unknown", "--slurm-job-dir"]);

    run(&node, "prolog", "41", "0");
    run(&node, "prolog", "42", node.fake.card(2).get("mig1.uuid"));
    // As another prolog for dcgm-exporter writes it.
    node.write("jobs/2.9", "43\r\n44\n\n");
    let running = node.run(&["--only", "idle-allocated,dcgm,pods", "--slurm-job-dir", &folder]);
    let job = [("slurm_job_id", "41"), ("user_name", "ada"), ("slurm_account", "physics"), ("slurm_partition", "h100")];
    running.until("dcgm", |metrics| metrics.all("DCGM_FI_DEV_GPU_UTIL", &[("gpu", "0"), ("hpc_job", "41")]).len() == 1);
    let metrics = running.reach("gpu_owner_idle_time_seconds_total", &job, 1.0);
    let seconds = |job| metrics.value(ALLOCATED, &[("slurm_job_id", job)]).unwrap();
    let of_instance = metrics.value("gpu_allocated_time_seconds_total", &[("gpu_partition_index", "2")]).unwrap();
    assert!((seconds("42") / seconds("41") - 2.0 / 7.0).abs() < 1e-6);
    assert!(["43", "44"].iter().all(|job| (seconds(job) / of_instance - 0.5).abs() < 1e-6));
    assert!(metrics.0.iter().all(|series| !series.name.starts_with("k8s_")));

    run(&node, "epilog", "41", "0");
    running.until("its labels to leave", |metrics| {
        metrics
            .0
            .iter()
            .all(|it| ["slurm_job_id", "hpc_job"].iter().all(|key| it.labels.get(*key).is_none_or(|id| id != "41")))
    });
}

#[test]
fn without_a_prolog_a_job_is_known_by_its_control_group() {
    let mut node = Node::new(card(0).times(3));
    let step = "system.slice/slurmstepd.scope/s0ABCDEFGH1200/step_0";
    node.write(&format!("sys/fs/cgroup/{step}/slurm/cgroup.procs"), "650\n");
    node.write("proc/650/cmdline", "slurmstepd: [53.0]\0");
    let files = [
        "5:memory:/slurm/uid_1002/job_51/step_0/task_0\n".into(),
        "0::/system.slice/slurmstepd.scope/job_52/step_batch/user/task_0\n".into(),
        format!("0::/{step}/user/task_0\n"),
    ];
    for (gpu, cgroup) in files.into_iter().enumerate() {
        let pid = 700 + gpu as u32;
        node.process(pid, Owner::Bob, 'S', "gmx");
        node.write(&format!("proc/{pid}/cgroup"), cgroup);
        node.fake.gpu(gpu, |gpu| gpu.process(pid, "C", 1024, 0));
    }
    let running = node.run(&["--only", "idle-allocated,processes"]);
    for (gpu, job) in [("0", "51"), ("1", "52"), ("2", "53")] {
        running.reach("gpu_owner_idle_time_seconds_total", &[("gpu_index", gpu), ("slurm_job_id", job)], 0.1);
        running.reach(
            "process_gpu_info",
            &[("gpu_owner_kind", "job"), ("slurm_job_id", job), ("user_name", "bob")],
            1.0,
        );
    }
}
