//! The plugins that stand in for other exporters, and those that work by settings alone.

#![cfg(target_os = "linux")]

mod aggregate;
mod attributes;
mod dcgm;
mod examples;
mod golden;
mod openlit_hw;
mod peer;
mod windows;

use std::fs;
use std::process::Command;

use crate::metrics::node::{Node, Owner, Running};
use crate::nvidia::fake::Card;
use crate::support::agent::eventually;
use crate::support::metrics::{Metrics, once};

/// An H100, whose busiest process is alice's, and a consumer card. Both are under load.
fn mixed() -> Node {
    let node = Node::new([Card::h100(), Card::rtx_4080_super()]);
    node.process(11345, Owner::Alice, 'R', "python -m vllm --name größe");
    node
}

/// What `gpulse once` gives with just these plugins.
#[track_caller]
fn only(node: &Node, plugins: &str) -> Metrics {
    once(&mut node.command(&["once", "--only", plugins]))
}

/// The log of a `gpulse once` that must refuse the plugin's settings.
#[track_caller]
fn refusal(node: &Node, plugin: &str, settings: &str) -> String {
    node.configure(plugin, settings);
    let output = node.command(&["once", "--only", plugin]).output().unwrap();
    assert!(!output.status.success(), "accepted: {settings}");
    String::from_utf8(output.stderr).unwrap()
}

/// Waits until the one such series has `value`, or is absent.
#[track_caller]
fn becomes(running: &Running, name: &str, labels: &[(&str, &str)], value: impl Into<Option<f64>>) -> Metrics {
    let value = value.into();
    running.until(&format!("{name}{labels:?} to be {value:?}"), |metrics| {
        metrics.all(name, labels).iter().map(|series| series.value).eq(value)
    })
}

/// Gives a running plugin new settings, and waits until the version with them has taken over.
fn swap(node: &Node, running: &Running, plugin: &str, settings: &str) {
    let swaps = || running.agent.log().matches(&format!("plugin {plugin}: swapped")).count();
    let before = swaps();
    node.configure(plugin, settings);
    eventually("the swap", || (swaps() > before).then_some(()));
}
