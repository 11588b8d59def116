//! The files of one read, by their paths.

use std::collections::BTreeMap;

use gpulse_plugin::source::{File, Result, read};

/// A reading, or why there is none.
pub type Reading = Result<f64, String>;

pub const NOT_OFFERED: &str = "the driver does not offer it for this card";

pub struct Files(BTreeMap<String, File>);

impl Files {
    pub fn read(patterns: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut patterns: Vec<_> = patterns.into_iter().collect();
        patterns.sort();
        patterns.dedup();
        let files = if patterns.is_empty() { Vec::new() } else { read(patterns)? };
        Ok(Self(files.into_iter().map(|file| (file.path.clone(), file)).collect()))
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.get(path)
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path)?.text().ok()
    }

    pub fn number(&self, path: &str) -> Reading {
        self.get(path).ok_or(NOT_OFFERED)?.number()
    }

    /// The first of `paths` that holds a number above 0, which is how these drivers say that a limit is off.
    pub fn first_above_zero(&self, paths: impl IntoIterator<Item = String>) -> Reading {
        let mut numbers = paths.into_iter().filter_map(|path| self.number(&path).ok()).peekable();
        let reason = if numbers.peek().is_some() { "the driver gives 0, for off or unknown" } else { NOT_OFFERED };
        numbers.find(|number| *number > 0.0).ok_or_else(|| reason.into())
    }

    /// Those whose paths start with `prefix`.
    pub fn under(&self, prefix: &str) -> impl Iterator<Item = &File> {
        self.0.range(prefix.to_owned()..).map(|(_, file)| file).take_while(move |file| file.path.starts_with(prefix))
    }
}
