//! Follows the plugin directory, and brings each new version as far as its first tick.
//!
//! A version is read, compiled and tried in the background. Until it takes over, nothing about the running one changes.

mod recipe;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};

use self::recipe::{Choice, Recipe, Shelf};
use self::trial::Tried;
use super::pipeline::{Pipeline, Verdict};
use super::status::public;
use super::{PluginStatus, Span, State};
use crate::config::Settings;
use crate::plugin::directory::{self, Files, Listing};
use crate::plugin::state_dir::{Keepsake, StateDir};
use crate::plugin::{Failure, Origin, Platform, Version, World, bundled};
use crate::series::Severity;

pub struct Loader {
    shelf: Arc<Shelf>,
    platform: Arc<Platform>,
    entries: BTreeMap<Arc<str>, Entry>,
    steps: JoinSet<Step>,
    listings: Option<watch::Receiver<Option<Listing>>>,
}

#[derive(Default)]
struct Entry {
    /// `None` while the plugin runs from the state directory because the plugin directory has not appeared.
    files: Option<Files>,
    attempt: Option<Attempt>,
    /// Whether the agent has just started and nothing has come of this plugin yet. A failure then has a fallback.
    is_starting: bool,
    /// Whether everything is withheld, because this is a mapper that has not loaded.
    is_barrier: bool,
    /// Why the operator's files were refused, while a fallback is being tried.
    refusal: Option<Refusal>,
}

struct Attempt {
    choice: Choice,
    /// The step that is under way, or `None` once the version waits for its first tick.
    task: Option<AbortHandle>,
    version: Option<Arc<Version>>,
    keepsake: Keepsake,
}

/// A failure in words for the log, and in words that may be exported.
struct Refusal {
    logged: String,
    public: String,
}

pub enum Step {
    /// There is nothing to be had from the choice.
    Nothing,
    Off(Keepsake),
    /// With the state that the state directory holds for it.
    Compiled(Arc<Version>, Keepsake, Option<Vec<u8>>),
    Tried(Tried),
    Failed(Failure),
}

pub enum News {
    Listing(Listing),
    Step(tokio::task::Id, Step),
}

/// The files that a version comes from, for a log line.
fn origin(name: &str, origin: &Origin) -> String {
    match origin {
        Origin::File(path) => path.display().to_string(),
        Origin::Bundled => format!("the bundled {name}"),
        Origin::Saved => format!("the saved {name}"),
    }
}

async fn compile(
    shelf: Arc<Shelf>,
    platform: Arc<Platform>,
    name: Arc<str>,
    files: Files,
    choice: Choice,
) -> Result<Step> {
    let read = move || (shelf.recipe(&name, files, choice), shelf.state_dir.as_ref().and_then(|it| it.state(&name)));
    let (recipe, state) = spawn_blocking(read).await?;
    let Some(Recipe { sources, keepsake }) = recipe? else { return Ok(Step::Nothing) };
    let Some(sources) = sources else { return Ok(Step::Off(keepsake)) };
    let file = origin(&sources.name, &sources.origin);
    Ok(Step::Compiled(Version::load(&platform, sources).await.context(file)?, keepsake, state))
}

impl Loader {
    pub fn start(
        settings: &Settings,
        span: Span,
        state_dir: Option<StateDir>,
        pipeline: &mut Pipeline,
    ) -> Result<Self> {
        let listing = match settings.plugins.as_ref().map(|folder| (folder.display(), directory::list(folder))) {
            Some((folder, Err(error))) if error.kind() == ErrorKind::NotFound && span == Span::Lasting => {
                tracing::warn!("the plugin directory {folder} does not exist; its plugins are loaded when it appears");
                None
            }
            Some((folder, listing)) => Some(listing.with_context(|| format!("cannot list `--plugins {folder}`"))?),
            None => Some(Listing::new()),
        };
        let saved = state_dir.as_ref().map(StateDir::names).unwrap_or_default();
        let mut names: BTreeSet<Arc<str>> = bundled::ALL.iter().map(|bundled| bundled.name.into()).collect();
        names.extend(listing.iter().flat_map(Listing::keys).chain(&saved).cloned());

        let shelf = Arc::new(Shelf::new(settings, state_dir));
        let followed = settings.plugins.clone().filter(|_| span == Span::Lasting);
        match shelf.check_flags(&names.iter().map(|name| &**name).collect::<Vec<_>>()) {
            Err(error) if followed.is_some() => tracing::warn!("{error}. It counts if its file appears"),
            checked => checked?,
        }
        let platform = Platform::new(settings, pipeline.context.interval, pipeline.sampler.tables.clone())?;
        let listings = followed.map(|folder| directory::follow(folder, listing.clone())).transpose()?;
        let mut loader = Self { shelf, platform, entries: BTreeMap::new(), steps: JoinSet::new(), listings };
        for name in names {
            let files = listing.as_ref().map(|listing| listing.get(&name).copied().unwrap_or_default());
            let files = files.or_else(|| (!saved.contains(&name)).then(Files::default));
            let is_operators = files != Some(Files::default()) && loader.shelf.forced(&name) != Some(false);
            let is_barrier = is_operators && loader.shelf.seems_mapper(&name, files.unwrap_or_default());
            if is_barrier {
                pipeline.mappers.install(&name, None, &mut pipeline.context);
            }
            loader.entries.insert(name.clone(), Entry { files, is_starting: true, is_barrier, ..Entry::default() });
            loader.begin(&name, if files.is_some() { Choice::Directory } else { Choice::Saved }, pipeline);
        }
        Ok(loader)
    }

    /// Whether no version is being compiled or tried.
    pub fn is_idle(&self) -> bool {
        self.entries.values().all(|entry| !entry.is_busy())
    }

    /// Whether no bundled version is being compiled or tried.
    pub fn has_bundled(&self) -> bool {
        self.entries.values().all(|entry| !entry.is_busy() || entry.files.is_none_or(|files| files.wasm.is_some()))
    }

    /// Waits for something to [`Self::handle`]. It can be cancelled without loss.
    pub async fn next(&mut self) -> News {
        let changed = async |listings: &mut Option<watch::Receiver<Option<Listing>>>| {
            let listings = listings.as_mut()?;
            listings.changed().await.ok()?;
            listings.borrow_and_update().clone()
        };
        tokio::select! {
            Some(listing) = changed(&mut self.listings) => News::Listing(listing),
            Some(step) = self.steps.join_next_with_id() => match step {
                Ok((id, step)) => News::Step(id, step),
                Err(error) => News::Step(error.id(), Step::Failed(anyhow::Error::from(error).into())),
            },
            else => std::future::pending().await,
        }
    }

    pub fn handle(&mut self, news: News, pipeline: &mut Pipeline) {
        match news {
            News::Listing(listing) => {
                for name in self.entries.keys().chain(listing.keys()).cloned().collect::<BTreeSet<_>>() {
                    let (entry, files) = (self.entries.entry(name.clone()).or_default(), listing.get(&name).copied());
                    if entry.files.replace(files.unwrap_or_default()) != Some(files.unwrap_or_default()) {
                        entry.refusal = None;
                        self.begin(&name, Choice::Directory, pipeline);
                    }
                }
            }
            News::Step(id, step) => {
                let is_its = |entry: &Entry| {
                    entry.attempt.as_ref().and_then(|it| it.task.as_ref()).is_some_and(|it| it.id() == id)
                };
                if let Some(name) = self.entries.iter().find(|(_, entry)| is_its(entry)).map(|(name, _)| name.clone()) {
                    self.advance(&name, step, pipeline);
                }
            }
        }
    }

    /// Starts on a version, in place of any that has not taken over yet.
    fn begin(&mut self, name: &Arc<str>, choice: Choice, pipeline: &mut Pipeline) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.attempt.take().and_then(|attempt| attempt.task).into_iter().for_each(|task| task.abort());
        pipeline.derivers.withdraw(name);
        let files = entry.files.unwrap_or_default();
        if choice == Choice::Directory && files == Files::default() && bundled::named(name).is_none() {
            self.entries.remove(name);
            self.shelf.state_dir.iter().for_each(|state_dir| state_dir.forget(name));
            return stop(name, "its file is gone", pipeline);
        }
        if self.shelf.forced(name) == Some(false) {
            return self.switch_off(name, pipeline);
        }
        pipeline
            .context
            .board
            .update(name, |status| status.state = status.hash.as_ref().map_or(State::Loading, |_| status.state));
        let compiling = compile(self.shelf.clone(), self.platform.clone(), name.clone(), files, choice);
        let task = self.steps.spawn_local(async { compiling.await.unwrap_or_else(|error| Step::Failed(error.into())) });
        entry.attempt = Some(Attempt { choice, task: Some(task), version: None, keepsake: Keepsake::default() });
    }

    fn advance(&mut self, name: &Arc<str>, step: Step, pipeline: &mut Pipeline) {
        let Some(attempt) = self.entries.get_mut(name).and_then(|entry| entry.attempt.as_mut()) else { return };
        attempt.task = None;
        match step {
            Step::Nothing => self.fall_back(name, pipeline),
            Step::Failed(failure) => self.refuse(name, &failure, pipeline),
            Step::Off(keepsake) => {
                attempt.keepsake = keepsake;
                self.switch_off(name, pipeline);
            }
            Step::Compiled(version, keepsake, state) => {
                attempt.keepsake = Keepsake { world: Some(version.world()), ..keepsake };
                let trial = trial::begin(attempt.version.insert(version), state, pipeline);
                attempt.task =
                    Some(self.steps.spawn_local(async { trial.await.map_or_else(Step::Failed, Step::Tried) }));
            }
            Step::Tried(Tried::Deriver(contender, state)) => {
                if let Err(failure) = pipeline.derivers.offer(contender, state, pipeline.sampler.event_count()) {
                    self.refuse(name, &failure, pipeline);
                }
            }
            Step::Tried(Tried::Mapper(version, mapper)) => {
                let verdict = Verdict::switch(&pipeline.context.board, &version, mapper.manifest());
                pipeline.context.verdicts.push(verdict);
                pipeline.derivers.remove(name, &mut pipeline.context);
                pipeline.mappers.install(name, Some((version, *mapper)), &mut pipeline.context);
                pipeline.is_changed = true;
                self.hear_verdicts(pipeline);
            }
        }
    }

    /// Acts on what became of the versions that were given their first tick.
    pub fn hear_verdicts(&mut self, pipeline: &mut Pipeline) {
        let mut started = Vec::new();
        for verdict in std::mem::take(&mut pipeline.context.verdicts) {
            let (Verdict::Switched(version, _) | Verdict::Refused(version, _)) = &verdict;
            let Some(entry) = self.entries.get(&version.name) else { continue };
            // The files can have changed again while it took its first tick.
            let attempted = entry.attempt.as_ref().and_then(|attempt| attempt.version.as_ref());
            let is_latest = attempted.is_some_and(|attempted| Arc::ptr_eq(attempted, version));
            let is_quiet = entry.is_starting && entry.refusal.is_none() && version.origin == Origin::Bundled;
            match verdict {
                Verdict::Refused(version, failure) if is_latest => self.refuse(&version.name, &failure, pipeline),
                Verdict::Refused(..) => {}
                Verdict::Switched(version, before) => {
                    let (name, context) = (&version.name, &mut pipeline.context);
                    pipeline.is_changed |= version.world() == World::Derive && pipeline.mappers.remove(name, context);
                    let now = context.board.update(name, |status| status.running()).unwrap_or_default();
                    if is_quiet {
                        started.push(name.clone());
                    } else if entry.refusal.is_none() {
                        let message = before.map_or_else(
                            || format!("loaded {now}"),
                            |before| format!("swapped to {now}; was {before}"),
                        );
                        tracing::info!("plugin {name}: {message}");
                        context.announce("swap", name, Severity::Info, message);
                    }
                    if is_latest {
                        self.settle(name, pipeline);
                    }
                }
            }
        }
        if !started.is_empty() {
            tracing::info!("bundled plugins running: {}", started.join(", "));
        }
    }

    /// Ends an attempt that has worked.
    fn settle(&mut self, name: &Arc<str>, pipeline: &mut Pipeline) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        (entry.is_starting, entry.is_barrier) = (false, false);
        if let (Some(Attempt { choice: Choice::Directory, keepsake, .. }), Some(folder)) =
            (entry.attempt.take(), &self.shelf.state_dir)
        {
            folder.save_version(name, keepsake);
        }
        entry.report(name, pipeline);
    }

    fn switch_off(&mut self, name: &Arc<str>, pipeline: &mut Pipeline) {
        stop(name, "it is disabled", pipeline);
        pipeline.context.board.update(name, |status| status.state = State::Disabled);
        self.settle(name, pipeline);
    }

    fn refuse(&mut self, name: &Arc<str>, failure: &Failure, pipeline: &mut Pipeline) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let refusal = match entry.attempt.as_ref().and_then(|attempt| attempt.version.as_ref()) {
            Some(version) => {
                let mut files = origin(name, &version.origin);
                let settings = self.shelf.path(name, "toml").display().to_string();
                if failure.cause.starts_with(&settings) {
                    files.clear();
                } else {
                    files += &if entry.files.is_some_and(|it| it.toml.is_some()) {
                        format!(" with {settings}: ")
                    } else {
                        ": ".into()
                    };
                }
                Refusal { logged: format!("{files}{failure}"), public: format!("{files}{}", public(version, failure)) }
            }
            None => Refusal { logged: failure.to_string(), public: failure.to_string() },
        };
        match &entry.refusal {
            Some(_) => tracing::debug!("plugin {name}: no fallback: {}", refusal.logged),
            None => entry.refusal = Some(refusal),
        }
        self.fall_back(name, pipeline);
    }

    /// Tries the next choice if the agent is starting, and otherwise leaves things as they are.
    fn fall_back(&mut self, name: &Arc<str>, pipeline: &mut Pipeline) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let next = match entry.attempt.take().map(|attempt| attempt.choice).filter(|_| entry.is_starting) {
            Some(Choice::Directory) => Choice::Saved,
            Some(Choice::Saved) if entry.files.is_none() && !entry.is_barrier && bundled::named(name).is_some() => {
                entry.files = Some(Files::default());
                Choice::Directory
            }
            // A mapper other than the operator's could let through what theirs removes.
            Some(Choice::Saved) if !entry.is_barrier => Choice::BundledCode,
            Some(Choice::BundledCode) => Choice::Bundled,
            _ => {
                entry.is_starting = false;
                let stuck = |status: &mut PluginStatus| {
                    if status.state == State::Loading {
                        status.state = State::Rejected
                    }
                };
                pipeline.context.board.update(name, stuck);
                return entry.report(name, pipeline);
            }
        };
        self.begin(name, next, pipeline);
    }
}

impl Entry {
    fn is_busy(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.task.is_some())
    }

    /// If the operator's files were refused, says so in one line: the file, the cause, and what runs now.
    fn report(&mut self, name: &Arc<str>, pipeline: &mut Pipeline) {
        let Some(Refusal { logged, public }) = self.refusal.take() else { return };
        let now = pipeline.context.board.update(name, |status| {
            status.rejections += 1;
            status.last_error = Some(public.clone());
            match (status.state, status.running()) {
                _ if self.is_barrier => {
                    "it is a mapper, so all series and events are withheld until it loads or is removed".into()
                }
                (State::Quarantined, Some(running)) => format!("still quarantined: {running}"),
                (_, Some(running)) => format!("running now: {running}"),
                (_, None) => "no version of it is running".to_owned(),
            }
        });
        tracing::error!("plugin {name}: rejected {logged}; {now}");
        pipeline.context.announce("reject", name, Severity::Error, format!("rejected {public}; {now}"));
    }
}

fn stop(name: &Arc<str>, reason: &str, pipeline: &mut Pipeline) {
    pipeline.remove(name);
    if pipeline.context.board.remove(name).is_some_and(|status| status.hash.is_some()) {
        tracing::info!("plugin {name}: stopped, because {reason}");
        pipeline.context.announce("stop", name, Severity::Info, format!("stopped, because {reason}"));
    }
}
