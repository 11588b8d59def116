//! The command line.

mod readings;

use std::io::IsTerminal;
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
    /// Print the raw readings that plugins can open, and why any is missing
    Readings(readings::Arguments),
    /// The child process that holds a vendor's library
    #[command(hide = true)]
    Driver { arguments: Vec<std::ffi::OsString> },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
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
    Ok(settings)
}

/// A runtime on the calling thread, so that threads do not grow with the number of cores.
fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}
