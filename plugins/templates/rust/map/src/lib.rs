use gpulse_plugin::prelude::*;

struct Plugin {
    team: String,
}

impl Map for Plugin {
    fn describe(manifest: &Manifest) -> Result<()> {
        let metrics = "The names to work on, in which `*` stands for any text.";
        manifest.setting(Setting::new("metrics", vec!["gpu.*".to_owned()], metrics))?;
        manifest.setting(Setting::new("team", "unassigned".to_owned(), "The value of the `team` attribute."))
    }

    fn start(settings: &Settings) -> Result<Self> {
        select(settings.get::<Vec<String>>("metrics")?);
        Ok(Self { team: settings.get("team")? })
    }

    fn rewrite(&self, item: &Item) -> Result<()> {
        if item.get("team").is_none() {
            item.set("team", &self.team);
        }
        Ok(())
    }
}

map_plugin!(Plugin);
