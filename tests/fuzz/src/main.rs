//! Runs the fuzz target that `FUZZ_TARGET` names: under libFuzzer, or without it once on each file that is given.

#![cfg_attr(feature = "libfuzzer", no_main)]

#[path = "../../../plugins/scrape/src/exposition.rs"]
mod exposition;
#[expect(dead_code, reason = "the plugin uses the rest")]
#[path = "../../../plugins/intel/src/fdinfo.rs"]
mod fdinfo;
#[path = "../../../plugins/intel/src/fields.rs"]
mod fields;

use std::sync::LazyLock;

use gpulse_collect::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let others: [(&str, Target); 6] = [
        ("exposition", scraped_texts),
        ("intel-fdinfo", intel_clients),
        ("pattern", gpulse_runtime::fuzz::patterns),
        ("queue", gpulse_export::fuzz::queue_files),
        ("spreadsheet", gpulse_runtime::fuzz::spreadsheets),
        ("state", gpulse_runtime::fuzz::state_files),
    ];
    let found = TARGETS.iter().copied().chain(others).find(|(name, _)| *name == wanted);
    found.unwrap_or_else(|| panic!("FUZZ_TARGET is `{wanted}`, which is no target")).1
});

/// A text that `scrape` accepts gives the same series with Windows's line ends.
fn scraped_texts(data: &[u8]) {
    let Ok(all) = exposition::parse(data, |_| true) else { return };
    assert!(all.iter().all(|series| !series.name.is_empty() && series.labels.is_sorted()));
    let again = String::from_utf8_lossy(data).replace('\n', "\r\n");
    assert_eq!(format!("{:?}", exposition::parse(again.as_bytes(), |_| true).unwrap()), format!("{all:?}"));
}

/// The lines follow those without which a client is not read at all.
fn intel_clients(data: &[u8]) {
    for driver in ["i915", "xe"] {
        let text = format!("drm-driver:\t{driver}\ndrm-client-id:\t7\n{}", String::from_utf8_lossy(data));
        let client = fdinfo::Client::parse(&text).unwrap();
        assert_eq!(client.id, 7);
        assert!(client.engines.iter().flatten().all(|engine| engine.capacity > 0 && engine.clock != Some(0)));
    }
}

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    for file in std::env::args_os().skip(1) {
        TARGET(&std::fs::read(file)?);
    }
    Ok(())
}
