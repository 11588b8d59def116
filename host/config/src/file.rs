//! The settings file, read into the same text that a flag or a variable would hold.

use std::path::Path;

use anyhow::{Context, Result, bail};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use toml::Value;

use super::input::read_text_once;
use super::key::{Key, Shape};
use super::{LARGEST_TOML, nearest, parse_toml};

/// Each setting in the file at `path`, by its key's name. It adds to the `warnings`.
pub fn read(path: &Path, keys: &[Key], warnings: &mut Vec<String>) -> Result<Vec<(String, String)>> {
    let table = parse_toml(&read_text_once(path, LARGEST_TOML)?)?;
    let keys = || keys.iter().filter(|key| key.name != "config" && key.has_flag);
    let mut settings: Vec<(String, String)> = Vec::new();
    for (written, value) in &table {
        let name = written.replace('_', "-");
        let Some(key) = keys().find(|key| key.name == name || key.alias == Some(&name)) else {
            let inner = value.as_table().and_then(|table| table.keys().next());
            let word = inner.map_or_else(|| name.to_owned(), |inner| format!("{name}-{inner}"));
            let nearest = nearest(&word, keys().map(|key| key.name.as_str())).unwrap_or_default();
            let hint = match inner {
                Some(_) => ", and it stands under no [section]",
                None => ". A plugin's settings go in its own NAME.toml",
            };
            bail!("unknown key `{written}`; the nearest valid one is `{nearest}`{hint}");
        };
        if settings.iter().any(|(name, _)| *name == key.name) {
            bail!("`{}` is set twice, in two spellings; remove one", key.name);
        }
        // TOML puts a line that is added at the end of the file into the last table. One word may well be meant for it.
        let inner = value.as_table().into_iter().flat_map(toml::Table::keys);
        for misplaced in inner.filter(|inner| inner.contains('-') && keys().any(|key| key.name == **inner)) {
            let path = path.display();
            warnings
                .push(format!("`{misplaced}` in {path} is part of [{written}]; as a setting it must stand above that"));
        }
        let folder = path.parent().unwrap_or(Path::new(""));
        settings.push((key.name.clone(), flatten(key.shape, value, folder).with_context(|| format!("`{written}`"))?));
    }
    Ok(settings)
}

fn flatten(shape: Shape, value: &Value, folder: &Path) -> Result<String> {
    match (shape, value) {
        (Shape::List, Value::Array(items)) => Ok(items.iter().map(scalar).collect::<Result<Vec<_>>>()?.join(",")),
        (Shape::Pairs, Value::Table(table)) => Ok(pairs("", table)?.join(",")),
        (Shape::Path(_), Value::String(path)) if !path.trim().is_empty() && !super::text::is_off(path) => {
            let in_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
            Ok(in_home.unwrap_or_else(|| folder.join(path.trim())).display().to_string())
        }
        _ => scalar(value),
    }
}

/// TOML reads the unquoted key `k8s.cluster.name` as nested tables.
fn pairs(prefix: &str, table: &toml::Table) -> Result<Vec<String>> {
    let encode = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
    let mut found = Vec::new();
    for (key, value) in table {
        match value {
            Value::Table(inner) => found.extend(pairs(&format!("{prefix}{key}."), inner)?),
            _ => found.push(format!("{}={}", encode(&format!("{prefix}{key}")), encode(&scalar(value)?))),
        }
    }
    Ok(found)
}

fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Array(_) | Value::Table(_) => bail!("found a TOML {}; write a single value", value.type_str()),
        Value::Datetime(time) => Ok(time.to_string()),
        _ => Ok(value.to_string()),
    }
}
