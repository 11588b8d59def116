//! Where the tests find the checkout, their real partners and the captures of real cards.

use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file that `scripts/install-test-tools` installs. A test whose tool is missing fails.
pub fn tool(path: &str) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(|| dirs::home_dir().unwrap().join(".cache"), Into::into);
    let path = std::env::var_os("GPULSE_TOOLS").map_or_else(|| cache.join("gpulse-dev"), PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing: `make test` installs it", path.display());
    path
}

/// The folder with the captures of real cards. Without it a test says that it skipped, and in CI it fails.
pub fn shared() -> Option<PathBuf> {
    let folder = std::env::var_os("GPULSE_SHARED").map(PathBuf::from);
    if folder.is_none() {
        assert!(std::env::var_os("CI").is_none(), "CI must set GPULSE_SHARED to the folder with the captures");
        let notice =
            format!("SKIPPED {}: GPULSE_SHARED is not set\n", std::thread::current().name().unwrap_or("a test"));
        // The harness captures `eprintln!`, but not this.
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    folder
}
