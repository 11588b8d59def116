//! What a plugin may read, and who owns a name.

use super::rig::{Rig, assert_has};
use crate::support::metrics::{Metrics, once, once_json};

#[test]
fn a_sensitive_column_needs_a_grant() {
    let rig = Rig::new("tally");
    rig.tally("tally", "column = 'name'");
    let node = rig.start();
    node.ticks("tally", 1);
    let line = node.reject("tally", || rig.tally("tally", "column = 'user'\ngrants = ['process.command_line']"));
    assert_has(&line, &["`process.user` is sensitive; add \"process.user\" to `grants` in tally.toml"]);
    node.swap("tally", || rig.tally("tally", "column = 'user'\ngrants = ['process.user']"));
}

#[test]
fn a_variable_needs_a_grant() {
    let rig = Rig::new("tally");
    rig.tally("tally", "label = 'file'");
    let (json, log) = once_json(rig.command("once").env("TALLY_LABEL", "variable"));
    assert_eq!(Metrics::of_json(&json).value("tally.remembered", &[("label", "file")]), Some(2.0));
    assert_has(&log, &["TALLY_LABEL is ignored; to let it set `label`, add \"env:TALLY_LABEL\""]);

    rig.tally("tally", "label = 'file'\ngrants = ['env:TALLY_LABEL']");
    let metrics = once(rig.command("once").env("TALLY_LABEL", "variable"));
    assert_eq!(metrics.value("tally.remembered", &[("label", "variable")]), Some(2.0));
}

#[test]
fn readers_run_after_their_producers_whatever_their_names() {
    let rig = Rig::new("a,b,c");
    rig.tally("a", "reads = 'b.read'");
    rig.tally("b", "reads = 'c.remembered'");
    rig.tally("c", "");
    let metrics = once(&mut rig.command("once"));
    assert_eq!(["a.read", "b.read"].map(|name| metrics.value(name, &[])), [Some(2.0); 2]);
}

#[test]
fn an_internal_metric_can_be_read_but_is_not_exported_and_no_reader_sees_its_own() {
    let rig = Rig::new("reader,source");
    rig.tally("source", "gauges = 'x.hidden'\ninternal = true\nvalue = 5");
    rig.tally("reader", "gauges = 'x.own'\nreads = 'x.*'");
    let metrics = once(&mut rig.command("once"));
    assert_eq!(["reader.read", "x.hidden"].map(|name| metrics.value(name, &[])), [Some(5.0), None]);
}

#[test]
fn a_version_that_would_close_a_cycle_is_rejected() {
    let rig = Rig::new("a,b");
    rig.tally("a", "reads = 'b.remembered'");
    rig.tally("b", "");
    let node = rig.start();
    node.scrape(|it| it.value("a_read", &[]).is_some());
    let line = node.reject("b", || rig.tally("b", "reads = 'a.ticks'"));
    assert_has(&line, &["a cycle of plugins that read each other's metrics", "running now"]);
    assert_eq!(node.find("a").unwrap().reads, ["b.remembered"]);

    rig.remove("b.wasm");
    node.shows("a_read", None);
}

#[test]
fn reading_a_plugins_metrics_needs_its_grants() {
    let rig = Rig::new("reader,source");
    rig.tally("source", "grants = ['process.user']");
    rig.tally("reader", "reads = 'source.remembered'");
    let (json, log) = once_json(&mut rig.command("once"));
    assert_eq!(Metrics::of_json(&json).value("reader.read", &[]), None);
    assert_has(&log, &["to read the metrics of source, add \"process.user\" to `grants` in reader.toml"]);

    rig.tally("reader", "reads = 'source.remembered'\ngrants = ['process.user']");
    assert_eq!(once(&mut rig.command("once")).value("reader.read", &[]), Some(2.0));
}

#[test]
fn a_readers_period_passes_to_its_producer() {
    let rig = Rig::new("reader,source");
    rig.tally("source", "eager = false");
    let node = rig.start_with(&["--export-interval", "1h"]);
    ["good", "witness", "source"].iter().for_each(|name| _ = node.ticks(name, 0));
    let before = node.find("source").unwrap().ticks;
    node.ticks("good", 10);
    assert_eq!(node.find("source").unwrap().ticks, before);

    rig.tally("reader", "reads = 'source.remembered'");
    node.ticks("source", 10);
}

#[test]
fn a_name_belongs_to_the_higher_priority_and_passes_back() {
    let rig = Rig::new("a,b");
    rig.tally("a", "gauges = 'shared'\nvalue = 1");
    rig.tally("b", "gauges = 'shared'\nvalue = 2");
    let node = rig.start();
    assert_has(&node.agent.line("plugin b: a owns shared"), &["set `priority` in b.toml or a.toml"]);
    node.shows("shared", Some(1.0));
    node.swap("b", || rig.tally("b", "gauges = 'shared'\nvalue = 2\npriority = 1"));
    node.shows("shared", Some(2.0));
    rig.remove("b.wasm");
    node.shows("shared", Some(1.0));
}
