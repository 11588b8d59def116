//! What befalls the agent in one cycle. Each trouble is waited for until it shows, and again until it is over.

use std::fs::{self, File};
use std::io::Write;

use gpulse_agent::State;

use super::receiver::Outage;
use super::sources;
use super::world::{MAPPER, World};
use crate::fleet::hash;
use crate::fleet::server::Reply;
use crate::nvidia::fake::{Fault, GPU_IS_LOST};
use crate::sandbox::rig::variant;
use crate::support::plugins::place;

impl World {
    pub fn cycle(&mut self, cycle: usize) {
        self.node.configure("rogue", "does = 'panic'\nat = 14");
        self.change_plugins(cycle);
        self.trap(cycle);
        self.cut_off(cycle);
        self.log_xids();
        self.break_source();
        self.drain(cycle);
        self.break_driver(cycle);
    }

    #[track_caller]
    fn swap(&mut self, changes: &[(&str, &str, Vec<u8>)]) {
        let outcomes = |world: &Self| {
            let statuses = changes.iter().map(|(name, ..)| world.plugin(name));
            statuses.map(|it| it.swaps + it.rejections + u64::from(it.hash.is_some())).collect::<Vec<_>>()
        };
        let before = outcomes(self);
        for (name, extension, content) in changes {
            place(&self.node.path("plugins"), &format!("{name}.{extension}"), content);
        }
        self.until("the swaps", |world| outcomes(world).iter().zip(&before).all(|(now, before)| now > before));
    }

    /// Code, settings, a mapper, a bad file, a failed download, and one of code that was never seen before.
    fn change_plugins(&mut self, cycle: usize) {
        let code = variant("tally", &format!("far {cycle}"));
        let pointer = |url: String, hash: &str| format!("url = '{url}'\nsha256 = '{hash}'\nprefix = 'far'").into();
        let broken = pointer(self.server.set("/half.wasm", Reply::Half(code.clone())), &hash(b"absent"));
        self.swap(&[("swapped", "wasm", b"not WebAssembly".into()), ("far", "toml", broken)]);
        let pointer = pointer(self.server.publish("/far.wasm", &code), &hash(&code));
        self.swap(&[("swapped", "wasm", variant("tally", "2")), ("far", "toml", pointer)]);
        for round in 0..if self.scale.is_whole { 4 } else { 1 } {
            let label = format!("prefix = 'swapped'\nlabel = '{cycle}.{round}'");
            let bundled = ["energy", "health", "pods", "processes"][(cycle + round) % 4];
            self.swap(&[
                ("swapped", "toml", label.into()),
                ("mapper", "toml", MAPPER.into()),
                (bundled, "toml", Vec::new()),
                ("gadget", "wasm", variant("gadget", &round.to_string())),
            ]);
        }
    }

    /// Failures that are forgiven have gone on since the cycle began. These end in quarantine.
    fn trap(&mut self, cycle: usize) {
        let misdeeds =
            ["'panic'", "'allocate'\namount = 200", "'spin'\nlimits.time = '100ms'", "'recurse'\namount = 9999999"];
        self.node.configure("rogue", &format!("at = 2\ndoes = {}", misdeeds[cycle % misdeeds.len()]));
        self.until("the quarantine", |world| world.plugin("rogue").state == State::Quarantined);
        self.swap(&[("rogue", "toml", Vec::new())]);
    }

    /// The receiver and the kubelet are both away for a while.
    fn cut_off(&mut self, cycle: usize) {
        let before = self.books.lock().turned_away;
        let idle_files = self.queued_files();
        self.books.lock().outage = Some([Outage::Busy, Outage::HangsUp, Outage::Silent][cycle % 3]);
        self.tenants.kubelet.stop();
        self.until("some failed exports", |world| world.books.lock().turned_away >= before + 4);
        self.until("the queue on disk", |world| world.queued_files() > idle_files);
        self.tenants.kubelet.restart();
        self.books.lock().outage = None;
        let ticks = self.plugin("witness").ticks as f64;
        self.until("the exports to catch up", |world| world.books.lock().ticks >= ticks);
    }

    /// One from the driver and one from the kernel.
    fn log_xids(&mut self) {
        let before = self.sum("witness_xids_total");
        self.node.fake.gpu(0, |card| card.xid(13));
        let mut log = File::options().append(true).open(self.node.path("kmsg")).unwrap();
        log.write_all(b"4,1,2,-;NVRM: Xid (PCI:0000:11:00): 31, pid=7\n").unwrap();
        self.until("both Xids", |world| world.sum("witness_xids_total") >= before + 2.0);
    }

    /// A source plugin traps, and then its input is mended.
    fn break_source(&mut self) {
        let before = self.plugin("gadget").traps;
        sources::set_trap(&self.node, true);
        self.until("the source to trap", |world| world.plugin("gadget").traps > before);
        sources::set_trap(&self.node, false);
        self.swap(&[("gadget", "wasm", variant("gadget", "mended"))]);
        self.until("its GPU to be back", Self::is_reading_all);
    }

    /// The driver asks for a reset, which makes the node unfit and calls the webhook, and then stops asking.
    fn drain(&mut self, cycle: usize) {
        const RECOVERY_ACTION: &str = "field.230";
        let gpu = cycle % self.scale.gpus;
        let calls = self.books.lock().webhook_calls;
        self.node.fake.gpu(gpu, |card| card.set(RECOVERY_ACTION, 1));
        self.until("the node to be unfit", |world| {
            world.verdict() == "unfit" && world.books.lock().webhook_calls > calls
        });
        self.node.fake.gpu(gpu, |card| card.set(RECOVERY_ACTION, 0));
        self.until("the node to be fit", |world| world.verdict() == "fit");
    }

    fn break_driver(&mut self, cycle: usize) {
        let faults = [Some(Fault::Segfault), None, Some(GPU_IS_LOST), Some(Fault::Hang)];
        let gpu = cycle % self.scale.gpus;
        let release = self.node.path("release");
        // Each of these brings a new child. Every other cycle has none, so that a child has time to grow.
        match faults[if self.scale.is_whole { cycle / 2 % 4 } else { cycle % 2 }] {
            _ if self.scale.is_whole && cycle % 2 == 1 => return,
            Some(fault) => self.node.fake.gpu(gpu, |card| card.fault("*", fault)),
            None => fs::write(&release, "").unwrap(),
        }
        let is_down = |world: &Self| ["failed", "released", "lost", "hung"].iter().any(|it| world.has_gpu_in(it));
        self.until("a GPU to be down", is_down);
        self.node.fake.gpu(gpu, |card| card.heal());
        let _ = fs::remove_file(release);
        self.until("the GPUs to be back", Self::is_reading_all);
    }
}
