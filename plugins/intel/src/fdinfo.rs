//! What `/proc/PID/fdinfo/FD` says about one open Intel GPU.

use serde::{Deserialize, Serialize};

use crate::fields::field;

/// The classes of engine, as i915 and as xe name them.
const ENGINES: [(&str, &str); 5] =
    [("render", "rcs"), ("compute", "ccs"), ("copy", "bcs"), ("video", "vcs"), ("video-enhance", "vecs")];
pub const RENDER: usize = 0;
pub const COMPUTE: usize = 1;
pub const COPY: usize = 2;
pub const VIDEO: usize = 3;
pub const VIDEO_ENHANCE: usize = 4;

/// Something for each class of engine that the card has.
pub type ByEngine<T> = [Option<T>; ENGINES.len()];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    /// How long the engines of this class have run the client's work: nanoseconds, or else cycles of `clock`.
    pub busy: u64,
    pub clock: Option<u64>,
    /// How many engines the class has.
    pub capacity: u64,
}

#[derive(Debug, PartialEq)]
pub struct Client {
    /// The same for every descriptor, in any process, that stems from one `open`.
    pub id: u64,
    pub address: Option<String>,
    pub engines: ByEngine<Engine>,
    /// The bytes in the card's own memory; or in the node's, if it has none.
    pub memory: Option<u64>,
}

impl Client {
    /// `None` if the text is another driver's, or predates the statistics of Linux 5.19.
    pub fn parse(text: &str) -> Option<Self> {
        let value = |key: &str| field(text, key, ':');
        let is_xe = value("drm-driver").filter(|driver| matches!(*driver, "i915" | "xe"))? == "xe";
        let number = |key: String| value(&key)?.trim_end_matches("ns").trim().parse::<u64>().ok();
        let engine = |(of_i915, of_xe)| {
            let name = if is_xe { of_xe } else { of_i915 };
            let capacity = number(format!("drm-engine-capacity-{name}")).unwrap_or(1).max(1);
            Some(if is_xe {
                // A virtual function has no clock to compare with.
                let clock = Some(number(format!("drm-total-cycles-{name}")).filter(|clock| *clock > 0)?);
                Engine { busy: number(format!("drm-cycles-{name}"))?, clock, capacity }
            } else {
                Engine { busy: number(format!("drm-engine-{name}"))?, clock: None, capacity }
            })
        };
        let sum = |statistic: &str, regions: [&str; 2]| {
            let lines = text.lines().filter_map(|line| line.strip_prefix(statistic)?.split_once(':'));
            let own = lines.filter(|(region, _)| regions.iter().any(|wanted| region.starts_with(wanted)));
            own.filter_map(|(_, size)| bytes(size.trim())).reduce(u64::saturating_add)
        };
        let in_regions = |regions| sum("drm-resident-", regions).or_else(|| sum("drm-total-", regions));
        Some(Self {
            id: value("drm-client-id")?.parse().ok()?,
            address: value("drm-pdev").map(Into::into),
            engines: ENGINES.map(engine),
            memory: in_regions(["local", "vram"]).or_else(|| in_regions(["system", "gtt"])),
        })
    }

    pub fn has_used(&self, engine: usize) -> bool {
        self.engines[engine].is_some_and(|engine| engine.busy > 0)
    }
}

fn bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let power = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit)?;
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
