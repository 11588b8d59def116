//! The nodes and node pools of a cluster.

use gpulse_plugin::prelude::*;

struct Plugin;

impl Derive for Plugin {
    fn start(_: &Settings) -> Result<Self> {
        Err("not written yet".into())
    }

    fn tick(&mut self, _: &Tick) -> Result<()> {
        Ok(())
    }
}

derive_plugin!(Plugin);
