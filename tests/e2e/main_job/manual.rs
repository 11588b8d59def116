//! `docs/readings.md`, which is generated from the catalogue, and the links between pages.

use std::fmt::Write;

use gpulse_model::TableKind;
use gpulse_model::catalogue::{Pace, Shape};

use crate::support::tools::checkout;

const INTRODUCTION: &str = "\
# Readings

These are the tables and columns that a plugin can open. `gpulse readings` prints them for the machine that it runs on,
with the reason for each one that is missing. What each generation of card has is in [NVIDIA](nvidia.md) and
[AMD](amd.md). `make docs` generates this page from `host/model/src/catalogue`.

A missing reading is absent: never 0, never the last value. Only the columns that a loaded plugin has opened are read.
*Read* says how often that is, unless the plugin asks for another period:

| Read | When |
|---|---|
| always | On every tick. It costs no driver call. |
| sample | On every sample: once a second by default. |
| slow | On every tenth sample, and at least every 10 s if samples are that frequent. |
| full | On full ticks, which precede each export and any scrape whose data is over 5 s old. |

A *sensitive* column needs a [grant](security.md).
";

#[test]
fn the_page_of_readings_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for table in TableKind::all() {
        let heading = "| Column | Type or unit | Read | Meaning |\n|---|---|---|---|";
        writeln!(page, "\n## `{}`\n\n{}\n\n{heading}", table.name(), table.meaning()).unwrap();
        for column in table.columns().map(|column| column.definition()) {
            let holds = match column.shape {
                Shape::Number if column.unit.symbol().is_empty() => "number".into(),
                Shape::Number => column.unit.symbol().into(),
                Shape::Text => "text".into(),
                Shape::Link(target) => format!("link to `{}`", target.name()),
                Shape::Attributes => "attributes".to_owned(),
            };
            let pace = match column.pace {
                Pace::Always => "always",
                Pace::Sample => "sample",
                Pace::Slow => "slow",
                Pace::Full => "full",
            };
            let note = match column.vendors {
                _ if column.sensitive => " *Sensitive.*".into(),
                [] => String::new(),
                vendors => format!(" *{} only.*", vendors.join(" and ").to_uppercase()),
            };
            writeln!(page, "| `{}` | {holds} | {pace} | {}{note} |", column.name, column.meaning).unwrap();
        }
    }
    let path = checkout().join("docs/readings.md");
    if std::env::var_os("GPULSE_UPDATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|stored| stored == page),
        "docs/readings.md is stale: run `make docs`"
    );
}

#[test]
fn every_link_leads_to_a_file_and_the_readme_lists_every_page() {
    let link = regex_lite::Regex::new(r"\]\(([^)#:]+)(#[^)]*)?\)").unwrap();
    let pages = checkout().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<_> = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect();
    let readme = checkout().join("README.md");
    let mut faults = Vec::new();
    for page in pages.iter().chain([&readme]) {
        let text = std::fs::read_to_string(page).unwrap();
        let broken = link.captures_iter(&text).filter(|found| !page.with_file_name(&found[1]).exists());
        faults.extend(broken.map(|found| format!("{} links to {}", page.display(), &found[1])));
    }
    let listed = std::fs::read_to_string(readme).unwrap();
    let names = pages.iter().map(|page| page.file_name().unwrap().display().to_string());
    faults.extend(
        names.filter(|name| !listed.contains(&format!("(docs/{name})"))).map(|name| format!("the README omits {name}")),
    );
    assert!(faults.is_empty(), "{faults:#?}");
}
