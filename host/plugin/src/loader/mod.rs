//! Follows the plugin directory, and brings each new version as far as its first tick.
//!
//! A version is read, compiled and tried in the background. Until it takes over, nothing about the running one changes.

mod download;
mod hints;
mod outcome;
mod resolver;
mod retry;
mod start;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use self::download::Download;
use self::outcome::Refusal;
pub use self::resolver::Folders;
use self::resolver::{Choice, PluginResolver, Resolved};
use self::retry::Retries;
use self::trial::Tried;
use crate::directory::{Files, Listing};
use crate::remote::{DownloadError, Remote};
use crate::scheduler::{Scheduler, Verdict};
use crate::state_dir::SavedVersion;
use crate::{Failure, Origin, Platform, RunMode, State, Version, World, bundled};

pub struct Loader {
    mode: RunMode,
    resolver: Arc<PluginResolver>,
    platform: Arc<Platform>,
    entries: BTreeMap<Arc<str>, Entry>,
    steps: JoinSet<Step>,
    listings: Option<watch::Receiver<Option<Listing>>>,
    /// Whether the plugin directory has been listed. Until then, what the operator wants is not known.
    has_listing: bool,
    /// Whether the source plugins that were there at the start have loaded. Derive plugins may open their tables.
    has_sources: watch::Sender<bool>,
}

#[derive(Default)]
struct Entry {
    /// `None` while the plugin runs from the state directory because the plugin directory has not appeared.
    files: Option<Files>,
    has_had_file: bool,
    /// Whether the plugin directory was missing at start, and the plugin has not been loaded from it since.
    runs_saved: bool,
    /// Whether its code comes from a `url`. Settings that then lack one are a mistake, and not the plugin's removal.
    is_remote: bool,
    attempt: Option<Attempt>,
    download: Option<Download>,
    /// Whether the agent has just started and nothing has come of this plugin yet. A failure then has a fallback.
    is_starting: bool,
    /// Whether everything is withheld, because this is a mapper that has not loaded.
    is_barrier: bool,
    /// Whether it is only a `NAME.toml`, which the flags do not switch off.
    is_orphan: bool,
    /// Whether its files seemed to be a source plugin's at the start.
    is_source: bool,
    /// Why the operator's files were refused, while a fallback is being tried.
    refusal: Option<Refusal>,
    retries: Retries,
    retry_timer: Option<Task>,
    /// Whether it started without its saved state, because that could not be read; and the task that keeps trying.
    is_state_unread: bool,
    state_reader: Option<Task>,
}

impl Entry {
    fn first_choice(&self) -> Choice {
        if self.files.is_some() { Choice::Directory } else { Choice::Saved }
    }

    fn is_busy(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.task.is_some()) || self.is_downloading()
    }

    /// A download that has failed once is not waited for.
    fn is_downloading(&self) -> bool {
        self.download.as_ref().is_some_and(Download::is_first_try)
    }

    fn runs(&self, id: tokio::task::Id) -> bool {
        let attempting = self.attempt.as_ref().and_then(|attempt| attempt.task.as_ref());
        let tasks = [
            attempting,
            self.download.as_ref().map(|it| &it.task),
            self.retry_timer.as_ref(),
            self.state_reader.as_ref(),
        ];
        tasks.into_iter().flatten().any(|task| task.0.id() == id)
    }

    /// Whether it has neither a file, nor a bundled plugin, nor a `url` that is known.
    fn lacks_code(&self, name: &str) -> bool {
        let Files { wasm, toml, .. } = self.files.unwrap_or_default();
        wasm.is_none() && bundled::named(name).is_none() && !(self.is_remote && toml.is_some())
    }
}

struct Attempt {
    choice: Choice,
    /// The step that is under way, or `None` once the version waits for its first tick.
    task: Option<Task>,
    version: Option<Arc<Version>>,
    to_save: SavedVersion,
}

/// A step that runs in the background. Dropping it ends it.
struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub enum Step {
    /// Settings without a file have been looked into.
    Looked {
        is_remote: bool,
    },
    Missing(Arc<Remote>),
    Downloaded(Result<(), DownloadError>),
    /// There is nothing to be had from the choice.
    Nothing,
    Off(SavedVersion),
    /// With the state that the state directory holds for it.
    Compiled(Arc<Version>, SavedVersion, Result<Option<Vec<u8>>>),
    Tried(Tried),
    Failed(Failure),
    RetryIsDue,
    /// The state that could not be read when the plugin started.
    StateRead(Option<Vec<u8>>),
}

pub enum LoaderEvent {
    Listing(Listing),
    Step(tokio::task::Id, Step),
}

/// The files that a version comes from, for a log line.
fn origin(name: &str, origin: &Origin) -> String {
    match origin {
        Origin::File(location) => location.display().to_string(),
        Origin::Bundled => format!("the bundled {name}"),
        Origin::Saved => format!("the saved {name}"),
    }
}

/// What an attempt begins with.
struct Request {
    name: Arc<str>,
    files: Files,
    is_remote: bool,
    choice: Choice,
    /// Whether no version runs that could hand its state over.
    needs_state: bool,
}

async fn compile(resolver: Arc<PluginResolver>, platform: Arc<Platform>, request: Request) -> Result<Step> {
    let Request { name, files, is_remote, choice, needs_state } = request;
    if resolver.is_for_sources && resolver.guess_world(&name, files).await != Some(World::Source) {
        return Ok(Step::Off(SavedVersion::default()));
    }
    Ok(match resolver.resolve(&name, files, is_remote, choice).await? {
        Resolved::Nothing => Step::Nothing,
        Resolved::Off(to_save) => Step::Off(to_save),
        Resolved::Missing(remote) => Step::Missing(remote),
        Resolved::Ready(sources, to_save) => {
            let file = origin(&name, &sources.origin);
            let version = Version::load(&platform, *sources).await.context(file)?;
            let state = match &resolver.state_dir {
                Some(state_dir) if needs_state && version.world() != World::Map => state_dir.state(&name).await,
                _ => Ok(None),
            };
            Step::Compiled(version, to_save, state)
        }
    })
}

impl Loader {
    fn spawn(&mut self, step: impl Future<Output = Step> + 'static) -> Task {
        Task(self.steps.spawn_local(step))
    }

    /// Whether no version is being downloaded, compiled or tried.
    pub fn is_idle(&self) -> bool {
        self.entries.values().all(|entry| !entry.is_busy())
    }

    /// Each settings file that belonged to no plugin when it was last read, and what is wrong with it.
    pub fn orphans(&self) -> impl Iterator<Item = (String, String)> {
        let orphans = self.entries.iter().filter(|(_, entry)| entry.is_orphan && !entry.has_had_file);
        orphans.map(|(name, _)| (format!("{name}.toml"), resolver::orphan(name)))
    }

    /// Whether no bundled version is being compiled or tried.
    pub fn has_bundled(&self) -> bool {
        let is_own = |entry: &Entry| entry.is_remote || entry.files.is_none_or(|files| files.wasm.is_some());
        self.entries.values().all(|entry| !entry.is_busy() || is_own(entry))
    }

    pub fn has_loaded_sources(&self) -> bool {
        *self.has_sources.borrow()
    }

    fn note_sources(&self) {
        if !self.has_loaded_sources() {
            self.has_sources.send_replace(!self.entries.values().any(|entry| entry.is_source && entry.is_busy()));
        }
    }

    /// Waits for something to [`Self::handle`]. It can be cancelled without loss.
    pub async fn next(&mut self) -> LoaderEvent {
        let changed = async |listings: &mut Option<watch::Receiver<Option<Listing>>>| {
            let listings = listings.as_mut()?;
            listings.changed().await.ok()?;
            listings.borrow_and_update().clone()
        };
        tokio::select! {
            Some(listing) = changed(&mut self.listings) => LoaderEvent::Listing(listing),
            Some(step) = self.steps.join_next_with_id() => match step {
                Ok((id, step)) => LoaderEvent::Step(id, step),
                Err(error) => LoaderEvent::Step(error.id(), Step::Failed(anyhow::Error::from(error).into())),
            },
            else => std::future::pending().await,
        }
    }

    pub fn handle(&mut self, event: LoaderEvent, scheduler: &mut Scheduler) {
        match event {
            LoaderEvent::Listing(listing) => {
                self.has_listing = true;
                for name in self.entries.keys().chain(listing.keys()).cloned().collect::<BTreeSet<_>>() {
                    let files = listing.get(&name).copied().unwrap_or_default();
                    let entry = self.entries.entry(name.clone()).or_default();
                    if entry.files.replace(files) != Some(files) {
                        entry.refusal = None;
                        entry.download = None;
                        entry.retries = Retries::default();
                        self.begin(&name, Choice::Directory, scheduler);
                    }
                }
            }
            LoaderEvent::Step(id, step) => {
                if let Some(name) = self.entries.iter().find(|(_, entry)| entry.runs(id)).map(|(name, _)| name.clone())
                {
                    self.advance(&name, step, scheduler);
                }
            }
        }
        self.note_sources();
    }

    /// Starts on a version, in place of any that has not taken over yet.
    fn begin(&mut self, name: &Arc<str>, choice: Choice, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.retry_timer = None;
        if entry.attempt.take().is_some() {
            scheduler.derivers.withdraw(name);
        }
        if choice != Choice::Directory || !entry.lacks_code(name) {
            return self.attempt(name, choice, scheduler);
        }
        let Some(files) = entry.files.filter(|files| files.toml.is_some()) else {
            return self.abandon(name, scheduler);
        };
        let asks_saved = entry.is_starting || entry.runs_saved;
        let resolver = self.resolver.clone();
        let plugin = name.clone();
        let look =
            async move { Ok(Step::Looked { is_remote: resolver.seems_remote(&plugin, files, asks_saved).await? }) };
        self.start_attempt(name, choice, look);
    }

    fn attempt(&mut self, name: &Arc<str>, choice: Choice, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let files = entry.files.unwrap_or_default();
        entry.has_had_file |= files.wasm.is_some();
        if self.resolver.forced(name) == Some(false) {
            return self.switch_off(name, scheduler);
        }
        scheduler.context.statuses.update(name, |status| {
            status.files_seen = Some(files.stamp());
            if status.hash.is_none() {
                status.state = State::Loading;
            }
        });
        let needs_state = scheduler.derivers.slots.get(name).is_none_or(|slot| slot.current.is_none())
            && !scheduler.sources.slots.contains_key(name);
        let is_remote = entry.is_remote || entry.download.is_some();
        let request = Request { name: name.clone(), files, is_remote, choice, needs_state };
        self.start_attempt(name, choice, compile(self.resolver.clone(), self.platform.clone(), request));
    }

    fn start_attempt(&mut self, name: &str, choice: Choice, step: impl Future<Output = Result<Step>> + 'static) {
        let task = self.spawn(async { step.await.unwrap_or_else(|error| Step::Failed(error.into())) });
        if let Some(entry) = self.entries.get_mut(name) {
            entry.attempt = Some(Attempt { choice, task: Some(task), version: None, to_save: SavedVersion::default() });
        }
    }

    fn advance(&mut self, name: &Arc<str>, step: Step, scheduler: &mut Scheduler) {
        let step = match step {
            Step::Downloaded(outcome) => return self.end_try(name, outcome, scheduler),
            Step::RetryIsDue => return self.retry(name, scheduler),
            Step::StateRead(state) => return self.restore_state(name, state, scheduler),
            step => step,
        };
        let Some(entry) = self.entries.get_mut(name) else { return };
        let Some(attempt) = &mut entry.attempt else { return };
        attempt.task = None;
        match step {
            Step::Downloaded(_) | Step::RetryIsDue | Step::StateRead(_) => {}
            Step::Looked { is_remote: false } => self.abandon(name, scheduler),
            Step::Looked { is_remote: true } => {
                entry.is_remote = true;
                self.begin(name, Choice::Directory, scheduler);
            }
            Step::Missing(remote) => self.download(name, remote, scheduler),
            Step::Nothing => self.fall_back(name, scheduler),
            Step::Failed(failure) => self.refuse(name, &failure, scheduler),
            Step::Off(to_save) => {
                attempt.to_save = to_save;
                self.switch_off(name, scheduler);
            }
            Step::Compiled(version, to_save, state) => {
                attempt.to_save = SavedVersion { world: Some(version.world()), ..to_save };
                let state = state.unwrap_or_else(|error| {
                    tracing::warn!("plugin {name}: it runs without its saved state until that can be read: {error:#}");
                    entry.is_state_unread = true;
                    None
                });
                entry.is_state_unread &= state.is_none();
                let may_need_sources = version.world() == World::Derive && version.origin != Origin::Bundled;
                let mut has_sources = self.has_sources.subscribe();
                let trial = trial::begin(attempt.version.insert(version), state, scheduler);
                let step = async move {
                    let _ = has_sources.wait_for(|has_sources| *has_sources || !may_need_sources).await;
                    trial.await.map_or_else(Step::Failed, Step::Tried)
                };
                attempt.task = Some(Task(self.steps.spawn_local(step)));
            }
            Step::Tried(Tried::Deriver(offer)) => {
                if let Err(failure) =
                    scheduler.derivers.offer(offer, scheduler.events.count(), scheduler.context.interval)
                {
                    self.refuse(name, &failure, scheduler);
                }
            }
            Step::Tried(Tried::Source(offer)) => self.install_source(name, offer, scheduler),
            Step::Tried(Tried::Mapper(version, mapper)) => {
                let verdict = Verdict::switch(&scheduler.context.statuses, &version, mapper.manifest());
                scheduler.context.verdicts.push(verdict);
                scheduler.derivers.remove(name, &mut scheduler.context);
                scheduler.mappers.install(name, Some((version, mapper)), &mut scheduler.context);
                scheduler.is_changed = true;
                self.apply_verdicts(scheduler);
            }
        }
    }
}
