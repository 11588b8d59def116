//! The layers of settings, merged by figment, with the origin of each value kept for messages.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use figment::value::{Dict, Map};
use figment::{Figment, Metadata, Profile, Provider};

use super::{Environment, Flags, Key, Schema, file};

/// Where a value came from. A later one overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Layer {
    Default,
    File,
    Environment,
    Flag,
}

/// A setting's value, not yet parsed.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Entry {
    pub text: String,
    pub layer: Layer,
    /// The flag, the variable, or the key and its file.
    pub origin: String,
}

impl Entry {
    /// The value of a variable, if it is set. It is for settings that have no [`Key`], as a plugin's own have none.
    pub fn of_variable(environment: &Environment, name: &str) -> Option<Self> {
        Some(Self { text: environment.get(name)?.into(), layer: Layer::Environment, origin: name.into() })
    }

    /// Parses the value, and names its origin in any error.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parser(&self.text).with_context(|| Origin(self.origin.clone()))
    }

    /// Whether it came from one of OpenTelemetry's variables, where a bare number is milliseconds.
    pub fn is_standard(&self) -> bool {
        self.layer == Layer::Environment && is_standard_variable(&self.origin)
    }

    /// The names in a list.
    pub fn names(&self) -> Vec<String> {
        self.text.split([',', ' ', '\n']).filter(|name| !name.is_empty()).map(Into::into).collect()
    }

    /// Of a specific and a general value, the one from the later layer, and within a layer the specific one.
    pub fn prevailing(specific: Option<Self>, general: Option<Self>) -> Option<Self> {
        general.into_iter().chain(specific).max_by_key(|entry| entry.layer)
    }
}

/// Whether OpenTelemetry's rules hold for the variable. Applications share these with the agent.
pub fn is_standard_variable(name: &str) -> bool {
    name.starts_with("OTEL_")
}

/// The context of an error in a value.
#[derive(Debug)]
struct Origin(String);

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One layer's entries, by key. Of two for one key, the later stays.
struct Entries(Layer, Vec<(String, String, String)>);

impl Provider for Entries {
    fn metadata(&self) -> Metadata {
        Metadata::named(format!("{:?}", self.0))
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        let mut entries = Dict::new();
        for (name, text, origin) in &self.1 {
            let entry = Entry { text: text.trim().to_owned(), layer: self.0, origin: origin.clone() };
            entries.insert(name.clone(), figment::value::Value::serialize(entry)?);
        }
        Ok(Profile::Default.collect(entries))
    }
}

pub struct Layers {
    entries: Vec<Entries>,
    figment: Figment,
    /// Settings that look misspelt or misplaced, and variables that are ignored.
    pub warnings: Vec<String>,
    pub environment: Environment,
    /// Whether the defaults are those of an agent that lives with one application.
    pub is_in_application: bool,
}

impl Layers {
    pub fn load<S: Schema>(flags: &Flags<S>, environment: Environment) -> Result<Self> {
        let keys = S::keys();
        let is_in_application = flags.is_in_application;
        let variables = keys.iter().flat_map(|key| key.variables().map(move |variable| (key, variable)));
        let variables = variables.filter_map(|(key, name)| {
            let Entry { text, origin, .. } = Entry::of_variable(&environment, &name)?;
            Some((key.name.clone(), text, origin))
        });
        let variables = Entries(Layer::Environment, variables.collect());
        let flags = flags.iter().map(|(name, text)| (name.into(), text.into(), format!("--{name}")));
        let flags = Entries(Layer::Flag, flags.collect());

        let mut warnings = near_misses(keys, &environment);
        let mut file = Entries(Layer::File, Vec::new());
        if let Some(config) = find(&Figment::from(&variables).merge(&flags), "config") {
            let path = &config.text;
            let settings = file::read(Path::new(path), keys, &mut warnings);
            for (name, text) in settings.with_context(|| format!("the settings file {path} ({})", config.origin))? {
                let origin = format!("`{name}` in {path}");
                file.1.push((name, text, origin));
            }
        }
        let entries = vec![defaults(keys, is_in_application), file, variables, flags];
        Ok(Self { figment: merge(&entries), entries, warnings, environment, is_in_application })
    }

    /// What `load` makes of the layers. An `OTEL_` variable whose value it refuses counts as unset, with a warning, as
    /// OpenTelemetry specifies: the value may be meant for an application's SDK.
    pub fn ignoring_unsupported<T>(&mut self, load: impl Fn(&Self) -> Result<T>) -> Result<T> {
        loop {
            let error = match load(self) {
                Err(error) => error,
                loaded => return loaded,
            };
            let Some(Origin(variable)) = error.downcast_ref::<Origin>() else { return Err(error) };
            let variables = self.entries.iter_mut().find(|entries| entries.0 == Layer::Environment);
            let is_it = |(_, _, origin): &(String, String, String)| origin == variable && is_standard_variable(origin);
            let Some(variables) = variables.filter(|variables| variables.1.iter().any(is_it)) else {
                return Err(error);
            };
            variables.1.retain(|entry| !is_it(entry));
            let causes: Vec<String> = error.chain().skip(1).map(ToString::to_string).collect();
            self.warnings.push(format!("{variable} is ignored: {}", causes.join(": ")));
            self.figment = merge(&self.entries);
        }
    }

    /// The defaults of `keys`, and nothing else.
    pub fn of_defaults(keys: &[Key]) -> Self {
        let entries = vec![defaults(keys, false)];
        let environment = Environment::default();
        Self { figment: merge(&entries), entries, warnings: Vec::new(), environment, is_in_application: false }
    }

    /// The setting's value, unless it is unset or empty.
    pub fn entry(&self, name: &str) -> Option<Entry> {
        find(&self.figment, name)
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.entry(name).map(|entry| entry.text.into())
    }

    pub fn optional<T>(&self, name: &str, parser: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.entry(name).map(|entry| entry.parse(parser)).transpose()
    }

    /// The value of a setting that has a default.
    pub fn required(&self, name: &str) -> Result<Entry> {
        let entry: Entry = self.figment.extract_inner(name)?;
        anyhow::ensure!(!entry.text.is_empty(), "{} is empty; give it a value, or leave it out", entry.origin);
        Ok(entry)
    }
}

fn merge(layers: &[Entries]) -> Figment {
    layers.iter().fold(Figment::new(), Figment::merge)
}

fn defaults(keys: &[Key], is_in_application: bool) -> Entries {
    let default = |key: &Key| {
        let text = key.application_default.filter(|_| is_in_application).or(key.default)?;
        Some((key.name.clone(), text.into(), format!("the default of --{}", key.name)))
    };
    Entries(Layer::Default, keys.iter().filter_map(default).collect())
}

fn find(figment: &Figment, name: &str) -> Option<Entry> {
    figment.extract_inner::<Entry>(name).ok().filter(|entry| !entry.text.is_empty())
}

/// An unknown variable is no error: plugins read some, and Kubernetes sets several for a service named `gpulse`.
fn near_misses(keys: &[Key], environment: &Environment) -> Vec<String> {
    let known: Vec<String> = keys.iter().flat_map(Key::variables).collect();
    let ours = environment
        .iter()
        .map(|(name, _)| name)
        .filter(|name| name.starts_with("GPULSE_") || is_standard_variable(name));
    ours.filter(|name| !known.iter().any(|known| known == name))
        .filter_map(|name| {
            let distances = known.iter().map(|known| (strsim::damerau_levenshtein(&name.to_uppercase(), known), known));
            let (distance, meant) = distances.min()?;
            let slips = if meant.len() > "GPULSE_LISTEN".len() { 2 } else { 1 };
            (distance <= slips).then(|| format!("{name} is not a setting, and is ignored; did you mean {meant}?"))
        })
        .collect()
}
