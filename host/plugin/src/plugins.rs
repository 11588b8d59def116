//! All plugins of one agent, as the sampling loop drives them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use crate::compile::WasmCompiler;
use crate::folder::Folder;
use crate::loader::{Folders, Loader, LoaderEvent};
use crate::sandbox::Ticker;
use crate::scheduler::{Plan, Scheduler, Tick};
use crate::state_dir::StateDir;
use crate::{Options, Platform, PluginStatus, RunMode, Settings, State, StatusRegistry};
use gpulse_model::{ColumnSet, Row, Supply, Tables};
use gpulse_series::{Event, Snapshot, Unmodified};

/// How long the first tick waits for a plugin from the directory that is still compiling.
const START_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Plugins {
    pub(crate) loader: Loader,
    pub(crate) scheduler: Scheduler,
}

/// The folder's path without links, as far as that can be told now.
async fn real_path(folder: &Folder) -> PathBuf {
    let resolved = folder.probe(|path| Ok(path.canonicalize()?)).await;
    resolved.or_else(|_| std::path::absolute(folder.path())).unwrap_or_else(|_| folder.path().into())
}

impl Plugins {
    /// Starts loading. `tables` holds the `resource` row. Call it within a `LocalSet`.
    pub async fn start(
        settings: &Settings,
        options: &Options,
        tables: &Tables,
        statuses: StatusRegistry,
    ) -> Result<Self> {
        let is_continuous = options.mode == RunMode::Continuous;
        let plugin_dir = settings.folder.as_ref().map(Folder::new);
        let cache_dir = settings.cache_dir.as_ref().map(Folder::new);
        // Side by side, so that folders on a dead mount cost one timeout together. Each remembers that it hangs.
        let (state_dir, real_plugin_dir, _) = tokio::join!(
            OptionFuture::from(
                settings
                    .state_dir
                    .as_ref()
                    .filter(|_| is_continuous)
                    .map(|it| StateDir::open(it, options.is_simulated))
            ),
            OptionFuture::from(plugin_dir.as_ref().map(real_path)),
            OptionFuture::from(cache_dir.as_ref().map(real_path)),
        );
        let state_dir = state_dir.transpose()?;

        let ticker = Ticker::start().context("cannot start the timer that interrupts plugins")?;
        let platform = Arc::new(Platform {
            environment: settings.environment.clone(),
            sample_interval: options.sample_interval,
            tables: tables.clone(),
            compiler: Box::new(WasmCompiler::new(cache_dir.clone(), real_plugin_dir, ticker.clone())),
        });
        let mut scheduler = Scheduler::new(options, tables.clone(), statuses, ticker, state_dir.clone());
        scheduler.context.counts_readings = settings.counts_readings;
        scheduler.restore_totals().await;
        let folders = Folders { plugins: plugin_dir, cache: cache_dir, state: state_dir };
        let (mut loader, listing) = Loader::start(settings, options, platform, folders, &mut scheduler).await?;
        if is_continuous && settings.folder.is_some() {
            loader.follow(listing)?;
        }
        Ok(Self { loader, scheduler })
    }

    /// Waits until no version is being downloaded, compiled or tried.
    pub async fn load_all(&mut self) {
        self.load(None, Loader::is_idle).await;
    }

    /// Waits for the bundled plugins, and briefly for the others.
    pub async fn load_for_first_tick(&mut self) {
        let started = Instant::now();
        self.load(None, Loader::has_bundled).await;
        self.load(Some(started + START_TIMEOUT), Loader::is_idle).await;
    }

    /// Lets the loader work until `is_done`, or until `deadline`.
    async fn load(&mut self, deadline: Option<Instant>, is_done: fn(&Loader) -> bool) {
        while !is_done(&self.loader) {
            tokio::select! {
                event = self.loader.next() => self.handle(event),
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
            }
        }
    }

    /// Waits for something to [`Self::handle`] between ticks. It can be cancelled without loss.
    pub async fn next_event(&mut self) -> LoaderEvent {
        self.loader.next().await
    }

    pub fn handle(&mut self, event: LoaderEvent) {
        self.loader.handle(event, &mut self.scheduler);
    }

    /// The settings files that belong to no plugin, and what is wrong with each.
    pub fn orphans(&self) -> impl Iterator<Item = (String, String)> {
        self.loader.orphans()
    }

    /// Whether a plugin has come or gone, or a version waits to take over.
    pub fn wants_full_tick(&self) -> bool {
        self.scheduler.wants_full_tick()
    }

    /// Begins a tick. The plan's `demand` says which columns to read for [`Self::finish_tick`].
    pub fn begin_tick(&mut self, tick: Tick) -> Arc<Plan> {
        self.scheduler.begin_tick(tick)
    }

    /// Whether ticks that are not full would find nothing to do.
    pub fn is_idle(&mut self) -> bool {
        self.scheduler.is_idle()
    }

    /// Whether every source plugin that was there at the start has been loaded or refused.
    pub fn has_loaded_sources(&self) -> bool {
        self.loader.has_loaded_sources()
    }

    /// Starts the source plugins that give any of the `due` columns.
    pub fn begin_sources(&mut self, tick: Tick, due: &ColumnSet) {
        self.scheduler.context.place = tick.places.1;
        self.scheduler.sources.begin(tick, due, &mut self.scheduler.context);
    }

    /// Waits for the source plugins that have devices, or for the others, each until its deadline.
    pub async fn finish_sources(&mut self, has_devices: bool) -> Vec<Supply> {
        self.scheduler.sources.finish(has_devices, &mut self.scheduler.context).await
    }

    /// Runs the plugins that are due, and waits for them no longer than `timeout`. A full tick gives a snapshot.
    pub async fn finish_tick(
        &mut self,
        tick: Tick,
        tables: &Tables,
        new_events: Vec<Row>,
        timeout: Duration,
    ) -> Option<Arc<Snapshot>> {
        let snapshot = self.scheduler.finish_tick(tick, tables, new_events, timeout).await;
        self.loader.apply_verdicts(&mut self.scheduler);
        snapshot
    }

    /// The metrics that are `wanted`, before the mappers. Call it right after the tick that gave `snapshot`.
    pub fn unmodified(&self, wanted: fn(&str) -> bool, snapshot: Arc<Snapshot>) -> Unmodified {
        let context = &self.scheduler.context;
        let is_silent = |plugin: &PluginStatus| match plugin.state {
            State::Running => context.store.has_missed(&plugin.name),
            state => matches!(state, State::Restarting | State::Quarantined),
        };
        let mut plugins = context.statuses.plugins();
        plugins.retain(|plugin| is_silent(plugin) && plugin.metrics.iter().any(|metric| wanted(&metric.name)));
        let silent = plugins.into_iter().map(|plugin| plugin.name).collect();
        Unmodified { rows: context.store.read(|_, name| wanted(name)), silent, snapshot }
    }

    /// The events that are ready for export.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.scheduler.take_events()
    }

    /// Writes all that the state directory should hold.
    pub async fn save(&mut self) {
        self.scheduler.save().await;
    }
}
