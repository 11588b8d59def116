//! A map plugin that misbehaves as its settings say.

use gpulse_plugin::prelude::*;

struct RogueMapper {
    mark: Option<String>,
    remove: Option<String>,
    does: String,
    on: String,
}

impl Map for RogueMapper {
    fn describe(manifest: &Manifest) -> Result<()> {
        let settings = [
            Setting::new("select", vec!["*".to_owned()], "The names that it sees."),
            Setting::new("mark", None::<String>, "What it appends to the attribute `trail`."),
            Setting::new("remove", None::<String>, "An attribute to remove."),
            Setting::new("does", String::new(), "`refuse` to start; or `panic`, `spin`, `discard` or `misname`."),
            Setting::new("on", String::new(), "The start of the names on which it does that."),
        ];
        settings.into_iter().try_for_each(|setting| manifest.setting(setting))
    }

    fn start(settings: &Settings) -> Result<Self> {
        let does: String = settings.get("does")?;
        if does == "refuse" {
            return Err("it will not start".into());
        }
        select(settings.get::<Vec<String>>("select")?);
        Ok(Self { mark: settings.get("mark")?, remove: settings.get("remove")?, does, on: settings.get("on")? })
    }

    fn rewrite(&self, item: &Item) -> Result<()> {
        match if item.name().starts_with(&self.on) { self.does.as_str() } else { "" } {
            "panic" => panic!("the mapper is broken"),
            "spin" => loop {
                std::hint::spin_loop();
            },
            "discard" => item.discard(),
            "misname" => item.set_name("not a name"),
            _ => {}
        }
        if let Some(mark) = &self.mark {
            let trail = item.get("trail");
            item.set("trail", format!("{}{mark}", trail.as_ref().and_then(Value::as_text).unwrap_or_default()));
        }
        self.remove.iter().for_each(|key| item.remove_attribute(key));
        Ok(())
    }
}

map_plugin!(RogueMapper);
