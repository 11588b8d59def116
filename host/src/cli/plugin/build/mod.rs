//! `gpulse plugin build`: from a plugin's source to `NAME.wasm`, and on into an agent's plugin folder.

mod language;
mod project;
mod toolchain;
mod watch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use bytesize::ByteSize;

pub(super) use self::language::Language;
pub(super) use self::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// The plugin's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Also put NAME.wasm and NAME.toml into this folder, such as the `--plugins` of a running agent
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Build again after each change, until stopped
    #[arg(long)]
    watch: bool,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (project, out) = (Project::find(&arguments.folder)?, arguments.out.as_deref());
    if let Some(out) = out {
        fs::create_dir_all(out).with_context(|| format!("`--out`: {} cannot be made", out.display()))?;
    }
    if arguments.watch {
        // Installing a tool changes nothing that is watched.
        project.toolchain().map_err(|missing| missing.explain(&project.folder))?;
        watch::forever(&project.folder, out);
    }
    build(&project)?;
    out.map(|out| deliver(&project, out)).transpose()?;
    Ok(ExitCode::SUCCESS)
}

/// Leaves a new `NAME.wasm` in the project's folder, or else the old one as it was.
fn build(project: &Project) -> Result<()> {
    let toolchain = project.toolchain().map_err(|missing| missing.explain(&project.folder))?;
    eprintln!("Building {} with {}", project.name, toolchain.name());
    let began = Instant::now();
    let wasm = toolchain.build(project)?;
    let (path, size) = (project.file("wasm"), ByteSize(wasm.len() as u64));
    place(&[(path.clone(), wasm)])?;
    eprintln!("Built {} ({}) in {:.1?}", path.display(), size.display().iec(), began.elapsed());
    Ok(())
}

/// Copies the plugin and its settings, unless they are there already.
fn deliver(project: &Project, out: &Path) -> Result<()> {
    let mut files = Vec::new();
    for source in [project.file("toml"), project.file("wasm")].iter().filter(|source| source.exists()) {
        let content = fs::read(source).with_context(|| format!("{} cannot be read", source.display()))?;
        let target = out.join(source.file_name().unwrap_or_default());
        if !fs::read(&target).is_ok_and(|there| there == content) {
            files.push((target, content));
        }
    }
    place(&files)?;
    files.iter().for_each(|(path, _)| eprintln!("Placed {}", path.display()));
    Ok(())
}

/// Writes all the files under hidden names and then renames them, so that an agent sees them whole and together.
fn place(files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    let failure = |path: &Path| format!("{} cannot be written", path.display());
    let mut drafts = Vec::new();
    for (path, content) in files {
        // The agent may run as another user, and a temporary file is private by default.
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let folder = path.parent().unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().permissions(readable).tempfile_in(folder);
        let draft = draft.and_then(|draft| fs::write(&draft, content).map(|()| draft));
        drafts.push((draft.with_context(|| failure(path))?, path));
    }
    drafts.into_iter().try_for_each(|(draft, path)| draft.persist(path).map(drop).with_context(|| failure(path)))
}

/// A path as a shell needs it, for a command that the user is to run.
pub(super) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
