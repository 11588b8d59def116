//! Reads the tables of `[[rules]]` key by key, so that an error can name the rule, the key and the fix.

use std::fmt::Display;

use gpulse_plugin::prelude::*;
use serde_json::{Map, Value as Json};
use wildmatch::WildMatch;

/// One rule's keys.
pub struct Keys {
    number: usize,
    table: Map<String, Json>,
}

impl Keys {
    /// The rules of the setting `rules`, in order.
    pub fn of_rules(settings: &Settings) -> Result<Vec<Self>> {
        let shape = "`rules` must be a list of tables; begin each rule with the line [[rules]]";
        let Json::Array(rules) = serde_json::from_str(&settings.get::<String>("rules")?)? else {
            return Err(shape.into());
        };
        let keys =
            |(rule, number)| if let Json::Object(table) = rule { Ok(Self { number, table }) } else { Err(shape) };
        Ok(rules.into_iter().zip(1..).map(keys).collect::<Result<_, _>>()?)
    }

    pub fn refuse<T>(&self, key: &str, problem: impl Display) -> Result<T> {
        Err(format!("rule {}: `{key}` {problem}", self.number).into())
    }

    /// Fails on any key but the `known`.
    pub fn allow(&self, known: &[&str]) -> Result<()> {
        match self.table.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => self.refuse(key, format!("is not a key of this rule; its keys are {}", known.join(", "))),
            None => Ok(()),
        }
    }

    /// The value of `key`, if it is set. `form` says what `read` accepts.
    pub fn optional<T>(&self, key: &str, form: &str, read: impl Fn(&Json) -> Option<T>) -> Result<Option<T>> {
        let Some(value) = self.table.get(key) else { return Ok(None) };
        read(value).map_or_else(|| self.refuse(key, format!("cannot be {value}; write {form}")), |it| Ok(Some(it)))
    }

    pub fn required<T>(&self, key: &str, form: &str, read: impl Fn(&Json) -> Option<T>) -> Result<T> {
        self.optional(key, form, read)?.map_or_else(|| self.refuse(key, format!("is missing; set it to {form}")), Ok)
    }

    /// The rule's `where`.
    pub fn condition(&self) -> Result<Condition> {
        let form = r#"a table of attributes with their keys in quotes, such as { "hw.vendor" = "nvidia" }"#;
        let test = |(key, value): (&String, &Json)| {
            let pattern = |value| Some(WildMatch::new(&attribute(value)?.to_string()));
            Some((key.clone(), one_or_more(value).iter().map(pattern).collect::<Option<_>>()?))
        };
        let tests = self.optional("where", form, |value| value.as_object()?.iter().map(test).collect())?;
        Ok(Condition(tests.unwrap_or_default()))
    }
}

/// Attributes that must all be there, each with a value that matches one of its patterns.
pub struct Condition(Vec<(String, Vec<WildMatch>)>);

impl Condition {
    /// Calls `get` only if there is something to test.
    pub fn holds(&self, get: impl Fn(&str) -> Option<String>) -> bool {
        self.0.iter().all(|(key, patterns)| get(key).is_some_and(|value| patterns.iter().any(|it| it.matches(&value))))
    }
}

fn one_or_more(value: &Json) -> &[Json] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub fn text(value: &Json) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// An attribute's key, or a pattern.
pub fn word(value: &Json) -> Option<String> {
    text(value).filter(|word| (1..=255).contains(&word.len()) && !word.contains(char::is_control))
}

pub fn words(value: &Json) -> Option<Vec<String>> {
    one_or_more(value).iter().map(word).collect()
}

pub fn attribute(value: &Json) -> Option<Value> {
    match value {
        Json::String(text) => Some(Value::Text(text.clone())),
        Json::Bool(flag) => Some(Value::Boolean(*flag)),
        value => value.as_i64().map(Value::Integer).or(value.as_f64().map(Value::Float)),
    }
}

pub const NAME_FORM: &str =
    "a name of letters, digits, `_`, `.`, `-` and `/` that starts with a letter, and not with `gpulse.`";

/// Whether the host will take `name` for a metric's.
pub fn is_name(name: &str) -> bool {
    let is_separator = |c| matches!(c, '_' | '.' | '-' | '/');
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || is_separator(c))
        && !name.strip_prefix("gpulse").is_some_and(|rest| rest.starts_with(is_separator))
}
