//! Write a gpulse plugin in Rust.
//!
//! Implement [`Derive`] to make metrics from readings, or [`Map`] to rewrite them on their way out, and name the type
//! in [`derive_plugin!`] or [`map_plugin!`]. The [`source`] module is for plugins that make readings of their own.
//! The WIT in `wit/` is the contract; this crate hides its ids and batches.
//! [`GpuIdentity`], [`PartitionIdentity`] and [`Owners`] give the attributes that the bundled plugins use, [`Holders`]
//! says which pods and jobs hold a GPU, [`Intervals`] for how long,
//! and a [`Readout`] exports columns as they are. In a native build,
//! `testing` runs a plugin in a unit test.
//!
//! ```
//! use gpulse_plugin::prelude::*;
//!
//! struct Headroom { gpus: Table, uuid: Text, power: Number, limit: Number, headroom: Gauge }
//!
//! impl Derive for Headroom {
//!     fn start(_: &Settings) -> Result<Self> {
//!         let gpus = Table::open("gpu")?;
//!         let (uuid, power, limit) = (gpus.text("uuid")?, gpus.number("power")?, gpus.number("power.limit")?);
//!         Ok(Self { gpus, uuid, power, limit, headroom: Metric::new("gpu.power.headroom").unit("W").gauge()? })
//!     }
//!
//!     fn tick(&mut self, _: &Tick) -> Result<()> {
//!         for gpu in self.gpus.rows() {
//!             let labels = Attributes::of(&gpu).with("gpu.uuid", gpu.get(self.uuid));
//!             let both = gpu.get(self.limit).zip(gpu.get(self.power));
//!             self.headroom.set(&labels, both.map(|(limit, power)| limit - power));
//!         }
//!         Ok(())
//!     }
//! }
//!
//! derive_plugin!(Headroom);
//! ```

mod attributes;
mod billed;
pub mod bindings;
mod derive;
#[cfg(target_arch = "wasm32")]
mod export;
mod holders;
mod identity;
mod intervals;
pub mod log;
mod map;
mod metrics;
mod on_demand;
mod owner;
mod readout;
mod recorder;
mod settings;
pub mod source;
mod table;
mod tenant;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod value;

#[cfg(target_arch = "wasm32")]
use bindings as host;
#[cfg(not(target_arch = "wasm32"))]
use testing::imports as host;

pub use attributes::Attributes;
pub use billed::{Billed, Gain, Times};
pub use bindings::types::{Severity, Value};
pub use derive::{About, Derive, Deriver, State, Tick, wake_every};
pub use holders::{Holder, Holders, Holding};
pub use identity::{GpuIdentity, PartitionIdentity};
pub use intervals::{Interval, Intervals};
pub use map::{Item, Map, Mapper, select};
pub use metrics::{Counter, Gauge, Histogram, Metric, Total, emit};
pub use on_demand::{OnDemand, is_replay};
pub use owner::{Owner, Owners};
pub use readout::{Reading, Readout};
pub use settings::{Manifest, Setting, SettingType, Settings};
#[doc(hidden)]
pub use source::Collector;
pub use table::{Column, Link, Number, Pairs, Period, Row, RowId, Rows, Table, Text};
pub use tenant::{Tenant, Tenants};
pub use value::IntoValue;

/// An error's text is what the operator reads.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Everything that a plugin usually needs.
pub mod prelude {
    pub use crate::{
        Attributes, Counter, Derive, Gauge, Histogram, Item, Link, Manifest, Map, Metric, Number, Pairs, Period,
        Result, Row, RowId, Rows, Setting, Settings, Severity, State, Table, Text, Tick, Total, Value, derive_plugin,
        emit, log, map_plugin, select,
    };
}
