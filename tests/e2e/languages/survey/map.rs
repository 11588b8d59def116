// Uses every import of the map world. Its twins in the other languages give the same output.

use gpulse_plugin::prelude::*;

struct Survey;

impl Map for Survey {
    fn describe(manifest: &Manifest) -> Result<()> {
        manifest.setting(Setting::new("select", Vec::<String>::new(), "The names to map."))
    }

    fn start(settings: &Settings) -> Result<Self> {
        select(settings.get::<Vec<String>>("select")?);
        log::info("surveying");
        Ok(Self)
    }

    fn rewrite(&self, item: &Item) -> Result<()> {
        if item.kind() == "event" {
            item.set_message(&format!("{}!", item.message()));
        } else if item.unit() == "J" && item.get("gpu").and_then(|gpu| gpu.as_number()) != Some(4.0) {
            item.discard();
        } else {
            item.set_name(&format!("{}.mapped", item.name()));
            item.set("by", item.plugin());
            item.set("card", item.get("gpu"));
            item.remove_attribute("gpu");
        }
        Ok(())
    }
}

map_plugin!(Survey);
