//! How an attempt at a version ends: it runs, it is switched off, or it is refused and something else may be tried.

use std::sync::Arc;

use futures_util::FutureExt;

use super::resolver::{Choice, orphan};
use super::retry::SHORT_BACKOFF;
use super::{Attempt, Entry, Loader, Step, Task, origin};
use crate::directory::Files;
use crate::scheduler::{Scheduler, SourceOffer, Verdict};
use crate::status::public;
use crate::{Failure, Location, Origin, World, bundled};
use crate::{PluginStatus, RunMode, State};
use gpulse_model::TableKind;
use gpulse_series::Severity;

/// A failure in words for the log, and in words that may be exported.
pub struct Refusal {
    logged: String,
    public: String,
}

impl Refusal {
    pub fn plain(words: String) -> Self {
        Self { logged: words.clone(), public: words }
    }
}

impl Loader {
    /// Acts on what became of the versions that were given their first tick.
    pub fn apply_verdicts(&mut self, scheduler: &mut Scheduler) {
        let mut started = Vec::new();
        for verdict in std::mem::take(&mut scheduler.context.verdicts) {
            let (Verdict::Switched(version, _) | Verdict::Refused(version, _)) = &verdict;
            let Some(entry) = self.entries.get(&version.name) else { continue };
            // The files can have changed again while it took its first tick.
            let attempted = entry.attempt.as_ref().and_then(|attempt| attempt.version.as_ref());
            let is_latest = attempted.is_some_and(|attempted| Arc::ptr_eq(attempted, version));
            let is_quiet = entry.is_starting && entry.refusal.is_none() && version.origin == Origin::Bundled;
            match verdict {
                Verdict::Refused(version, failure) if is_latest => self.refuse(&version.name, &failure, scheduler),
                Verdict::Refused(..) => {}
                Verdict::Switched(version, before) => {
                    let name = &version.name;
                    let context = &mut scheduler.context;
                    scheduler.is_changed |= version.world() != World::Map && scheduler.mappers.remove(name, context);
                    scheduler.is_changed |= version.world() != World::Source && scheduler.sources.remove(name);
                    let now = context.statuses.update(name, |status| status.running()).unwrap_or_default();
                    if is_quiet {
                        started.extend((version.world() != World::Source).then(|| name.clone()));
                    } else if entry.refusal.is_none() {
                        let message = match before {
                            None => format!("loaded {now}"),
                            Some(before) if before == now => {
                                format!("swapped to its present settings; the code is still {now}")
                            }
                            Some(before) => format!("swapped to {now}; was {before}"),
                        };
                        tracing::info!("plugin {name}: {message}");
                        context.announce("swap", name, Severity::Info, message);
                    }
                    if is_latest {
                        self.settle(name, scheduler);
                    }
                }
            }
        }
        if !started.is_empty() {
            tracing::info!("bundled plugins running: {}", started.join(", "));
        }
    }

    pub(super) fn install_source(&mut self, name: &Arc<str>, offer: SourceOffer, scheduler: &mut Scheduler) {
        let has_new_table = offer.declared.tables.iter().any(|table| TableKind::named(table.name()) != Some(*table));
        if let Err(failure) = scheduler.sources.install(offer, &mut scheduler.context) {
            return self.refuse(name, &failure, scheduler);
        }
        scheduler.derivers.remove(name, &mut scheduler.context);
        scheduler.is_changed = true;
        self.apply_verdicts(scheduler);
        // A plugin may have been refused for want of that table.
        let refused = self.entries.iter().filter(|(_, entry)| has_new_table && entry.retry_timer.is_some());
        for name in refused.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.retry(&name, scheduler);
        }
    }

    /// Ends an attempt that has worked.
    fn settle(&mut self, name: &Arc<str>, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.is_starting = false;
        entry.is_barrier = false;
        if let Some(version) = entry.attempt.as_ref().and_then(|attempt| attempt.version.as_ref()) {
            entry.is_remote = version.config.url.is_some() || entry.download.is_some();
            let is_unannounced = version.world() == World::Map && version.config.world.is_none();
            if is_unannounced && matches!(version.origin, Origin::File(Location::Url(_))) {
                tracing::warn!(
                    "plugin {name}: add `world = \"map\"` to {}, or an agent that starts without this mapper's code \
                     exports series unmapped until it is downloaded",
                    self.resolver.path(name, "toml").display()
                );
            }
        }
        if !entry.is_remote {
            self.resolver.downloads.release(name);
        }
        if let Some(Attempt { choice: Choice::Directory, to_save, .. }) = entry.attempt.take()
            && self.has_listing
        {
            entry.runs_saved = false;
            if let Some(state_dir) = &self.resolver.state_dir {
                state_dir.save_version(name, to_save);
            }
        }
        if std::mem::take(&mut entry.is_state_unread) {
            self.keep_reading_state(name);
        }
        self.conclude(name, scheduler);
    }

    /// Ends an attempt and its fallbacks: reports what was refused, and plans another try if that could help.
    fn conclude(&mut self, name: &Arc<str>, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let pause = entry.retries.take_pause().filter(|_| self.mode == RunMode::Continuous);
        entry.report(name, pause.is_some(), scheduler);
        scheduler.context.statuses.update(name, |status| status.files_done = entry.files.map(|files| files.stamp()));
        entry.retry_timer = pause.map(|pause| {
            let timer = tokio::time::sleep(pause).map(|()| Step::RetryIsDue);
            Task(self.steps.spawn_local(timer))
        });
    }

    /// Tries the operator's files again; and the fallbacks too, if no version runs.
    pub(super) fn retry(&mut self, name: &Arc<str>, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        entry.is_starting = scheduler.context.statuses.update(name, |status| status.hash.is_none());
        let choice = if entry.runs_saved && !self.has_listing { Choice::Saved } else { entry.first_choice() };
        self.begin(name, choice, scheduler);
    }

    fn keep_reading_state(&mut self, name: &Arc<str>) {
        let Some(state_dir) = self.resolver.state_dir.clone() else { return };
        let plugin = name.clone();
        let reader = self.spawn(async move {
            let mut backoff = SHORT_BACKOFF;
            loop {
                tokio::time::sleep(backoff.fail()).await;
                if let Ok(state) = state_dir.state(&plugin).await {
                    return Step::StateRead(state);
                }
            }
        });
        if let Some(entry) = self.entries.get_mut(name) {
            entry.state_reader = Some(reader);
        }
    }

    pub(super) fn restore_state(&mut self, name: &Arc<str>, state: Option<Vec<u8>>, scheduler: &mut Scheduler) {
        if let Some(state) = state {
            tracing::info!("plugin {name}: its saved state can now be read, and it starts again from that");
            match scheduler.sources.slots.get_mut(name) {
                Some(slot) => slot.restore(state.into()),
                None => scheduler.derivers.restore(name, state.into()),
            }
        }
    }

    /// Stops a plugin that has no code any more, or never had any.
    pub(super) fn abandon(&mut self, name: &Arc<str>, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        if let Some(state_dir) = &self.resolver.state_dir {
            state_dir.forget(name);
        }
        self.resolver.downloads.release(name);
        let has_settings = entry.files.is_some_and(|files| files.toml.is_some());
        let is_orphan = has_settings && !entry.has_had_file;
        // A mapper's settings without its code are a mapper that has not loaded.
        if is_orphan && entry.is_barrier {
            return self.attempt(name, Choice::Directory, scheduler);
        }
        let is_orphan = is_orphan && self.resolver.forced(name) != Some(false);
        if is_orphan {
            tracing::warn!("{} is ignored: {}", self.resolver.path(name, "toml").display(), orphan(name));
        }
        *entry = Entry { files: entry.files, is_orphan, ..Entry::default() };
        self.entries.retain(|other, _| other != name || has_settings);
        stop(name, "its file is gone", scheduler);
    }

    pub(super) fn switch_off(&mut self, name: &Arc<str>, scheduler: &mut Scheduler) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.is_state_unread = false;
            entry.state_reader = None;
        }
        stop(name, "it is disabled", scheduler);
        scheduler.context.statuses.update(name, |status| status.state = State::Disabled);
        self.settle(name, scheduler);
    }

    pub(super) fn refuse(&mut self, name: &Arc<str>, failure: &Failure, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let refusal = match entry.attempt.as_ref().and_then(|attempt| attempt.version.as_ref()) {
            Some(version) => {
                let mut files = origin(name, &version.origin);
                let settings = self.resolver.path(name, "toml").display().to_string();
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
            None => Refusal::plain(failure.to_string()),
        };
        entry.retries.want(failure.retry);
        match &entry.refusal {
            Some(_) => tracing::debug!("plugin {name}: no fallback: {}", refusal.logged),
            None => entry.refusal = Some(refusal),
        }
        self.fall_back(name, scheduler);
    }

    /// Tries the next choice if the agent is starting, and otherwise leaves things as they are.
    pub(super) fn fall_back(&mut self, name: &Arc<str>, scheduler: &mut Scheduler) {
        if let Some(attempt) = self.entries.get_mut(name).and_then(|entry| entry.attempt.take()) {
            self.fall_back_from(name, attempt.choice, scheduler);
        }
    }

    pub(super) fn fall_back_from(&mut self, name: &Arc<str>, failed: Choice, scheduler: &mut Scheduler) {
        let Some(entry) = self.entries.get_mut(name) else { return };
        let next = match Some(failed).filter(|_| entry.is_starting) {
            Some(Choice::Directory) if !entry.lacks_code(name) => Choice::Saved,
            Some(Choice::Saved) if entry.is_downloading() => return,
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
                scheduler.context.statuses.update(name, stuck);
                return self.conclude(name, scheduler);
            }
        };
        self.begin(name, next, scheduler);
    }
}

impl Entry {
    /// If the operator's files were refused, says so in one line: the file, the cause, and what runs now.
    fn report(&mut self, name: &Arc<str>, is_retried: bool, scheduler: &mut Scheduler) {
        let Some(Refusal { logged, public }) = self.refusal.take() else { return };
        let now = scheduler.context.statuses.update(name, |status| {
            status.last_error = Some(public.clone());
            status.rejection = Some(public.clone());
            match (status.state, status.running()) {
                _ if self.is_barrier => {
                    "it is a mapper, so all series and events are withheld until it loads or is removed".into()
                }
                (State::Quarantined, Some(running)) => format!("still quarantined: {running}"),
                (_, Some(running)) => format!("running now: {running}"),
                (_, None) => "no version of it is running".to_owned(),
            }
        });
        let now = if is_retried { format!("it is tried again; {now}") } else { now };
        if !self.retries.is_new(&format!("{logged}; {now}")) {
            return tracing::debug!("plugin {name}: the same failure again: {logged}");
        }
        scheduler.context.statuses.update(name, |status| status.rejections += 1);
        tracing::error!("plugin {name}: rejected {logged}; {now}");
        scheduler.context.announce("reject", name, Severity::Error, format!("rejected {public}; {now}"));
    }
}

pub fn stop(name: &Arc<str>, reason: &str, scheduler: &mut Scheduler) {
    scheduler.remove(name);
    if scheduler.context.statuses.remove(name).is_some_and(|status| status.hash.is_some()) {
        tracing::info!("plugin {name}: stopped, because {reason}");
        scheduler.context.announce("stop", name, Severity::Info, format!("stopped, because {reason}"));
    }
}
