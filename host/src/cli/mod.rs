//! The command line.

mod once;
mod plugin;
mod readings;
mod run;

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::config::{Environment, Flags, Settings};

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
    Run(Flags),
    /// Take two samples and print the metrics
    Once(once::Arguments),
    /// Work with plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the raw readings that plugins can open, and why any is missing
    Readings(readings::Arguments),
    /// The child process that holds a vendor's library
    #[command(hide = true)]
    Driver { arguments: Vec<std::ffi::OsString> },
    /// The child process that compiles a plugin
    #[command(hide = true)]
    CompilePlugin { memory: u64, seconds: u64 },
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(flags) => run::run(&flags),
        Command::Once(arguments) => once::run(&arguments),
        Command::Plugin(command) => plugin::run(command),
        Command::CompilePlugin { memory, seconds } => crate::plugin::compile::child_main(memory, seconds),
        Command::Readings(arguments) => readings::run(arguments),
        Command::Driver { arguments } => crate::source::driver::child_main(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Loads the settings and starts the log, which goes to standard error.
fn prepare(flags: &Flags) -> Result<Settings> {
    let settings = Settings::load(flags, Environment::of_process())?;
    let colour = std::io::stderr().is_terminal() && settings.environment.get("NO_COLOR").is_none();
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(colour).with_target(false);
    log.with_max_level(settings.log_level).init();
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(settings)
}

/// Runs `work` on the calling thread, so that threads do not grow with the number of cores.
fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name look-up or a mount that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(outcome)
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}
