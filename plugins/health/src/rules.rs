//! The settings, and the rule that they give each cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gpulse_plugin::prelude::*;
use serde_json::Value;

use crate::cause::{Cause, Lapse, Rule, Status};
use crate::xid::{Catalogue, Severity};

/// No time in seconds is this large, and every recent one in milliseconds is.
const LATEST_TIME: u64 = 100_000_000_000;

pub struct Rules {
    hold: Duration,
    latch: Duration,
    pub corrected_per_hour: f64,
    pub expected_links: u32,
    pub catalogue: Catalogue,
    states: BTreeMap<String, Status>,
    /// By `hw.id`, the time up to which the operator has dismissed the GPU's faults.
    pub cleared: BTreeMap<String, Duration>,
}

impl Rules {
    pub fn describe(manifest: &Manifest) -> Result<()> {
        let hold = "How long a passing cause, such as a thermal slowdown, counts after it was last seen.";
        manifest.setting(Setting::new("hold", Duration::from_secs(300), hold))?;
        let latch = "How long a sign of wear counts after it was last seen.";
        manifest.setting(Setting::new("latch", Duration::from_secs(24 * 3600), latch))?;
        let corrected = "So many corrected memory errors within an hour predict a failure.";
        manifest.setting(Setting::new("corrected_errors_per_hour", 1000_i64, corrected))?;
        let links = "How many NVLinks each GPU must have up. With 0, its own past and its peers decide.";
        manifest.setting(Setting::new("expected_links", 0_i64, links))?;
        for (name, description) in [
            ("xids", "Other classes for Xids, such as `109 = \"application\"`."),
            ("sxids", "The same for SXids."),
            ("states", "Other states for causes, such as `link_errors = \"failed\"`. With `ok`, a cause is ignored."),
            ("cleared", "For a GPU's `hw.id`, the Unix time up to which its faults are dismissed."),
        ] {
            manifest.setting(Setting::json(name, "{}", description))?;
        }
        Ok(())
    }

    pub fn load(settings: &Settings) -> Result<Self> {
        let corrected_per_hour: i64 = settings.get("corrected_errors_per_hour")?;
        if corrected_per_hour < 1 {
            return Err(format!("`corrected_errors_per_hour` is {corrected_per_hour}; it must be 1 or more").into());
        }
        let links = u8::try_from(settings.get::<i64>("expected_links")?);
        let table = |name: &str| -> Result<BTreeMap<String, Value>> {
            serde_json::from_str(&settings.get::<String>(name)?)
                .map_err(|_| format!("`{name}` must be a table; start it with `[{name}]`").into())
        };
        Ok(Self {
            hold: settings.get("hold")?,
            latch: settings.get("latch")?,
            corrected_per_hour: corrected_per_hour as f64,
            expected_links: links.map_err(|_| "`expected_links` must be from 0 to 255")?.into(),
            catalogue: Catalogue::new(table("xids")?, table("sxids")?)?,
            states: table("states")?.into_iter().map(state).collect::<Result<_>>()?,
            cleared: table("cleared")?.into_iter().map(time).collect::<Result<_>>()?,
        })
    }

    pub fn of(&self, cause: Cause, severity: Option<Severity>) -> Rule {
        let rule = cause.default_rule();
        let judgement = match cause {
            Cause::Xid(code) => self.catalogue.xid(code, severity),
            Cause::Sxid(code) => self.catalogue.sxid(code, severity),
            _ => return Rule { status: self.states.get(rule.name).copied().unwrap_or(rule.status), ..rule },
        };
        let (status, lapse, _) = judgement.class.effect();
        Rule { status, lapse, action: judgement.action, ..rule }
    }

    /// Whether a cause that was last seen so long ago has ended by itself.
    pub fn has_lapsed(&self, rule: Rule, age: Duration) -> bool {
        match rule.lapse {
            Lapse::Hold => age > self.hold,
            Lapse::Latch => age > self.latch,
            Lapse::Reading | Lapse::Reset | Lapse::Reboot => false,
        }
    }
}

fn state((name, value): (String, Value)) -> Result<(String, Status)> {
    if matches!(&*name, "xid" | "sxid") {
        return Err(format!("`states.{name}` has no effect; give each code its class under `[{name}s]`").into());
    }
    if !Cause::NAMES.contains(&&*name) {
        let causes = Vec::from_iter(BTreeSet::from_iter(Cause::NAMES.iter().copied())).join(", ");
        return Err(format!("`{name}` in `states` is no cause; the causes are {causes}").into());
    }
    let status = serde_json::from_value(value).map_err(|error| format!("`states.{name}`: {error}"))?;
    Ok((name, status))
}

fn time((id, value): (String, Value)) -> Result<(String, Duration)> {
    let seconds = value.as_u64().filter(|seconds| *seconds < LATEST_TIME);
    let seconds =
        seconds.ok_or_else(|| format!("`cleared.{id}` is {value}; it must be a time as `date +%s` prints it"))?;
    // `date` drops the fraction of its second.
    Ok((id, Duration::from_secs(seconds + 1)))
}
