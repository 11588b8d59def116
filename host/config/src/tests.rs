//! The layers, on the settings that this crate holds and one of each other shape.

use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::Shape::{List, Path};
use crate::*;

type Variables<'a> = &'a [(&'a str, &'a str)];

struct Settings {
    identity: Identity,
    intervals: Intervals,
    layers: Layers,
}

impl Schema for Settings {
    fn keys() -> &'static [Key] {
        static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
            let key = Key::under("Test");
            let own = vec![key("config", Path("FILE"), ""), key("plugins", Path("DIR"), ""), key("only", List, "")];
            [own, vec![Logging::key("Test")], Identity::keys(), Intervals::keys()].concat()
        });
        &KEYS
    }
}

fn load(flags: &[&str], variables: Variables) -> Result<Settings, String> {
    let load = || {
        let layers = Layers::load(&Flags::<Settings>::parse(flags)?, variables.iter().copied().collect())?;
        Logging::load(&layers)?;
        anyhow::Ok(Settings { identity: Identity::load(&layers)?, intervals: Intervals::load(&layers)?, layers })
    };
    load().map_err(|error| format!("{error:#}"))
}

fn file(content: impl AsRef<[u8]>) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("gpulse.toml");
    std::fs::write(&path, content).unwrap();
    (folder, path.display().to_string())
}

#[test]
fn with_nothing_set_the_defaults_hold() {
    let Settings { identity, intervals, .. } = load(&[], &[("GPULSE_SAMPLE_INTERVAL", " ")]).unwrap();
    assert_eq!((intervals.sample.as_secs(), intervals.export.as_secs()), (1, 60));
    assert_eq!(identity.service_name, None);
    assert_eq!(identity.resource.get("service.name"), Some(&"gpulse".into()));
    assert_eq!(identity.resource.get("gpulse.simulated"), None);
}

#[test]
fn an_application_has_defaults_of_its_own() {
    let level =
        |flags| Logging::load(&Layers::load::<Settings>(&flags, Environment::default()).unwrap()).unwrap().level;
    assert_eq!(level(Flags::default()), tracing::Level::INFO);
    assert_eq!(level(Flags::default().in_application()), tracing::Level::WARN);
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let (_folder, path) = file("export-interval = 30\ndemo = true\nonly = ['system', 'energy']\n");
    let variables =
        [("GPULSE_CONFIG", &*path), ("OTEL_METRIC_EXPORT_INTERVAL", "2500"), ("GPULSE_EXPORT_INTERVAL", "5")];
    let interval = |flags, count| load(flags, &variables[..count]).unwrap().intervals.export.as_millis();
    assert_eq!([1, 2, 3].map(|count| interval(&[], count)), [30_000, 2500, 5000]);
    assert_eq!(interval(&["--export-interval", "1h", "--export-interval", "10ms"], 3), 10);

    let settings = load(&["--demo=false", "--only", "a", "--only", "b,c"], &variables).unwrap();
    assert!(!settings.identity.is_simulated);
    assert_eq!(settings.layers.entry("only").unwrap().names(), ["a", "b", "c"]);
}

#[test]
fn a_file_works_as_people_save_it() {
    let text = "# größe\nsample_interval = \"30\"\ndemo = \"Yes\"\nplugins = \"plugins\"\nonly = \"a, b\"\n\
                [resource-attributes]\nk8s.cluster.name = \"a,b=100%\"\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.as_bytes(), windows.as_bytes(), &utf16] {
        let (folder, path) = file(content);
        let Settings { identity, intervals, layers } = load(&["--config", &path], &[]).unwrap();
        assert_eq!((intervals.sample, identity.is_simulated), (Duration::from_secs(30), true));
        assert_eq!(layers.path("plugins"), Some(folder.path().join("plugins")));
        assert_eq!(layers.entry("only").unwrap().names(), ["a", "b"]);
        assert_eq!(identity.resource.get("k8s.cluster.name"), Some(&"a,b=100%".into()));
    }
}

#[test]
fn a_mistake_is_told_with_its_origin_and_its_fix() {
    let cases: &[(&[&str], Variables, &[&str])] = &[
        (&["--sample-interval", "soon"], &[], &["--sample-interval", "`soon`", "`30s`"]),
        (&["--sample-interval", "-1"], &[], &["--sample-interval", "`30s`"]),
        (&["--sample-interval", "1ms"], &[], &["--sample-interval", "10ms"]),
        (&["--sample-interval", "1e30"], &[], &["--sample-interval", "`30s`"]),
        (&["--config", "/no/such.toml"], &[], &["/no/such.toml", "--config"]),
        (&[], &[("OTEL_METRIC_EXPORT_INTERVAL", "0")], &["OTEL_METRIC_EXPORT_INTERVAL", "milliseconds"]),
        (&[], &[("GPULSE_DEMO", "maybe")], &["GPULSE_DEMO", "`true`"]),
        (&[], &[("GPULSE_LOG_LEVEL", "loud")], &["GPULSE_LOG_LEVEL", "debug"]),
    ];
    for (flags, variables, words) in cases {
        let error = load(flags, variables).err().unwrap_or_else(|| panic!("{flags:?} {variables:?} was accepted"));
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
    for (content, words) in [
        ("sampel-interval = 5", &["`sampel-interval`", "`sample-interval`"][..]),
        ("[export]\ninterval = 5", &["`export`", "`export-interval`", "[section]"]),
        ("host-name = 'a'\nhost_name = 'b'", &["`host-name` is set twice"]),
        ("demo =\u{a0}true", &["line 1", "U+00A0"]),
        ("log-level = 'loud'", &["`log-level`", "debug"]),
        ("host-name = ['a']", &["`host-name`", "single value"]),
        ("demo = true\nresource-attributes = key=s3cret", &["line 2", "TOML"]),
    ] {
        let (_folder, path) = file(content);
        let error = load(&["--config", &path], &[]).err().unwrap();
        assert!(words.iter().chain([&&*path]).all(|word| error.contains(word)) && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn the_resource_says_who_is_reporting() {
    let resource = |flags: &[&str], variables: Variables| {
        let resource = load(flags, variables).unwrap().identity.resource;
        let keys = "service.name deployment.environment deployment.environment.name host.name service.instance.id team";
        let values = keys.split(' ').map(|key| resource.get(key).map(ToString::to_string).unwrap_or_default());
        values.collect::<Vec<_>>().join("|")
    };
    let listed = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=a, deployment.environment=prod,team=r%26d%20%C3%A9");
    assert_eq!(resource(&[], &[listed, ("K8S_NODE_NAME", "n1")]), "a|prod|prod|n1|n1|r&d é");
    assert_eq!(
        resource(&["--environment", "dev", "--host-name", "h"], &[listed, ("OTEL_SERVICE_NAME", "b")]),
        "b|dev|dev|h|h|r&d é"
    );
    let listed = ("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test,host.name=h2");
    assert_eq!(resource(&[], &[listed, ("OPENLIT_HOSTNAME", "n2")]), "gpulse|test|test|h2|h2|");
}

#[test]
fn switches_and_counts_are_read_in_their_usual_spellings() {
    assert_eq!(
        ["TRUE", " on ", "1", "no", "Off"].map(|text| parse_switch(text).unwrap()),
        [true, true, true, false, false]
    );
    assert_eq!([" 8", "9", "-1", "8.0"].map(|text| parse_count(text, 8).ok()), [Some(8), None, None, None]);
}

#[test]
fn a_standard_variable_that_is_refused_gives_way_to_the_file_and_our_own_does_not() {
    let (_folder, path) = file("export-interval = 30");
    let load = |variables: Variables| {
        let flags = Flags::<Settings>::parse(&["--config", &path]).unwrap();
        let mut layers = Layers::load(&flags, variables.iter().copied().collect()).unwrap();
        let loaded = layers.ignoring_unsupported(|layers| Identity::load(layers).and(Intervals::load(layers)));
        loaded.map(|intervals| (intervals.export.as_secs(), layers.warnings))
    };
    let (interval, warnings) =
        load(&[("OTEL_METRIC_EXPORT_INTERVAL", "Infinity"), ("OTEL_RESOURCE_ATTRIBUTES", "a")]).unwrap();
    assert_eq!((interval, warnings.len()), (30, 2));
    assert!(warnings[1].starts_with("OTEL_METRIC_EXPORT_INTERVAL is ignored: `Infinity` is not"), "{warnings:?}");
    assert!(load(&[("GPULSE_EXPORT_INTERVAL", "Infinity")]).is_err());
}

#[test]
fn a_setting_that_has_slipped_into_the_last_table_gets_a_warning() {
    let (_folder, path) = file("[resource-attributes]\nenvironment = 'test'\nsample-interval = '5s'\n");
    let warnings = load(&["--config", &path], &[]).unwrap().layers.warnings;
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(warnings[0].contains("`sample-interval`") && warnings[0].contains("[resource-attributes]"));
}
