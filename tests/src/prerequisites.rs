//! Things that `tests/setup` installs. Without one, a test skips aloud, or fails under `tests/run`.

use std::io::Write;
use std::path::{Path, PathBuf};

use torch_link_guard_core::environment::Environment;

/// Returns from the test if a prerequisite is missing.
#[macro_export]
macro_rules! need {
    ($prerequisite:expr) => {
        match $prerequisite {
            Some(found) => found,
            None => return,
        }
    };
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn cache() -> PathBuf {
    let variable = |name: &str| {
        std::env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let base = || {
        variable("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache"))
    };
    variable("TORCH_LINK_GUARD_CACHE").unwrap_or_else(|| base().join("torch-link-guard"))
}

pub fn or_skip<T>(found: Option<T>, what: &str) -> Option<T> {
    if found.is_none() {
        assert!(
            std::env::var_os("TORCH_LINK_GUARD_NO_SKIP").is_none(),
            "{what} is missing, and skipping is forbidden"
        );
        // Unlike `eprintln!`, this gets past the harness's capture.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED {test}: needs {what} (run tests/setup)"
        );
    }
    found
}

pub fn tool(name: &str) -> Option<PathBuf> {
    or_skip(Environment::of_process().program(name), name)
}

/// A folder of the cache, such as `wheel-2.5.1` or `rust-cross`.
pub fn installed(name: &str) -> Option<PathBuf> {
    or_skip(
        cache()
            .join(format!("{name}.done"))
            .exists()
            .then(|| cache().join(name)),
        name,
    )
}

/// The `torch` folder of the real CUDA wheel.
pub fn cuda_wheel() -> Option<PathBuf> {
    Some(installed("wheel-2.15.0")?.join("torch"))
}

/// A hard-linked twin of the CUDA wheel below `folder`. Delete or replace its files, never edit them.
pub fn cuda_wheel_twin(folder: &Path) -> Option<PathBuf> {
    let (site, twin) = (installed("wheel-2.15.0")?, folder.join("site-packages"));
    std::fs::create_dir_all(&twin).unwrap();
    let parts = ["torch", "nvidia", "*.dist-info"]
        .map(|pattern| torch_link_guard_core::files::expand(&site, pattern));
    crate::succeed(
        crate::command("cp")
            .arg("-al")
            .args(parts.concat())
            .arg(&twin),
    );
    Some(twin.join("torch"))
}

/// A temporary folder on the cache's file system, so that hard links to the installs work.
pub fn scratch() -> tempfile::TempDir {
    let base = cache().join("scratch");
    std::fs::create_dir_all(&base).unwrap();
    tempfile::tempdir_in(base.canonicalize().unwrap()).unwrap()
}
