//! One table of `[[rules]]`.

use std::time::Duration;

use gpulse_plugin::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::keys::{self, Condition, Keys};
use crate::summary::Function;

/// The keys that decide what a rule remembers, and the others.
const SHAPING: [&str; 8] = ["name", "metric", "where", "by", "without", "function", "window", "combine"];
const OTHER: [&str; 4] = ["quantile", "unit", "description", "max_groups"];

pub struct Rule {
    pub name: String,
    pub metric: String,
    pub condition: Condition,
    /// The attributes that tell groups apart if `is_by`, or else those that do not.
    attributes: Vec<String>,
    is_by: bool,
    pub function: Function,
    pub window: Option<Duration>,
    /// Makes one sample of a group's series, before it enters the window.
    pub combine: Option<Function>,
    pub unit: Option<String>,
    pub description: String,
    pub max_groups: usize,
    pub fingerprint: String,
}

impl Rule {
    pub fn read(keys: &Keys, every: Duration) -> Result<Self> {
        keys.allow(&[&SHAPING[..], &OTHER].concat())?;
        let name = |value: &_| keys::word(value).filter(|name| keys::is_name(name));
        let metric = keys.required("metric", r#"the whole name of a plugin's metric, such as "hw.power""#, name)?;

        let quantile = |value: &Json| value.as_f64().filter(|it| (0.0..=1.0).contains(it));
        let quantile_form = "a number from 0 to 1, such as 0.95";
        let form = "one of sum, mean, min, max, count, quantile";
        let known = |value: &Json| plain_function(value).map(Some).or((value == "quantile").then_some(None));
        let function = match keys.required("function", form, known)? {
            None => Function::Quantile(keys.required("quantile", quantile_form, quantile)?),
            Some(_) if keys.optional("quantile", quantile_form, quantile)?.is_some() => {
                return keys.refuse("quantile", r#"has no effect; remove it, or set function = "quantile""#);
            }
            Some(function) => function,
        };

        let window = keys.optional("window", r#"a duration, such as "5m""#, duration)?;
        if window.is_some_and(|window| window < every) {
            return keys.refuse("window", "is shorter than the time between samples; lengthen it, or lower `every`");
        }
        let combine = keys.optional("combine", "one of sum, mean, min, max, count", plain_function)?;
        if combine.is_some() && window.is_none() {
            return keys.refuse("combine", "needs a `window`; without one, `function` combines the series");
        }

        let list = |key| keys.optional(key, r#"a list of attribute keys, such as ["gpu.index"]"#, keys::words);
        let (attributes, is_by) = match (list("by")?, list("without")?) {
            (Some(_), Some(_)) => return keys.refuse("without", "cannot stand beside `by`; remove one of them"),
            (Some(by), None) => (by, true),
            (None, Some(without)) => (without, false),
            (None, None) => (Vec::new(), window.is_none() || combine.is_some()),
        };

        let is_unit = |unit: &String| {
            let braces: String = unit.matches(['{', '}']).collect();
            unit.len() < 64 && unit.chars().all(|c| c.is_ascii_graphic()) && braces.replace("{}", "").is_empty()
        };
        let unit_form = r#"a unit in ASCII without spaces, such as "W" or "{gpu}""#;
        let count = |value: &Json| usize::try_from(value.as_u64()?).ok().filter(|count| *count > 0);
        let shaping =
            SHAPING.into_iter().map(|key| Ok(keys.optional(key, "", |it| Some(it.to_string()))?.unwrap_or_default()));
        Ok(Self {
            name: keys.required("name", keys::NAME_FORM, name)?,
            condition: keys.condition()?,
            attributes,
            is_by,
            function,
            window,
            combine,
            unit: keys.optional("unit", unit_form, |value| keys::text(value).filter(is_unit))?,
            description: keys
                .optional("description", "a text", keys::text)?
                .unwrap_or_else(|| format!("The {function} of {metric}")),
            metric,
            max_groups: keys.optional("max_groups", "a whole number above 0", count)?.unwrap_or(500),
            fingerprint: shaping.collect::<Result<Vec<_>>>()?.join("\n"),
        })
    }

    /// The group of a series with these attributes, or `None` if `where` leaves it out.
    pub fn group(&self, attributes: &[(String, Value)]) -> Option<Group> {
        let get = |wanted: &str| attributes.iter().find(|(key, _)| key == wanted).map(|(_, value)| value.to_string());
        let kept = attributes.iter().filter(|(key, _)| self.attributes.contains(key) == self.is_by);
        self.condition.holds(get).then(|| Group(kept.map(|(key, value)| (key.clone(), value.into())).collect()))
    }
}

fn plain_function(value: &Json) -> Option<Function> {
    Some(match value.as_str()? {
        "sum" => Function::Sum,
        "mean" => Function::Mean,
        "min" => Function::Min,
        "max" => Function::Max,
        "count" => Function::Count,
        _ => return None,
    })
}

fn duration(value: &Json) -> Option<Duration> {
    let duration = match value.as_str() {
        Some(text) => humantime::parse_duration(text).ok(),
        None => Duration::try_from_secs_f64(value.as_f64()?).ok(),
    };
    duration.filter(|duration| !duration.is_zero())
}

/// The attributes that a group's series share.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group(Vec<(String, Label)>);

impl Group {
    pub fn attributes(&self) -> Attributes {
        self.0.iter().fold(Attributes::new(), |attributes, (key, label)| match label {
            Label::Text(text) => attributes.with(key, text),
            Label::Boolean(flag) => attributes.with(key, *flag),
            Label::Integer(number) => attributes.with(key, *number),
            Label::FloatBits(bits) => attributes.with(key, f64::from_bits(*bits)),
        })
    }
}

/// A [`Value`] that can be ordered and saved.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Label {
    Text(String),
    Boolean(bool),
    Integer(i64),
    FloatBits(u64),
}

impl From<&Value> for Label {
    fn from(value: &Value) -> Self {
        match value {
            Value::Text(text) => Self::Text(text.clone()),
            Value::Boolean(flag) => Self::Boolean(*flag),
            Value::Integer(number) => Self::Integer(*number),
            Value::Float(number) => Self::FloatBits(number.to_bits()),
        }
    }
}
