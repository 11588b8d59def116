//! From a plugin's files, its bundled defaults and the flags, to what a version is made from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::config::{Profile, Settings, decode_text, nearest};
use crate::plugin::directory::{self, Files, is_plugin_name};
use crate::plugin::state_dir::{Keepsake, StateDir};
use crate::plugin::{Code, Limits, Origin, PluginConfig, Sources, World, bundled};

const LARGEST_SETTINGS: usize = 1 << 20;

/// Where to take a plugin from. At start, each is what to try when the one before has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// The plugin directory, over the bundled plugin of that name.
    Directory,
    /// The last version that worked.
    Saved,
    /// The bundled code, with the directory's settings.
    BundledCode,
    Bundled,
}

pub struct Recipe {
    /// `None` if the plugin is switched off.
    pub sources: Option<Sources>,
    /// What the state directory keeps if this works.
    pub keepsake: Keepsake,
}

/// What is wrong with a `NAME.toml` that belongs to no plugin.
pub fn orphan(name: &str) -> String {
    let likeliest = nearest(name, bundled::ALL.iter().map(|bundled| bundled.name)).unwrap_or_default();
    format!("there is no {name}.wasm, and the nearest bundled plugin is `{likeliest}`")
}

/// Reads files, so it is used off the sampling thread.
pub struct Shelf {
    pub directory: Option<PathBuf>,
    pub state_dir: Option<StateDir>,
    only: Option<Vec<String>>,
    enable: Vec<String>,
    disable: Vec<String>,
    profile: Profile,
    /// What a plugin may use unless its settings say otherwise.
    limits: Limits,
}

impl Shelf {
    pub fn new(settings: &Settings, state_dir: Option<StateDir>) -> Self {
        let Settings { plugins, only, enable, disable, profile, .. } = settings.clone();
        let limits = if settings.is_cluster_role { Limits::of_cluster() } else { Limits::default() };
        Self { directory: plugins, state_dir, only, enable, disable, profile, limits }
    }

    /// Fails if a flag names a plugin that is not among the `known`.
    pub fn check_flags(&self, known: &[&str]) -> Result<()> {
        let lists =
            [("only", self.only.as_deref().unwrap_or_default()), ("enable", &self.enable), ("disable", &self.disable)];
        for (flag, name) in lists.into_iter().flat_map(|(flag, names)| names.iter().map(move |name| (flag, name))) {
            let likeliest = nearest(name, known.iter().copied()).unwrap_or_default();
            ensure!(
                known.contains(&&**name),
                "`--{flag}` names `{name}`, which is no plugin; the nearest is `{likeliest}`"
            );
        }
        Ok(())
    }

    /// Whether the flags switch the plugin on or off, whatever its settings say.
    pub fn forced(&self, name: &str) -> Option<bool> {
        let is_in = |names: &[String]| names.iter().any(|listed| listed == name);
        match &self.only {
            _ if is_in(&self.disable) => Some(false),
            _ if is_in(&self.enable) => Some(true),
            only => only.as_deref().map(is_in),
        }
    }

    pub fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.directory.clone().unwrap_or_default().join(format!("{name}.{extension}"))
    }

    /// `None` if there is nothing to be had that way. An error names the file.
    pub fn recipe(&self, name: &Arc<str>, files: Files, choice: Choice) -> Result<Option<Recipe>> {
        let (wasm_path, toml_path) = (self.path(name, "wasm"), self.path(name, "toml"));
        let (bundled, mut settings_file) = (bundled::named(name), toml_path.display().to_string());
        let rule = "a plugin's name starts with a letter or a digit, and has only those, `-`, `_` and `.`";
        ensure!(is_plugin_name(name), "{wasm_path:?}: {rule}");
        let read_toml = || {
            let text = files.toml.map(|_| decode_text(&directory::read(&toml_path, LARGEST_SETTINGS, "")?));
            text.transpose().with_context(|| toml_path.display().to_string())
        };
        let (toml, saved_wasm) = match choice {
            Choice::Directory => (read_toml()?, None),
            Choice::Saved if bundled.is_none() && files.toml.is_some() && files.wasm.is_none() => return Ok(None),
            Choice::Saved => {
                let Some(saved) = self.state_dir.as_ref().and_then(|folder| folder.version(name)) else {
                    return Ok(None);
                };
                settings_file = format!("the saved {name}.toml");
                (saved.toml, saved.wasm)
            }
            Choice::BundledCode if bundled.is_some() && files.wasm.is_some() => (read_toml()?, None),
            Choice::Bundled if bundled.is_some() && files.toml.is_some() => (None, None),
            _ => return Ok(None),
        };
        let has_file = choice == Choice::Directory && files.wasm.is_some();

        let mut config = PluginConfig { limits: self.limits.clone(), ..PluginConfig::default() };
        if let Some(bundled) = bundled {
            config.merge(bundled.defaults)?;
            config.merge(if self.profile == Profile::Minimal { bundled.minimal } else { "" })?;
        }
        // Whoever replaces a plugin that is off by default wants it on.
        config.enabled.take_if(|_| has_file || saved_wasm.is_some());
        config.merge(toml.as_deref().unwrap_or_default()).context(settings_file.clone())?;
        let mut keepsake = Keepsake { world: None, toml, code: None };
        if !self.forced(name).or(config.enabled).unwrap_or(true) {
            return Ok(Some(Recipe { sources: None, keepsake }));
        }

        let (origin, code) = if has_file {
            let bytes = directory::read(&wasm_path, config.limits.file_size, "; raise `limits.file_size`");
            (Origin::File(wasm_path.clone()), Code::new(bytes.with_context(|| wasm_path.display().to_string())?))
        } else if let Some(bytes) = saved_wasm {
            (Origin::Saved, Code::new(bytes))
        } else {
            let bundled = bundled.with_context(|| format!("{settings_file}: {}", orphan(name)))?;
            (Origin::Bundled, Code::new(bundled.wasm))
        };
        let code = Arc::new(code);
        keepsake.code = (origin != Origin::Bundled).then(|| code.clone());
        Ok(Some(Recipe {
            sources: Some(Sources { name: name.clone(), origin, code, config, settings_file }),
            keepsake,
        }))
    }

    /// Whether anything shows that the operator's files are a mapper's, however damaged they are.
    pub fn seems_mapper(&self, name: &str, files: Files) -> bool {
        let read = |extension, limit| directory::read(&self.path(name, extension), limit, "").ok();
        let of_settings = || {
            let text = String::from_utf8_lossy(&read("toml", LARGEST_SETTINGS)?).replace([' ', '\t', '"', '\''], "");
            text.lines().any(|line| line.starts_with("world=map")).then_some(World::Map)
        };
        let of_file = || World::guess(&files.wasm.and_then(|_| read("wasm", 1 << 30))?);
        let of_saved = || self.state_dir.as_ref()?.version(name)?.world;
        let of_bundled = || World::guess(bundled::named(name)?.wasm);
        of_settings().or_else(of_file).or_else(of_saved).or_else(of_bundled) == Some(World::Map)
    }
}
