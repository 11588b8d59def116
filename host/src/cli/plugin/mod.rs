//! `gpulse plugin`: the commands for plugins.

mod build;
mod list;
mod new;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a small working plugin, with its SDK, a recording and a test
    New(new::Arguments),
    /// Build a plugin with its language's toolchain
    Build(build::Arguments),
    /// Show how each plugin of a running agent is doing
    List(list::Arguments),
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::New(arguments) => new::run(&arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::List(arguments) => list::run(&arguments),
    }
}
