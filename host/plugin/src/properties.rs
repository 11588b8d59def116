//! Property tests of the state directory's files, of spreadsheets, and of how a URL is shown.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::remote::Address;
use super::state_dir::{Saved, SavedVersion, StateDir};
use super::{Code, PluginConfig, World};

fn saved() -> impl Strategy<Value = Saved> {
    let world = option::of(select(&World::ALL[..]));
    (world, option::of("\\PC{0,200}"), option::of(vec(any::<u8>(), 0..400))).prop_map(|(world, toml, wasm)| Saved {
        world,
        toml,
        wasm,
    })
}

/// A paused clock stands still while a file is waited for, so a slow disk cannot end the wait.
fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

/// A state directory in `parent`, after `one` has saved these.
fn written(parent: &Path, Saved { world, toml, wasm }: &Saved, state: &[u8]) -> StateDir {
    let folder = wait(StateDir::open(parent, false)).unwrap();
    let code = wasm.clone().map(|wasm| Arc::new(Code::new(wasm)));
    folder.save_state("one", b"earlier"[..].into());
    folder.save_state("one", state.into());
    folder.save_version("one", SavedVersion { world: *world, toml: toml.clone(), code });
    wait(folder.flush());
    folder
}

#[test]
fn a_password_with_a_slash_is_not_taken_for_a_path() {
    let error = Address::parse("https://me:/SECRET@host/a.wasm").unwrap_err().to_string();
    assert!(error.contains("percent-encoded") && !error.contains("SECRET"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn what_was_saved_last_comes_back(version in saved(), state in vec(any::<u8>(), 0..99)) {
        let parent = tempfile::tempdir().unwrap();
        let folder = written(parent.path(), &version, &state);
        prop_assert_eq!(wait(folder.names()), [Arc::from("one")]);
        prop_assert_eq!((wait(folder.version("one")).unwrap(), wait(folder.state("one")).unwrap().unwrap_or_default()), (Some(version), state));
    }

    #[test]
    fn a_damaged_file_is_set_aside_whole_and_never_read(
        version in saved(),
        (position, flip, damage) in (any::<Index>(), 1..=255u8, 0..3),
    ) {
        let parent = tempfile::tempdir().unwrap();
        let folder = written(parent.path(), &version, b"kept");
        let file = parent.path().join("saved/one.version");
        let mut bytes = fs::read(&file).unwrap();
        match damage {
            0 => *position.get_mut(&mut bytes) ^= flip,
            1 => bytes.truncate(position.index(bytes.len())),
            _ => bytes.push(flip),
        }
        fs::write(&file, &bytes).unwrap();
        prop_assert_eq!((wait(folder.version("one")).unwrap(), wait(folder.state("one")).unwrap()), (None, Some(b"kept".into())));
        prop_assert_eq!(fs::read(file.with_added_extension("damaged")).unwrap(), bytes);
    }

    #[test]
    fn what_a_csv_writer_saved_comes_back(
        rows in vec(["[a-zé]([,;\t\" \na-z]{0,4}[a-z])?"; 2], 1..5),
        separator in select(&b",;\t"[..]),
        terminator in select(&[csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).terminator(terminator).from_writer(Vec::new());
        writer.write_record(["user", "team"]).unwrap();
        for row in &rows {
            writer.write_record(row).unwrap();
        }
        let text = gpulse_config::decode_text(&writer.into_inner().unwrap()).unwrap();
        let read = super::setting_files::spreadsheet::rows(&text);
        let cells = |row: &toml::Table| ["user", "team"].map(|key| row[key].as_str().unwrap().to_owned());
        prop_assert_eq!(read.unwrap().iter().map(cells).collect::<Vec<_>>(), rows);
    }

    #[test]
    fn no_credential_of_a_url_is_shown_whether_it_is_valid_or_not(
        url in "(https?|ftp|)://(SECRET@|SECRET:SECRET@|me:[a-z/?#@ %]{0,3}SECRET@|)(host|host:80|\\[::1\\]|\\[)/a.wasm([?#]k=SECRET|)",
    ) {
        let mut config = PluginConfig::default();
        let shown = match config.merge(&format!("url = '{url}'\nsha256 = '{}'", "0".repeat(64))) {
            Ok(()) => format!("{config:?}"),
            Err(error) => format!("{error:#}"),
        };
        prop_assert!(!shown.to_uppercase().contains("SECRET"), "{}", shown);
    }
}
