//! What Slurm's controller says of a job: one line of `squeue`, as the prolog and the agent both ask for it.

/// The fields of a line. None of them holds text that a user chose.
pub const FORMAT: &str =
    "JobID:|,JobArrayID:|,State:|,StartTime:|,EndTime:|,TimeUsed:|,RestartCnt:|,NumNodes:|,tres-alloc:|";
/// The states in which a job holds its GPUs, besides `SUSPENDED`.
const HOLDING: [&str; 5] = ["RUNNING", "CONFIGURING", "RESIZING", "SIGNALING", "STOPPED"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Running,
    Suspended,
    Over,
}

/// Times are in seconds, by the controller's clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    pub display_id: String,
    pub state: State,
    pub start: Option<f64>,
    /// Of a job that is not over, its time limit.
    pub end: Option<f64>,
    /// For how long it has run, without suspensions.
    pub used: Option<f64>,
    /// This and what follows are missing from the line of `sacct` that the epilog writes for a requeued job.
    pub restarts: Option<u32>,
    /// The kind of share that it has in place of whole GPUs, `shard` or `mps`, and how many on each node.
    pub shares: Option<(&'static str, f64)>,
    /// Its processors and its bytes of memory, divided by its nodes.
    pub cpus: Option<f64>,
    pub memory: Option<f64>,
}

/// Whether `text` can be a job's id. It is then safe as a file's name.
pub fn is_job_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(|it| it.is_ascii_alphanumeric() || "_+-".contains(it))
}

/// The bound is far above any time or size, and keeps their products finite.
pub fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number| (0.0..1e15).contains(number))
}

/// `1:02`, `01:00:02` or `3-01:00:02`.
fn duration(text: &str) -> Option<f64> {
    let (days, time) = text.split_once('-').unwrap_or(("0", text));
    Some(number(days)? * 86400.0 + time.splitn(3, ':').try_fold(0.0, |sum, part| Some(sum * 60.0 + number(part)?))?)
}

/// `500M` or `1.50G`, in bytes. Without a unit it is mebibytes.
fn size(text: &str) -> Option<f64> {
    let with_unit = |(unit, power)| Some(number(text.strip_suffix(unit)?)? * 1024f64.powi(power));
    "KMGTP".chars().zip(1..).find_map(with_unit).or_else(|| Some(number(text)? * 1024.0 * 1024.0))
}

impl Status {
    /// In seconds, if the job is running and has one. Slurm shows a job without one as ending in a year.
    pub fn time_limit(&self) -> Option<f64> {
        let limit = self.end? - self.start?;
        (self.state == State::Running && (1.0..365.0 * 86400.0).contains(&limit)).then_some(limit)
    }

    /// The status in `line`, if it is about the job `id`.
    pub fn parse(line: &str, id: &str) -> Option<Self> {
        let fields: Vec<&str> = line.split('|').map(str::trim).collect();
        let ([raw_id, display_id, state, start, end, used], rest) = fields.split_first_chunk()?;
        let nodes = rest.get(1).and_then(|nodes| number(nodes)).unwrap_or(1.0).max(1.0);
        let count = |kind: &'static str| {
            let mut pairs = rest.get(2)?.split(',').filter_map(|pair| pair.strip_prefix("gres/")?.split_once('='));
            Some((kind, number(pairs.find(|(name, _)| name.split(':').next() == Some(kind))?.1)? / nodes))
        };
        let per_node = |prefix: &str, parse: fn(&str) -> Option<f64>| {
            let amount = parse(rest.get(2)?.split(',').find_map(|pair| pair.strip_prefix(prefix))?)?;
            (amount > 0.0).then(|| amount / nodes)
        };
        (*raw_id == id).then(|| Self {
            display_id: if is_job_id(display_id) { display_id } else { id }.into(),
            state: match *state {
                "SUSPENDED" => State::Suspended,
                state if HOLDING.contains(&state) => State::Running,
                _ => State::Over,
            },
            start: number(start),
            end: number(end),
            used: duration(used),
            restarts: rest.first().and_then(|count| count.parse().ok()),
            shares: count("shard").or_else(|| count("mps")),
            cpus: per_node("cpu=", number),
            memory: per_node("mem=", size),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_squeue_and_sacct_are_read() {
        let line = "11|1_1|RUNNING|1798234604|NONE|2-01:00:03|0|2|cpu=2,node=2,billing=2,gres/shard=6|";
        let status = Status::parse(line, "11").unwrap();
        assert_eq!((&*status.display_id, status.state, status.end), ("1_1", State::Running, None));
        assert_eq!((status.used, status.shares), (Some(176_403.0), Some(("shard", 3.0))));
        assert_eq!(Status::parse(line, "1"), None);

        let status = Status::parse("9|9|REQUEUED|1798234607|1798234608|00:00:01", "9").unwrap();
        assert_eq!((status.state, status.used, status.restarts), (State::Over, Some(1.0), None));
    }

    #[test]
    fn requests_are_divided_by_the_nodes() {
        let status = Status::parse("5|5|RUNNING|1000|8200|0:01|0|2|cpu=16,mem=1.50G,node=2|", "5").unwrap();
        assert_eq!((status.cpus, status.memory, status.time_limit()), (Some(8.0), Some(805_306_368.0), Some(7200.0)));
        let status = Status::parse("5|5|RUNNING|1000|31537000|0:01|0|1|cpu=1,node=1|", "5").unwrap();
        assert_eq!((status.memory, status.time_limit()), (None, None));
    }
}
