//! What the catalogue says about one column.

use super::TableKind;

/// What a column's cells hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Number,
    Text,
    /// A row of another table.
    Link(TableKind),
    /// Keys with values. A plugin opens all of them as `NAME`, or one as `NAME.KEY`.
    Attributes,
}

/// A number's unit. All are base units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A count, a code, or no number at all.
    None,
    /// Any finite number, in a table that a plugin declares.
    Any,
    /// 0 or 1.
    Flag,
    /// From 0 to 1.
    Ratio,
    Bytes,
    BytesPerSecond,
    Seconds,
    Watts,
    Joules,
    Hertz,
    Celsius,
    Rpm,
}

impl Unit {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::None | Self::Any => "",
            Self::Flag => "0 or 1",
            Self::Ratio => "0 to 1",
            Self::Bytes => "By",
            Self::BytesPerSecond => "By/s",
            Self::Seconds => "s",
            Self::Watts => "W",
            Self::Joules => "J",
            Self::Hertz => "Hz",
            Self::Celsius => "Cel",
            Self::Rpm => "rpm",
        }
    }

    /// Whether a real reading can be `number`. Drivers mark blanks with values near the top of an integer's range.
    pub fn admits(self, number: f64) -> bool {
        let range = match self {
            Self::Any => f64::MIN..=f64::MAX,
            Self::Flag | Self::Ratio => 0.0..=1.0,
            Self::Celsius => -100.0..=250.0,
            Self::Watts => 0.0..=20e3,
            Self::Hertz => 0.0..=50e9,
            Self::Rpm => 0.0..=60e3,
            Self::Joules => 0.0..=1e14,
            Self::None | Self::Bytes | Self::BytesPerSecond | Self::Seconds => 0.0..=9e18,
        };
        range.contains(&number)
    }
}

/// How often a column is read unless a plugin asks for another period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Known without a driver call, and so there on every tick.
    Always,
    /// Every sample: once a second by default.
    Sample,
    /// Every tenth sample, and at least every 10 s.
    Slow,
    /// On full ticks only.
    Full,
}

/// One catalogue entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Definition {
    pub name: &'static str,
    pub shape: Shape,
    pub unit: Unit,
    pub pace: Pace,
    /// The vendors whose GPUs can have it, as the `vendor` column names them. Empty if any can.
    pub vendors: &'static [&'static str],
    /// A plugin needs a grant to open it.
    pub sensitive: bool,
    pub meaning: &'static str,
}

impl Definition {
    const fn new(name: &'static str, shape: Shape, unit: Unit, pace: Pace) -> Self {
        Self { name, shape, unit, pace, vendors: &[], sensitive: false, meaning: "" }
    }

    pub const fn number(name: &'static str, unit: Unit, pace: Pace) -> Self {
        Self::new(name, Shape::Number, unit, pace)
    }

    pub const fn text(name: &'static str, pace: Pace) -> Self {
        Self::new(name, Shape::Text, Unit::None, pace)
    }

    pub const fn link(name: &'static str, target: TableKind, pace: Pace) -> Self {
        Self::new(name, Shape::Link(target), Unit::None, pace)
    }

    pub const fn attributes(name: &'static str, pace: Pace) -> Self {
        Self::new(name, Shape::Attributes, Unit::None, pace)
    }

    /// Whether a GPU of `vendor` can have this reading.
    pub fn is_for(&self, vendor: &str) -> bool {
        self.vendors.is_empty() || self.vendors.contains(&vendor)
    }

    pub const fn only(self, vendors: &'static [&'static str]) -> Self {
        Self { vendors, ..self }
    }

    pub const fn sensitive(self) -> Self {
        Self { sensitive: true, ..self }
    }

    pub(super) const fn meaning(self, meaning: &'static str) -> Self {
        Self { meaning: meaning.trim_ascii(), ..self }
    }
}
