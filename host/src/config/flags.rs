//! The settings as command-line flags.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::keys::{self, Key, Shape};

/// clap borrows names for the life of the program.
static KEYS: LazyLock<Vec<Key>> = LazyLock::new(keys::all);

/// The flags that every sampling command takes, as typed. [`Settings::load`](super::Settings::load) checks them.
#[derive(Clone, Default)]
pub struct Flags(BTreeMap<&'static str, String>);

impl Flags {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (*name, value.as_str()))
    }
}

/// Only the names, since a value can be a credential.
impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn argument(key: &'static Key) -> Arg {
    let default = key.default.map(|default| format!(" [default: {default}]")).unwrap_or_default();
    let standard = key.standard.as_ref().map(|standard| format!(", {standard}")).unwrap_or_default();
    let argument = Arg::new(key.name.as_str())
        .long(key.name.as_str())
        .action(ArgAction::Append)
        .help(format!("{}{default}", key.help))
        .long_help(format!("{}{default} [env: {}{standard}]", key.help, key.variable()))
        .help_heading(key.heading)
        .hide(key.help.is_empty());
    match key.shape {
        Shape::One(placeholder) | Shape::Path(placeholder) => {
            argument.value_name(placeholder).allow_negative_numbers(true)
        }
        Shape::List => argument.value_name("NAME,..."),
        Shape::Pairs => argument.value_name("KEY=VALUE,..."),
        Shape::Switch => argument.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true"),
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(KEYS.iter().map(argument)).mut_arg("protocol", |protocol| protocol.alias("otlp-protocol"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    /// A list that is given twice grows. Of any other flag, the last counts.
    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for key in KEYS.iter() {
            let values: Vec<&str> = matches.get_many::<String>(&key.name).into_iter().flatten().map(|v| &**v).collect();
            if let Some(last) = values.last() {
                let grows = matches!(key.shape, Shape::List | Shape::Pairs);
                self.0.insert(&key.name, if grows { values.join(",") } else { (*last).to_owned() });
            }
        }
        Ok(())
    }
}
