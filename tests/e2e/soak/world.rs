//! A node on which the real binary runs, and all that watches it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpulse_agent::{PluginStatus, State};
use parking_lot::Mutex;

use super::counters::SeenCounters;
use super::footprint::{Footprint, files_in};
use super::receiver::{self, Books};
use super::sources;
use super::tenants::Tenants;
use crate::cluster::server::ApiServer;
use crate::fleet::server::Server;
use crate::metrics::node::Node;
use crate::nvidia::fake::Card;
use crate::sandbox::rig;
use crate::support::agent::{eventually, get};
use crate::support::plugins::{place, wasm};

/// Longer than the longest backoff, on a loaded machine.
const TIMEOUT: Duration = Duration::from_secs(300);
const MOST_PODS_AT_ONCE: usize = 2;
/// The plugins of a soak that is not whole.
const FEW: &str = "energy,health,idle-allocated,pods,processes,scrape,gadget,witness,swapped,far,mapper,rogue";
pub const MAPPER: &str = "mark = 'm'\ngrants = 'process.command_line, process.user, process.user.id'";

#[derive(Clone, Copy)]
pub struct Scale {
    /// NVIDIA's. There is also one of AMD, and one of a source plugin.
    pub gpus: usize,
    pub sample: Duration,
    pub samples_per_export: u32,
    /// Whether to run every default plugin and an API server, and the faults that take long to heal.
    pub is_whole: bool,
}

pub struct World {
    /// Before the folders, so that it ends before they are removed.
    pub agent: rig::Node,
    pub scale: Scale,
    pub tenants: Tenants,
    pub node: Node,
    pub server: Server,
    pub books: Arc<Mutex<Books>>,
    receiver_port: u16,
    next_pod: Instant,
    /// The latest scrape, and the counters of those before it.
    page: String,
    scraped: SeenCounters,
    names: BTreeSet<String>,
}

impl World {
    pub fn start(scale: Scale) -> Self {
        let mut node = Node::new(Card::h100().times(scale.gpus));
        node.tree.mi300x(0);
        let tenants = Tenants::new(&mut node, scale.gpus, scale.is_whole.then(ApiServer::start));
        for (name, plugin, settings) in [
            ("witness", "tally", "prefix = 'witness'\nxids = true"),
            ("swapped", "tally", "prefix = 'swapped'"),
            ("mapper", "rogue-mapper", MAPPER),
            ("rogue", "rogue", ""),
        ] {
            node.configure(name, settings);
            place(&node.path("plugins"), &format!("{name}.wasm"), wasm(plugin));
        }

        let server = Server::start();
        sources::configure(&node, &server);

        let (url, books) = receiver::start();
        let mut command = node.command(&["run", "--webhook-url", &format!("{url}/webhook")]);
        command.arg("--slurm-job-dir").arg(node.path("jobs"));
        let [sample, export] = [1, scale.samples_per_export].map(|it| format!("{}ms", (scale.sample * it).as_millis()));
        command.args(["--sample-interval", &sample, "--export-interval", &export, "--otlp-endpoint", &url]);
        command.envs([("OTEL_EXPORTER_OTLP_COMPRESSION", "none"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "2000")]);
        command.envs([("GPULSE_KUBELET_INTERVAL", "200ms"), ("K8S_NODE_NAME", "node-1")]);
        command.env("GPULSE_POD_RESOURCES_SOCKET", &tenants.kubelet.socket);
        command.envs(tenants.api.iter().map(|api| ("GPULSE_KUBECONFIG", api.admin_kubeconfig())));
        if scale.is_whole {
            command.arg("--cache-dir").arg(node.path("cache"));
        } else {
            command.args(["--only", FEW]);
        }
        let agent = rig::Node::spawn(&mut command);
        let receiver_port = url.rsplit(':').next().unwrap().parse().unwrap();
        let (page, scraped, names) = Default::default();
        let mut world = Self {
            agent,
            scale,
            tenants,
            node,
            server,
            books,
            receiver_port,
            next_pod: Instant::now(),
            page,
            scraped,
            names,
        };
        for name in ["witness", "swapped", "mapper", "rogue", "gadget", "scrape"] {
            world.agent.until(name, |it| it.state == State::Running);
        }
        world.until("every GPU to be read", World::is_reading_all);
        world
    }

    /// One export interval. Pods are replaced by the clock, so that as many ended series linger however busy we are.
    pub fn step(&mut self) {
        let started = Instant::now();
        for _ in 0..MOST_PODS_AT_ONCE {
            if self.next_pod <= started {
                self.tenants.turn_over(&mut self.node);
                sources::turn_over(&self.node, &self.server, self.tenants.count);
                self.next_pod += self.scale.sample * self.scale.samples_per_export * 2;
            }
        }
        std::thread::sleep((self.scale.sample * self.scale.samples_per_export).saturating_sub(started.elapsed()));
        self.scrape();
    }

    fn scrape(&mut self) {
        let Ok((200, page)) = get(&self.agent.address, "/metrics") else { return };
        self.page = page;
        let is_counter = |name: &str| ["_total", "_bucket"].iter().any(|end| name.ends_with(end));
        self.names.extend(samples(&self.page).map(|(name, ..)| name.to_owned()));
        let counters = samples(&self.page).filter(|(name, ..)| is_counter(name));
        self.scraped.enter(counters.map(|(_, series, value)| (series.to_owned(), value)));
        assert_eq!([&self.scraped.falls, &self.books.lock().counters.falls], [&[] as &[String]; 2]);
    }

    /// Lets pods come and go until `is_ready`.
    #[track_caller]
    pub fn until(&mut self, what: &str, is_ready: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            self.step();
            if is_ready(self) {
                return;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}, with these metrics:\n{}", self.page);
        }
    }

    /// The sum of a metric's series in the latest scrape.
    pub fn sum(&self, metric: &str) -> f64 {
        samples(&self.page).filter(|(name, ..)| *name == metric).map(|(.., value)| value).sum()
    }

    pub fn is_reading_all(&self) -> bool {
        self.sum("hw_gpu_up") == self.scale.gpus as f64 + 2.0
    }

    pub fn has_gpu_in(&self, state: &str) -> bool {
        samples(&self.page).any(|(name, series, _)| name == "hw_gpu_state" && series.contains(&format!("\"{state}\"")))
    }

    pub fn verdict(&self) -> serde_json::Value {
        let reply = get(&self.agent.address, "/node").unwrap().1;
        serde_json::from_str::<serde_json::Value>(&reply).unwrap()["verdict"].take()
    }

    pub fn queued_files(&self) -> u64 {
        files_in(&self.node.path("state/queue"))
    }

    /// Whether the kubelet's connection is back, and the receiver has at most one each for metrics, events and the webhook.
    fn is_connected(&self) -> bool {
        self.books.lock().connections <= 3 && self.tenants.are_shown_in(&self.page)
    }

    pub fn plugin(&self, name: &str) -> PluginStatus {
        self.agent.find(name).unwrap_or_default()
    }

    fn plugins(&self) -> Vec<PluginStatus> {
        serde_json::from_str(&get(&self.agent.address, "/plugins").unwrap().1).unwrap()
    }

    /// Taken while no pod comes or goes, so that every cycle ends in the same state.
    pub fn footprint(&mut self) -> Footprint {
        self.until("every connection", World::is_connected);
        let look = |_| {
            let ticks = self.agent.ticks("witness", 2 * u64::from(self.scale.samples_per_export)).ticks;
            self.scrape();
            let held =
                eventually("a look at the agent", || Footprint::of_process(self.agent.agent.pid(), self.receiver_port));
            let live_series = self.plugins().iter().map(|plugin| plugin.series).sum();
            let files = files_in(&self.node.path("state"));
            Footprint { ticks, files, live_series, scraped_series: samples(&self.page).count() as u64, ..held }
        };
        (0..4).map(look).skip(1).reduce(Footprint::least).unwrap()
    }

    /// Checks that it all took place, and that the agent ends well.
    pub fn finish(mut self) {
        let plugins = self.plugins();
        let witness = self.plugin("witness");
        assert!(self.agent.agent.terminate().success());
        let log = self.agent.agent.log();
        let books = self.books.lock();
        let total = |count: fn(&PluginStatus) -> u64| plugins.iter().map(count).sum::<u64>();
        println!(
            "{} ticks, {} pods and as many jobs, {} swaps, {} rejections, {} traps, {} exports, {} requests turned away, {} log lines; \
             {} exported and {} scraped values of counters were compared",
            witness.ticks,
            self.tenants.count,
            total(|it| it.swaps),
            total(|it| it.rejections),
            total(|it| it.traps),
            books.exports,
            books.turned_away,
            log.lines().count(),
            books.counters.compared,
            self.scraped.compared,
        );
        assert_eq!(books.counters.falls, [] as [String; 0]);
        assert!(books.counters.compared > 0 && self.scraped.compared > 0 && !log.contains("panicked at host"));
        for metric in [
            "k8s_pod_gpu_share",
            "process_gpu_info",
            "hw_gpu_xid_errors_total",
            "gpu_owner_allocated_time_seconds_total",
        ] {
            assert!(self.names.contains(metric), "{metric} is not among {:?}", self.names);
        }
        for plugin in
            plugins.iter().filter(|it| !["rogue", "gadget"].contains(&&*it.name) && it.state != State::Disabled)
        {
            assert_eq!((plugin.state, plugin.traps, plugin.refused), (State::Running, 0, 0), "{plugin:?}");
        }
    }
}

/// The metric's name, the whole series and the value of each line of a scrape.
fn samples(page: &str) -> impl Iterator<Item = (&str, &str, f64)> {
    page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (series, value) = line.rsplit_once(' ')?;
        Some((series.split('{').next()?, series, value.parse().ok()?))
    })
}
