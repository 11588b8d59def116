//! The sampling loop: it reads what is due, runs the plugins, maps and publishes, and swaps plugins between ticks.
//!
//! All of it runs on one thread, as local tasks of a current-thread runtime.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use crate::Settings;
use crate::alarm::Alarm;
use crate::clock::Clock;
use crate::health::SamplingHealth;
use crate::sampler::Sampler;
use crate::sources::Node;
use gpulse_collect::Source;
use gpulse_config::{Intervals, Role};
use gpulse_export::Sink;
use gpulse_model::{ColumnSet, Row};
use gpulse_runtime::{Options, Plugins, RunMode, StatusRegistry, Tick};
use gpulse_series::{FeedRequest, Snapshot};

/// How old a snapshot may be when a scrape gets it.
const FRESH: Duration = Duration::from_secs(5);
/// The longest that any tick waits for its plugins.
const TICK_TIMEOUT: Duration = Duration::from_secs(5);
/// By then the agent has done all that it does only once.
const START_UP: Duration = Duration::from_secs(10);

pub struct Agent {
    pub(crate) sampler: Sampler,
    pub(crate) plugins: Plugins,
    clock: Clock,
    alarm: Alarm,
    pub(crate) health: SamplingHealth,
}

impl Agent {
    /// Starts loading the plugins. Call it within a `LocalSet`.
    pub async fn new(
        settings: &Settings,
        source: Box<dyn Source>,
        mode: RunMode,
        statuses: StatusRegistry,
    ) -> Result<Self> {
        let mut clock = Clock::new(settings.intervals.sample, settings.intervals.export);
        clock.is_eager = settings.identity.role == Role::Application;
        let node = Node::new(source);
        let health = SamplingHealth::new(node.health(), Intervals { sample: clock.interval(), ..settings.intervals });
        let sampler = Sampler::new(settings, node, clock.interval());
        let options = Options {
            mode,
            sample_interval: clock.interval(),
            export_interval: settings.intervals.export,
            is_simulated: settings.identity.is_simulated,
            is_cluster: settings.identity.role == Role::Cluster,
            sources: sampler.node.options(settings),
        };
        let plugins = Plugins::start(&settings.plugins, &options, &sampler.tables, statuses).await?;
        Ok(Self { sampler, plugins, clock, alarm: Alarm::new()?, health })
    }

    /// Reads what is due and runs the plugins, for which it waits no longer than `timeout`.
    pub(crate) async fn tick(&mut self, tick: Tick, timeout: Duration) -> Option<Arc<Snapshot>> {
        let plan = self.plugins.begin_tick(tick);
        let events = self.sampler.sample(&mut self.plugins, tick, &plan.demand).await;
        self.health.note_sample();
        self.plugins.finish_tick(tick, &self.sampler.tables, events, timeout).await
    }

    /// Reads `columns` whether or not a plugin has opened them, and runs only the source plugins.
    pub(crate) async fn read(&mut self, columns: &ColumnSet) -> Vec<Row> {
        self.sampler.node.sample(&mut self.plugins, self.clock.take_extra(), columns).await
    }

    /// Takes two samples, one interval apart so that rates are known, and gives the metrics after the second.
    pub async fn once(&mut self) -> Arc<Snapshot> {
        let mut snapshot = Arc::default();
        for wait in [Duration::ZERO, self.clock.interval().min(Duration::from_secs(1))] {
            self.plugins.load_all().await;
            tokio::time::sleep(wait).await;
            snapshot = self.full_tick().await;
        }
        snapshot
    }

    /// Reads every column now, beside the grid, and gives the metrics. The events are dropped.
    pub(crate) async fn full_tick(&mut self) -> Arc<Snapshot> {
        let tick = self.clock.take_extra();
        let snapshot = self.tick(tick, TICK_TIMEOUT).await;
        self.plugins.take_events();
        snapshot.unwrap_or_default()
    }

    /// Runs until `stop` resolves, and then takes a last sample and exports it.
    pub async fn run(
        mut self,
        sink: Sink,
        mut requests: mpsc::Receiver<FeedRequest>,
        faults_changed: &Notify,
        mut stop: oneshot::Receiver<()>,
    ) {
        let loading = self.plugins.load_for_first_tick();
        let mut is_stopping = tokio::select! { () = loading => false, _ = &mut stop => true };

        let mut latest = None::<(Instant, Arc<Snapshot>)>;
        let mut readers = Vec::new();
        let mut is_starting = true;
        while !is_stopping {
            let is_wanted = !readers.is_empty() || self.plugins.wants_full_tick();
            self.clock.is_idle = self.plugins.is_idle();
            tokio::select! {
                biased;
                _ = &mut stop => is_stopping = true,
                () = self.alarm.sleep_until(self.clock.next(is_wanted)) => {
                    let (tick, is_export) = self.clock.take(is_wanted);
                    if tick.is_full {
                        self.sampler.set_between_pushes(!is_export && sink.pushes());
                    }
                    let snapshot = self.tick(tick, self.clock.interval().mul_f64(0.8).min(TICK_TIMEOUT)).await;
                    for event in self.plugins.take_events() {
                        if event.name.contains(".fault.") {
                            faults_changed.notify_one();
                        }
                        sink.announce(event);
                    }
                    if let Some(snapshot) = snapshot {
                        if is_export {
                            sink.export(snapshot.clone());
                        }
                        for reader in readers.drain(..) {
                            self.reply(reader, snapshot.clone());
                        }
                        latest = Some((Instant::now(), snapshot));
                    }
                    if tick.uptime >= START_UP && std::mem::take(&mut is_starting) {
                        gpulse_runtime::compile::return_startup_memory();
                    }
                    // After a tick that overran, the timer would win again and nothing else would be heard.
                    tokio::task::yield_now().await;
                    while let Ok(request) = requests.try_recv() {
                        answer(request, latest.as_ref().filter(|_| !self.plugins.wants_full_tick()), &mut readers);
                    }
                    while let Some(event) = futures_util::FutureExt::now_or_never(self.plugins.next_event()) {
                        self.plugins.handle(event);
                    }
                }
                Some(request) = requests.recv() => answer(request, latest.as_ref().filter(|_| !is_wanted), &mut readers),
                event = self.plugins.next_event() => self.plugins.handle(event),
            }
        }

        self.sampler.set_between_pushes(false);
        let tick = self.clock.take_extra();
        let snapshot = self.tick(tick, Duration::from_secs(2)).await;
        for event in self.plugins.take_events() {
            sink.announce(event);
        }
        if let Some(snapshot) = snapshot {
            sink.export(snapshot);
        }
        self.plugins.save().await;
    }

    /// Answers a request that has waited for the full tick which gave `snapshot`.
    fn reply(&self, request: FeedRequest, snapshot: Arc<Snapshot>) {
        match request {
            FeedRequest::Ping(reply) => _ = reply.send(()),
            FeedRequest::Snapshot(reply) => _ = reply.send(snapshot),
            FeedRequest::Unmodified(wanted, reply) => _ = reply.send(self.plugins.unmodified(wanted, snapshot)),
        }
    }
}

/// Answers a request now, or adds it to the `readers` that wait for a full tick.
fn answer(request: FeedRequest, latest: Option<&(Instant, Arc<Snapshot>)>, readers: &mut Vec<FeedRequest>) {
    match (request, latest) {
        (FeedRequest::Ping(reply), _) => _ = reply.send(()),
        (FeedRequest::Snapshot(reply), Some((at, snapshot))) if at.elapsed() <= FRESH => {
            _ = reply.send(snapshot.clone())
        }
        (request, _) => readers.push(request),
    }
}
