//! From WebAssembly to native code. That happens in a child process, which can be timed, limited and killed, and whose
//! memory goes when it does.

mod cache;
mod child;
mod precompiled;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use wasmtime::Engine;
use wasmtime::component::Component;

use self::cache::Cache;
pub use self::cache::{return_startup_memory, share_one_heap};
pub use self::child::child_main;
use self::precompiled::Precompiled;
pub use self::precompiled::precompile;
use crate::folder::Folder;
use crate::limits::size;
use crate::sandbox::{Runtimes, Ticker, is_address_space_limited, link};
use crate::version::{Compiler, Program};
use crate::{Code, Limits, Retry};

/// With more than one, a file that takes minutes to compile does not hold up the rest.
const AT_ONCE: usize = 3;
/// The exit code with which the child says that it has explained what is wrong with the file.
const REFUSED: u8 = 3;
const PANICKED: i32 = 101;

/// What the child wrote: only this module can make one.
struct NativeCode(Vec<u8>);

pub(crate) struct WasmCompiler {
    runtimes: Runtimes,
    plugin_dir: Option<PathBuf>,
    precompiled: Arc<OnceLock<Option<Precompiled>>>,
    cache_dir: Option<Folder>,
    cache: Arc<Cache>,
    /// Small and large files wait in separate queues.
    queues: [Semaphore; 2],
}

#[async_trait(?Send)]
impl Compiler for WasmCompiler {
    async fn compile(&self, code: &Code, limits: &Limits) -> Result<Program> {
        let runtime = self.runtimes.with_stack(limits.stack)?;
        let outcome = self.find_or_compile(&runtime.engine, code, limits).await;
        spawn_blocking(cache::return_spare_memory);
        let component = outcome?;
        spawn_blocking(move || link(&runtime, &component)).await?
    }
}

impl WasmCompiler {
    /// `plugin_dir` is the real path of the plugin directory, from which no native code is ever loaded.
    pub fn new(cache_dir: Option<Folder>, plugin_dir: Option<PathBuf>, ticker: Arc<Ticker>) -> Self {
        Self {
            runtimes: Runtimes::new(ticker),
            cache: Arc::new(Cache::new(plugin_dir.clone())),
            plugin_dir,
            precompiled: Arc::default(),
            cache_dir,
            queues: [AT_ONCE, 1].map(Semaphore::new),
        }
    }

    async fn find_or_compile(&self, engine: &Engine, code: &Code, limits: &Limits) -> Result<Component> {
        if let Some(component) = self.find_precompiled(engine.clone(), code.hash.clone()).await? {
            return Ok(component);
        }
        if let Some(component) = self.in_cache(engine, code, Cache::load).await {
            return Ok(component);
        }
        let permit = self.queues[usize::from(code.bytes.len() > 4 << 20)].acquire().await?;
        let native = Arc::new(compile(&code.bytes, limits).await?);
        drop(permit);
        let to_keep = native.clone();
        match self
            .in_cache(engine, code, move |cache, folder, engine, key| cache.keep(folder, engine, key, &to_keep))
            .await
        {
            Some(component) => Ok(component),
            None => {
                let engine = engine.clone();
                spawn_blocking(move || native.load(&engine)).await?
            }
        }
    }

    async fn find_precompiled(&self, engine: Engine, hash: String) -> Result<Option<Component>> {
        let precompiled = self.precompiled.clone();
        let plugin_dir = self.plugin_dir.clone();
        let find =
            move || precompiled.get_or_init(|| Precompiled::open(plugin_dir.as_deref())).as_ref()?.load(&engine, &hash);
        Ok(spawn_blocking(find).await?)
    }

    /// Runs `work` on the cache's entry for `code`, unless there is no cache or it does not answer.
    async fn in_cache(
        &self,
        engine: &Engine,
        code: &Code,
        work: impl FnOnce(&Cache, &Path, &Engine, &str) -> Option<Component> + Send + 'static,
    ) -> Option<Component> {
        let key = Cache::key(engine, &code.hash);
        let cache = self.cache.clone();
        let engine = engine.clone();
        let outcome = self.cache_dir.as_ref()?.access(move |folder| Ok(work(&cache, folder, &engine, &key))).await;
        outcome.map_err(|error| self.cache.warn(error)).ok()?
    }
}

async fn compile(wasm: &[u8], limits: &Limits) -> Result<NativeCode> {
    let mut command = tokio::process::Command::new(gpulse_os::binary::path()?);
    command.args(["compile-plugin", &limits.compile_memory.to_string(), &limits.compile_time.as_secs().to_string()]);
    command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().context("cannot start the compiler")?;
    let mut input = child.stdin.take().context("the compiler has no input")?;
    let exchange = async {
        // If the child dies before it has read everything, its status says why.
        let _ = input.write_all(wasm).await;
        drop(input);
        child.wait_with_output().await
    };
    let output = gpulse_os::timeout(limits.compile_time, exchange).await.ok_or_else(|| too_slow(limits))??;
    if output.status.success() {
        return Ok(NativeCode(output.stdout));
    }
    Err(explain(output.status, &String::from_utf8_lossy(&output.stderr), limits))
}

fn too_slow(limits: &Limits) -> anyhow::Error {
    Retry::Later.error(format!("compiling took longer than {:?}; raise `limits.compile_time`", limits.compile_time))
}

fn explain(status: ExitStatus, said: &str, limits: &Limits) -> anyhow::Error {
    let said: String = said.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(600).collect();
    if ["memory allocation", "allocate memory", "out of memory"].iter().any(|sign| said.contains(sign)) {
        let limit = size(limits.compile_memory);
        let other = if is_address_space_limited() { ", or `ulimit -v`" } else { "" };
        return Retry::Later
            .error(format!("compiling took more than {limit} of memory; raise `limits.compile_memory`{other}"));
    }
    match (status.code(), status.signal()) {
        (Some(code), _) if code == i32::from(REFUSED) => anyhow!(said),
        (_, Some(libc::SIGXCPU)) => too_slow(limits),
        (Some(PANICKED), _) | (_, Some(libc::SIGSEGV | libc::SIGABRT | libc::SIGILL | libc::SIGBUS)) => Retry::Later
            .error(format!(
                "the compiler crashed ({status}); if it ran out of memory, see `limits.compile_memory`. {said}"
            )),
        (_, Some(_)) => Retry::Soon.error(format!("the compiler was killed ({status}), perhaps for lack of memory")),
        _ => Retry::Soon.error(format!("the compiler could not run ({status}): {said}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn how_the_compiler_ended_says_when_to_try_again() {
        for (wait_status, said, retry) in [
            (libc::SIGKILL, "", Retry::Soon),
            (libc::SIGTERM, "", Retry::Soon),
            (127 << 8, "error while loading shared libraries: Error 24", Retry::Soon),
            (libc::SIGABRT, "memory allocation of 8 bytes failed", Retry::Later),
            (libc::SIGXCPU, "", Retry::Later),
            (101 << 8, "panicked", Retry::Later),
            (3 << 8, "the file is empty", Retry::Never),
        ] {
            let error = explain(ExitStatus::from_raw(wait_status), said, &Limits::default());
            assert_eq!(Retry::of(&error.context("one.wasm")), retry, "{wait_status} {said}");
        }
    }
}
