//! What the agent holds, and whether that grows.

use std::fmt;
use std::path::Path;

use procfs::process::{FDTarget, Process};

/// Memory is private and resident, in KiB. Descriptors and threads include the children's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub ticks: u64,
    pub memory: u64,
    pub children_memory: u64,
    pub mappings: u64,
    pub descriptors: u64,
    /// Without those to the receiver, whose number depends on whether two requests ever overlapped.
    pub sockets: u64,
    pub threads: u64,
    /// Those of the pool for blocking work, which end when they have been idle for ten seconds. They are counted apart.
    pub pooled: u64,
    /// Those that have ended and not been waited for too.
    pub children: u64,
    /// In the state directory, with its queues.
    pub files: u64,
    pub live_series: u64,
    pub scraped_series: u64,
}

impl Footprint {
    pub const HEADING: &str = "seconds   ticks     KiB  KiB of children  mappings  descriptors  sockets  threads  \
                               pooled  children  files  live series  scraped";

    /// `None` if a process ended while it was looked at.
    pub fn of_process(pid: u32, receiver_port: u16) -> Option<Self> {
        let agent = Process::new(pid.cast_signed()).ok()?;
        let memory = agent.status().ok()?.rssanon?;
        let mappings = agent.maps().ok()?.len() as u64;
        let mut total = Self { memory, mappings, ..Self::default() };
        let connections = agent.tcp().ok()?.into_iter().filter(|it| it.remote_address.port() == receiver_port);
        let to_receiver: Vec<u64> = connections.map(|connection| connection.inode).collect();
        let mut count = |process: &Process| {
            let status = process.status().ok()?;
            for descriptor in process.fd().into_iter().flatten().flatten() {
                match descriptor.target {
                    FDTarget::Socket(inode) => total.sockets += u64::from(!to_receiver.contains(&inode)),
                    _ => total.descriptors += 1,
                }
            }
            total.threads += status.threads;
            if process.pid != agent.pid {
                total.children += 1;
                total.children_memory += status.rssanon.unwrap_or(0);
            }
            Some(())
        };
        count(&agent)?;
        let names = agent.tasks().ok()?.flatten().filter_map(|task| Some(task.stat().ok()?.comm));
        let pooled = names.filter(|name| name.starts_with("tokio-")).count() as u64;
        for child in agent.tasks().ok()?.flatten().flat_map(|task| task.children().unwrap_or_default()) {
            count(&Process::new(child.cast_signed()).ok()?)?;
        }
        Some(Self { threads: total.threads.saturating_sub(pooled), pooled, ..total })
    }

    /// Each has peaks, which are no leak.
    pub fn least(self, other: Self) -> Self {
        Self {
            ticks: self.ticks.min(other.ticks),
            memory: self.memory.min(other.memory),
            children_memory: self.children_memory.min(other.children_memory),
            mappings: self.mappings.min(other.mappings),
            descriptors: self.descriptors.min(other.descriptors),
            sockets: self.sockets.min(other.sockets),
            threads: self.threads.min(other.threads),
            pooled: self.pooled.min(other.pooled),
            children: self.children.min(other.children),
            files: self.files.min(other.files),
            live_series: self.live_series.min(other.live_series),
            scraped_series: self.scraped_series.min(other.scraped_series),
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ticks, memory, children_memory, mappings, descriptors, sockets, threads, children, .. } = self;
        write!(f, "{ticks:>7} {memory:>7} {children_memory:>16} {mappings:>9} {descriptors:>12} {sockets:>8} ")?;
        write!(f, "{threads:>8} {:>7} {children:>9} {:>6} ", self.pooled, self.files)?;
        write!(f, "{:>12} {:>8}", self.live_series, self.scraped_series)
    }
}

/// How many files lie in and below `folder`.
pub fn files_in(folder: &Path) -> u64 {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.map(|entry| if entry.path().is_dir() { files_in(&entry.path()) } else { 1 }).sum()
}

/// Fails if the median of the last third is more than `slack` above that of the first third.
#[track_caller]
pub fn assert_flat<T>(what: &str, all: &[T], measure: fn(&T) -> u64, slack: u64) {
    let median = |part: &[T]| {
        let mut values: Vec<_> = part.iter().map(measure).collect();
        values.sort_unstable();
        values[values.len() / 2]
    };
    let third = all.len().div_ceil(3);
    let early = median(&all[..third]);
    let late = median(&all[all.len() - third..]);
    println!("{what}: {early}, then {late}");
    assert!(early > 0 && late <= early + slack, "{what} went from {early} to {late}");
}
