//! Follows the plugin directory, and brings each new version as far as its first tick.
//!
//! A version is read, compiled and tried in the background. Until it takes over, nothing about the running one changes.

mod outcome;
mod recipe;
mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet, spawn_blocking};

use self::outcome::{Refusal, stop};
use self::recipe::{Choice, Recipe, Shelf, orphan};
use self::trial::Tried;
use super::pipeline::{Pipeline, Verdict};
use super::{Span, State};
use crate::config::Settings;
use crate::plugin::directory::{self, Files, Listing};
use crate::plugin::state_dir::{Keepsake, StateDir};
use crate::plugin::{Failure, Origin, Platform, Version, bundled};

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
    has_had_file: bool,
    attempt: Option<Attempt>,
    /// Whether the agent has just started and nothing has come of this plugin yet. A failure then has a fallback.
    is_starting: bool,
    /// Whether everything is withheld, because this is a mapper that has not loaded.
    is_barrier: bool,
    /// Why the operator's files were refused, while a fallback is being tried.
    refusal: Option<Refusal>,
}

impl Entry {
    fn is_busy(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.task.is_some())
    }
}

struct Attempt {
    choice: Choice,
    /// The step that is under way, or `None` once the version waits for its first tick.
    task: Option<AbortHandle>,
    version: Option<Arc<Version>>,
    keepsake: Keepsake,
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
            let is_wanted = loader.shelf.forced(&name) != Some(false);
            let is_barrier = is_wanted && loader.shelf.seems_mapper(&name, files.unwrap_or_default());
            if is_barrier {
                pipeline.mappers.install(&name, None, &mut pipeline.context);
            }
            let entry =
                Entry { files, has_had_file: files.is_none(), is_starting: true, is_barrier, ..Entry::default() };
            loader.entries.insert(name.clone(), entry);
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
        if choice == Choice::Directory && files.wasm.is_none() && bundled::named(name).is_none() {
            self.shelf.state_dir.iter().for_each(|state_dir| state_dir.forget(name));
            let is_orphan = files.toml.is_some() && !entry.has_had_file;
            // A mapper's settings without its code are a mapper that has not loaded.
            if !(is_orphan && entry.is_barrier) {
                if is_orphan && self.shelf.forced(name) != Some(false) {
                    tracing::warn!("{} is ignored: {}", self.shelf.path(name, "toml").display(), orphan(name));
                }
                *entry = Entry { files: entry.files, ..Entry::default() };
                self.entries.retain(|other, _| other != name || files.toml.is_some());
                return stop(name, "its file is gone", pipeline);
            }
        }
        entry.has_had_file |= files.wasm.is_some();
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
}
