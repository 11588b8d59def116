//! Native code from earlier compilations.
//!
//! Loading it runs whatever it holds, so the folder must be one that only the agent's user or root can write to. An
//! entry is the compiler's output followed by its CRC-32, and is written once, by a rename.

#![allow(unsafe_code)]

use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result, ensure};
use wasmtime::Engine;
use wasmtime::component::Component;

use super::NativeCode;
use crate::Retry;
use crate::disk_cache::{self, DiskCache};

pub(super) const ENTRIES: DiskCache =
    DiskCache { extension: EXTENSION, most_bytes: 512 << 20, most_files: 256, mode: 0o444 };
const LARGEST_ENTRY: u64 = 1 << 30;
/// A larger entry is mapped rather than copied, so that only the pages in use take memory.
const MAPPED_FROM: u64 = 4 << 20;
pub(super) const EXTENSION: &str = "cwasm";

/// Its methods touch files, so they run off the sampling thread.
pub struct Cache {
    plugin_dir: Option<PathBuf>,
    unusable: Once,
    unwritable: Once,
}

/// The `--cache-dir` is on a read-only mount. That is usual in a container, and no loss while all is precompiled.
struct ReadOnly;

fn is_private(metadata: &Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) && metadata.mode() & 0o022 == 0
}

/// The real path of `folder`, if native code may be loaded from it. `plugin_dir` is a real path too.
pub(super) fn trusted(folder: &Path, plugin_dir: Option<&Path>) -> Result<PathBuf> {
    let folder = folder.canonicalize()?;
    ensure!(is_private(&folder.metadata()?), "can be written by other users");
    ensure!(!plugin_dir.is_some_and(|plugin_dir| folder.starts_with(plugin_dir)), "is in the plugin directory");
    Ok(folder)
}

/// Makes all threads that start later share one heap. Code is loaded on whichever thread is free, and with a heap for
/// each, as glibc has by default, every swap leaves a little more of them in use.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, and changes only where later allocations come from.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}

/// Returns the allocator's free pages to the system. Loading code takes large buffers for a moment, which glibc would
/// keep for good.
pub fn return_spare_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Gives back what only starting needed: free heap, and the mapped pages of this program's code and constants. Those
/// that are still in use are mapped again from the page cache.
pub fn return_startup_memory() {
    return_spare_memory();
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let start = &raw const __executable_start;
        let page = rustix::param::page_size();
        let length = ((&raw const etext).addr() - start.addr()) / page * page;
        // SAFETY: the linker puts only read-only segments between these symbols, so every page comes back as it was.
        unsafe { libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED) };
    }
}

impl Cache {
    pub fn new(plugin_dir: Option<PathBuf>) -> Self {
        Self { plugin_dir, unusable: Once::new(), unwritable: Once::new() }
    }

    /// The folder of the entries, if it can be used. It is checked each time, since what is wrong with it can pass.
    fn folder(&self, cache_dir: &Path) -> Result<Option<PathBuf>, ReadOnly> {
        let folder = cache_dir.join("compiled");
        let checked = match DirBuilder::new().recursive(true).mode(0o700).create(&folder) {
            Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => return Err(ReadOnly),
            made => made.context("cannot be made").and_then(|()| trusted(&folder, self.plugin_dir.as_deref())),
        };
        Ok(checked.map_err(|error| self.warn(format_args!("{} {error:#}", cache_dir.display()))).ok())
    }

    /// Says, once, why the cache is of no use.
    pub fn warn(&self, why: impl std::fmt::Display) {
        let warn = || tracing::warn!("plugins are compiled at each start: {why}; choose another `--cache-dir`");
        self.unusable.call_once(warn);
    }

    /// The entry's name for the WebAssembly whose SHA-256 is `hash`, as this build of gpulse compiles it.
    pub fn key(engine: &Engine, hash: &str) -> String {
        let mut hasher = std::hash::DefaultHasher::new();
        (engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION")).hash(&mut hasher);
        format!("{hash}-{:016x}.{EXTENSION}", hasher.finish())
    }

    pub fn load(&self, cache_dir: &Path, engine: &Engine, key: &str) -> Option<Component> {
        let path = self.folder(cache_dir).ok()??.join(key);
        let file = disk_cache::open(&path).ok()?;
        let discard = |error| {
            tracing::warn!(
                "the cache entry {} is not used, so the plugin is compiled again: {error:#}",
                path.display()
            );
            if Retry::of(&error) != Retry::Soon {
                let _ = fs::remove_file(&path);
            }
        };
        Self::read(engine, &file).map_err(discard).ok()
    }

    pub(super) fn read(engine: &Engine, mut file: &File) -> Result<Component> {
        let metadata = file.metadata()?;
        ensure!(is_private(&metadata), "it can be written by other users");
        ensure!(metadata.len() <= LARGEST_ENTRY, "it is larger than the limit of 1 GiB");
        let length = metadata.len().checked_sub(4).context("it is damaged")?;
        let mut checksum = crc32fast::Hasher::new();
        let mut chunk = Vec::new();
        let mut rest = length;
        while rest > 0 {
            chunk.resize(rest.min(if length < MAPPED_FROM { length } else { 1 << 16 }) as usize, 0);
            file.read_exact(&mut chunk)?;
            checksum.update(&chunk);
            rest -= chunk.len() as u64;
        }
        let mut expected = [0; 4];
        file.read_exact(&mut expected)?;
        ensure!(checksum.finalize().to_le_bytes() == expected, "it is damaged");

        if length < MAPPED_FROM {
            // SAFETY: only this user or root can have written the file, and its checksum shows that `chunk` is still
            // what `keep` got from the compiler.
            return Ok(unsafe { Component::deserialize(engine, &chunk) }?);
        }
        // The descriptor's path names the very file that was checked, whatever has been renamed since.
        let checked = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
        // SAFETY: as above. And the file does not change while it is mapped: entries are read-only, and are only ever
        // replaced by a rename or unlinked.
        Ok(unsafe { Component::deserialize_file(engine, checked) }?)
    }

    /// Keeps what the compiler has just made, and loads it from there.
    pub fn keep(&self, cache_dir: &Path, engine: &Engine, key: &str, native: &NativeCode) -> Option<Component> {
        let written = match self.folder(cache_dir) {
            Ok(folder) => {
                ENTRIES.insert(&folder?, key, &[&native.0, &checksum(&native.0)]).map_err(|it| it.to_string())
            }
            Err(ReadOnly) => Err("it is read-only; mount a volume there".into()),
        };
        if let Err(why) = written {
            let folder = cache_dir.display();
            let note = || tracing::info!("new plugins are compiled at each start: cannot write to {folder}: {why}");
            self.unwritable.call_once(note);
            return None;
        }
        self.load(cache_dir, engine, key)
    }
}

/// What follows the native code in an entry.
pub(super) fn checksum(native: &[u8]) -> [u8; 4] {
    crc32fast::hash(native).to_le_bytes()
}

impl NativeCode {
    pub fn load(&self, engine: &Engine) -> Result<Component> {
        // SAFETY: a `NativeCode` is the output of `Engine::precompile_component` in our own child, read from its pipe.
        Ok(unsafe { Component::deserialize(engine, &self.0) }?)
    }
}
