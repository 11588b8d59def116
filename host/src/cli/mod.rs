//! The command line.

mod api;
mod check_node;
mod cluster;
mod companion;
mod completions;
mod doctor;
mod exec;
mod healthcheck;
mod job;
mod log;
mod once;
mod output;
mod plugin;
mod query;
mod readings;
mod record;
mod replay;
mod report;
mod run;
mod setup;
mod top;
mod wait_for;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use gpulse_os::terminal::printable_line;
use gpulse_os::{signals, stderr};

/// GPU telemetry whose metrics are defined by sandboxed WebAssembly plugins.
#[derive(Parser)]
#[command(name = "gpulse", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Sample every GPU, run the plugins and export their metrics, until stopped
    Run(run::Arguments),
    /// Run a command, and monitor the GPUs for as long as it runs
    Exec(exec::Arguments),
    /// Watch the GPUs and their processes in the terminal
    Top(top::Arguments),
    /// Export what a Kubernetes cluster declares: nodes, pools, workloads and quotas
    Cluster(cluster::Arguments),
    /// Serve Run:ai's analytics API from a PromQL store
    Api(api::Arguments),
    /// Ask a PromQL store for one of Run:ai's metrics
    Query(query::Arguments),
    /// Say who held how many GPU-hours, how many of them idle, and at what cost
    Report(report::Arguments),
    /// Say what one job got out of its GPUs, and how it could get more
    Job(job::Arguments),
    /// Take two samples and print the metrics
    Once(once::Arguments),
    /// Check the drivers, the devices, the plugins, the endpoint and the store, and say how to fix what is wrong
    Doctor(doctor::Arguments),
    /// Ask the running agent if the node is fit for work: exit with 0 if so, 1 if not, and 2 if it cannot tell
    CheckNode(check_node::Arguments),
    /// Save every reading to a file, to be replayed on any machine
    Record(record::Arguments),
    /// Write, test and inspect plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the raw readings that plugins can open, and why any is missing
    Readings(readings::Arguments),
    /// Exit with 0 if the agent on this machine is healthy
    Healthcheck(healthcheck::Arguments),
    /// Print the completions for a shell
    Completions(completions::Arguments),
    /// Wait until a file exists
    #[command(hide = true)]
    WaitFor(wait_for::Arguments),
    /// The child process that holds a vendor's library
    #[command(hide = true)]
    Driver { arguments: Vec<std::ffi::OsString> },
    /// The processes that `gpulse exec` and the Python package start
    #[command(hide = true, subcommand)]
    Companion(companion::Companion),
    /// The child process that compiles a plugin
    #[command(hide = true)]
    CompilePlugin { memory: u64, seconds: u64 },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    // Before any thread, the log's included.
    gpulse_runtime::compile::share_one_heap();
    let command = parse();
    match command {
        // `exec` and its companions each have their own use for the signals that they inherit.
        Command::Exec(_) | Command::Companion(_) => {}
        // An agent's children keep its mask, which shields them from the signals for an application's job.
        Command::Driver { .. } => {}
        Command::CompilePlugin { .. } => signals::Set::of([signals::SIGXCPU]).unblock(),
        _ => signals::reset(),
    }
    let outcome = match command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Exec(arguments) => Ok(exec::run(&arguments)),
        Command::Top(arguments) => top::run(arguments),
        Command::Companion(companion) => companion::run(companion),
        Command::Api(arguments) => api::run(&arguments),
        Command::Query(arguments) => query::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Job(arguments) => job::run(&arguments),
        Command::Healthcheck(arguments) => healthcheck::run(&arguments),
        Command::Completions(arguments) => completions::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::CheckNode(arguments) => Ok(check_node::run(&arguments)),
        Command::WaitFor(arguments) => Ok(wait_for::run(&arguments)),
        Command::Record(arguments) => record::run(arguments),
        Command::Cluster(arguments) => cluster::run(&arguments),
        Command::Once(arguments) => once::run(&arguments),
        Command::Plugin(command) => plugin::run(command),
        Command::CompilePlugin { memory, seconds } => gpulse_runtime::compile::child_main(memory, seconds),
        Command::Readings(arguments) => readings::run(&arguments),
        Command::Driver { arguments } => {
            gpulse_collect::child_main(&arguments, gpulse_runtime::compile::return_startup_memory)
        }
    };
    // The error must find room in the log's queue.
    let is_read = stderr::flush();
    outcome.unwrap_or_else(|error| {
        output::note_error(&error);
        if is_read {
            stderr::flush();
        }
        ExitCode::FAILURE
    })
}

/// Exits on a mistake. clap quotes the argument as it is, and a file's name can hold terminal controls.
fn parse() -> Command {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli.command,
        Err(error) => error,
    };
    let is_plain = |argument: &str| printable_line(argument) == argument;
    if !error.use_stderr() || std::env::args_os().all(|argument| is_plain(&argument.to_string_lossy())) {
        error.exit();
    }
    stderr::note(error.render().to_string().trim_end());
    std::process::exit(error.exit_code())
}
