//! `gpulse readings`: the tables as plugins see them.

use std::process::ExitCode;

use anyhow::Result;

use crate::config::Flags;
use crate::table::{ColumnSet, Timestamp};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    flags: Flags,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let settings = super::prepare(&arguments.flags)?;
    super::runtime()?.block_on(async {
        let rows = crate::source::open(&settings)?.sample(Timestamp::now(), &ColumnSet::all()).await;
        println!("{rows:#?}");
        Ok(ExitCode::SUCCESS)
    })
}
