//! A command's settings, from its flags and the process's environment.

use anyhow::Result;
use gpulse_agent::Settings;
use gpulse_authoring::Replayer;
use gpulse_config::{Environment, Flags, Layers, Schema};
use gpulse_os::stderr::note;

use super::log;

/// The settings of a command that does not sample.
pub fn layers<S: Schema>(flags: &Flags<S>) -> Result<Layers> {
    let layers = Layers::load(flags, Environment::of_process())?;
    for warning in &layers.warnings {
        note(format_args!("warning: {warning}"));
    }
    Ok(layers)
}

/// Loads an agent's settings and starts the log.
pub fn prepare(flags: &Flags<Settings>) -> Result<Settings> {
    prepare_in(flags, Environment::of_process())
}

pub fn prepare_in(flags: &Flags<Settings>, environment: Environment) -> Result<Settings> {
    let settings = Settings::load(flags, environment)?;
    log::start(settings.logging);
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    Ok(settings)
}

/// Starts the log for a command that tries plugins, which the machine's own settings must not change.
pub fn replayer() -> Result<Replayer> {
    Replayer::new(prepare_in(&Flags::default(), Replayer::environment())?)
}
