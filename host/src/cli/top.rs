//! `gpulse top`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpulse_agent::{Flags, Settings};
use gpulse_config::{Environment, parse_period};
use gpulse_os::block_on;
use gpulse_top::{Filter, Look, Options, SortKey};

use super::output::print;

const INTERVALS: std::ops::RangeInclusive<Duration> = Duration::from_millis(250)..=Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the tables and exit, as it does when piped
    #[arg(long, short = '1')]
    once: bool,
    /// The time between updates, from 250ms to 60s
    #[arg(long, short = 'n', value_name = "DURATION", default_value = "2s", value_parser = interval)]
    interval: Duration,
    /// Sample the GPUs here, even if an agent runs
    #[arg(long)]
    standalone: bool,
    /// Show only these GPUs: by index, by vendor and index such as amd:0, or by UUID
    #[arg(long, short = 'o', value_name = "GPU,...", value_delimiter = ',')]
    gpus: Vec<String>,
    /// Show only these users' processes
    #[arg(long, short, value_name = "USER,...", value_delimiter = ',')]
    user: Vec<String>,
    /// Show only these processes
    #[arg(long, short, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Show only the processes that have each of these words in their owner, PID or command line
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// The column to sort the processes by
    #[arg(long, value_enum, value_name = "COLUMN", default_value_t)]
    sort: SortKey,
    /// Reverse the order of the processes
    #[arg(long)]
    reverse: bool,
    /// Draw with ASCII characters only
    #[arg(long, short = 'U')]
    ascii: bool,
    #[command(flatten)]
    flags: Flags,
}

fn interval(text: &str) -> Result<Duration> {
    let interval = parse_period(text, false)?;
    ensure!(INTERVALS.contains(&interval), "choose from 250ms to 60s");
    Ok(interval)
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    // No log is started, since it would write over the view. That shows what is wrong.
    let settings = Settings::load(&arguments.flags, Environment::of_process())?;
    let term = settings.environment.get("TERM");
    let is_live = !arguments.once && gpulse_top::is_interactive(term);
    let width = gpulse_top::width();
    let has_styles = is_live || width.is_some() && term != Some("dumb");
    let options = Options {
        interval: arguments.interval,
        is_standalone: arguments.standalone,
        filter: Filter {
            gpus: arguments.gpus,
            users: arguments.user,
            pids: arguments.pid,
            text: arguments.filter.unwrap_or_default(),
        },
        sort: arguments.sort,
        is_reversed: arguments.reverse,
        look: Look { has_styles, has_colour: settings.logging.allows_colour, is_ascii: arguments.ascii },
    };
    if is_live {
        block_on(gpulse_top::live(settings, options))??;
    } else {
        let page = block_on(gpulse_top::once(&settings, &options, width))??;
        // The view has escaped all but its own styles, which `print` would escape too.
        if has_styles { std::io::stdout().write_all(page.as_bytes())? } else { print(&page)? }
    }
    Ok(ExitCode::SUCCESS)
}
