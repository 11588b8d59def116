//! `[gpulse.files]` in `NAME.toml`: settings whose values are in files of their own, which are watched too.

pub(crate) mod spreadsheet;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use crate::config::{HOST_KEYS, RESERVED_KEYS, normal};
use gpulse_config::{LARGEST_TOML, parse_toml, read_text_file};

const MOST_FILES: usize = 16;
const LARGEST_FILE: u64 = 4 << 20;

/// Each file, after the keys that lead to its place in the settings. A relative path starts at the plugin directory.
#[derive(Clone, Debug, Default)]
pub struct SettingFiles(Vec<(Vec<String>, PathBuf)>);

impl SettingFiles {
    /// `table` is the value of `gpulse.files`.
    pub(crate) fn parse(table: &Value) -> Result<Self> {
        let mut files = Self::default();
        ensure!(table.is_table(), "it is a table; write `[gpulse.files]` and then `SETTING = \"FILE\"`");
        files.gather(Vec::new(), table)?;
        ensure!(files.0.len() <= MOST_FILES, "it has more than the limit of {MOST_FILES} files");
        Ok(files)
    }

    fn gather(&mut self, mut keys: Vec<String>, value: &Value) -> Result<()> {
        match value {
            Value::String(path) => {
                keys[0] = normal(&keys[0]);
                let is_of_host = HOST_KEYS.iter().chain(&RESERVED_KEYS).any(|key| *key == keys[0]);
                ensure!(!is_of_host, "`{}` is the host's own key, and cannot be in a file", keys[0]);
                self.0.push((keys, path.into()));
            }
            Value::Table(table) => {
                for (key, value) in table {
                    self.gather([&keys[..], std::slice::from_ref(key)].concat(), value)?;
                }
            }
            _ => bail!("`{}` takes a file's name, in quotes", keys.join(".")),
        }
        Ok(())
    }

    /// The files that a `NAME.toml` names. One that cannot be read names none.
    pub fn named_in(settings: &Path) -> Self {
        let parse = || {
            let text = read_text_file(settings, LARGEST_TOML).ok().filter(|text| text.contains("files"))?;
            Self::parse(parse_toml(&text).ok()?.get("gpulse")?.get("files")?).ok()
        };
        parse().unwrap_or_default()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(_, path)| &**path)
    }

    /// The files of one setting.
    pub(crate) fn of(&self, setting: &str) -> impl Iterator<Item = &Path> {
        let setting = normal(setting);
        self.0.iter().filter(move |(keys, _)| keys[0] == setting).map(|(_, path)| &**path)
    }

    /// Reads each file into its place in `settings`. An error names the file.
    pub(crate) fn read_into(&self, directory: &Path, settings: &mut Table) -> Result<()> {
        for (keys, path) in &self.0 {
            let path = directory.join(path);
            let value = read(&path).with_context(|| path.display().to_string())?;
            let twice = || format!("`{}` is set both in `[gpulse.files]` and outside it", keys.join("."));
            let (last, parents) = keys.split_last().with_context(twice)?;
            let mut table = &mut *settings;
            for key in parents {
                table = table.entry(key).or_insert(Table::new().into()).as_table_mut().with_context(twice)?;
            }
            ensure!(table.insert(last.clone(), value).is_none(), twice());
        }
        Ok(())
    }
}

/// A spreadsheet's rows as tables, or else the file's text.
fn read(path: &Path) -> Result<Value> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_workbook = ["xlsx", "xls", "ods", "numbers"].contains(&&*extension);
    ensure!(!is_workbook, "it is a workbook; save its sheet as CSV in UTF-8");
    let text = read_text_file(path, LARGEST_FILE)?;
    match &*extension {
        "csv" | "tsv" => Ok(spreadsheet::rows(&text)?.into()),
        _ => Ok(text.trim_end_matches('\n').into()),
    }
}
