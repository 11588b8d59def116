//! The agent over a long time: what it holds stays flat, and no counter goes backwards. `docs/endurance.md` explains.

#![cfg(target_os = "linux")]

mod counters;
mod day;
mod footprint;
mod receiver;
mod sources;
mod tenants;
mod trouble;
mod wire;
mod world;

use std::time::{Duration, Instant};

use self::footprint::{Footprint, assert_flat};
use self::world::{Scale, World};

/// Runs cycles of trouble for `warm_up`, and then until the plugins have had `ticks` more. It gives the footprint after
/// each of the later cycles, of which there are at least `least`.
fn soak(scale: Scale, ticks: u64, warm_up: Duration, least: usize) -> Vec<Footprint> {
    let mut world = World::start(scale);
    let started = Instant::now();
    let mut footprints = Vec::<Footprint>::new();
    println!("{}", Footprint::HEADING);
    for cycle in 0.. {
        world.cycle(cycle);
        let footprint = world.footprint();
        println!("{:>7} {footprint}", started.elapsed().as_secs());
        // Loading takes up to three for each plugin, and with source plugins that read on every sample none is ever idle.
        assert!(footprint.pooled <= 64, "the pool of threads has grown to {}", footprint.pooled);
        if cycle > 0 && started.elapsed() > warm_up {
            footprints.push(footprint);
        }
        if footprints.len() >= least && footprint.ticks - footprints[0].ticks >= ticks {
            break;
        }
    }
    world.finish();
    footprints
}

/// Ended series linger for longer than this takes, so memory is left to the long one.
#[test]
fn a_short_soak_leaves_nothing_behind_and_no_counter_goes_backwards() {
    let scale = Scale { gpus: 2, sample: Duration::from_millis(100), samples_per_export: 4, is_whole: false };
    let footprints = soak(scale, 0, Duration::ZERO, 2);
    assert_flat("descriptors", &footprints, |it| it.descriptors, 1);
    assert_flat("sockets", &footprints, |it| it.sockets, 0);
    assert_flat("threads", &footprints, |it| it.threads, 1);
    assert_flat("children", &footprints, |it| it.children, 0);
    assert_flat("live series", &footprints, |it| it.live_series, 10);
}

#[test]
#[ignore = "takes half an hour; `make soak` runs it"]
fn a_day_s_ticks_leave_everything_flat() {
    let ticks = std::env::var("GPULSE_SOAK_TICKS").map_or(86_400, |ticks| ticks.parse().unwrap());
    let scale = Scale { gpus: 8, sample: Duration::from_millis(10), samples_per_export: 60, is_whole: true };
    // By then the journal of 1,000 events is full.
    let footprints = soak(scale, ticks, Duration::from_secs(900), 9);
    assert_flat("KiB of memory", &footprints, |it| it.memory, 2048);
    assert_flat("KiB of the children's memory", &footprints, |it| it.children_memory, 512);
    assert_flat("files in the state directory", &footprints, |it| it.files, 0);
    assert_flat("mappings", &footprints, |it| it.mappings, 8);
    assert_flat("descriptors", &footprints, |it| it.descriptors, 0);
    assert_flat("sockets", &footprints, |it| it.sockets, 0);
    assert_flat("threads", &footprints, |it| it.threads, 1);
    assert_flat("children", &footprints, |it| it.children, 0);
    assert_flat("live series", &footprints, |it| it.live_series, 10);
    assert_flat("scraped series", &footprints, |it| it.scraped_series, footprints[0].scraped_series / 50);
}
