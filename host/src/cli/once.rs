//! `gpulse once`: the metrics, printed.

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::Format;
use crate::agent::{Agent, Board, Span};
use crate::config::Flags;
use crate::export::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// How to print the metrics
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (settings, board) = (super::prepare(&arguments.flags)?, Board::default());
    let snapshot =
        super::block_on(async { anyhow::Ok(Agent::new(&settings, Span::Brief, board.clone())?.once().await) })??;
    super::print(&match arguments.format {
        Format::Table => print::table(&snapshot, &settings),
        Format::Json => print::json(&snapshot, &settings),
    })?;
    let failed: Vec<_> = board.plugins().into_iter().filter(|it| it.last_error.is_some()).map(|it| it.name).collect();
    ensure!(failed.is_empty(), "these plugins failed, as the log above says: {}", failed.join(", "));
    Ok(ExitCode::SUCCESS)
}
