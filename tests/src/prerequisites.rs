//! Things that `tests/setup` installs. Each function panics if its thing is missing, so a test that
//! calls one is marked `#[ignore = "tier NAME"]`: `cargo test` leaves it out, and `tests/run NAME` runs it.
//! Outside `main`, its name also starts with `tier_NAME_`, which is how `tests/run` selects it.

use std::path::{Path, PathBuf};

use crate::current_wheel;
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
    variable("TORCH_LINK_GUARD_TEST_CACHE").unwrap_or_else(|| base().join("torch-link-guard-tests"))
}

#[track_caller]
pub fn require(is_present: bool, what: &str) {
    assert!(
        is_present,
        "this needs {what}: run the test's tier with tests/run"
    );
}

/// A program on `PATH`.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file());
    require(found.is_some(), &format!("{name} on PATH"));
    found.unwrap()
}

/// A folder of the cache, such as `wheel-2.5.1` or `rust-cross`.
#[track_caller]
pub fn installed(name: &str) -> PathBuf {
    if let Ok(names) = std::env::var("TORCH_LINK_GUARD_TEST_INSTALLS") {
        let is_in_tier = names.lines().any(|line| line == name);
        assert!(is_in_tier, "this test's tier does not install {name}");
    }
    let cache = cache();
    require(
        cache.join(format!("{name}.done")).exists(),
        &format!("{name} in {}", cache.display()),
    );
    cache.join(name)
}

/// The `torch` folder of the real CUDA wheel.
#[track_caller]
pub fn cuda_wheel() -> PathBuf {
    installed(&current_wheel()).join("torch")
}

/// A hard-linked twin of the CUDA wheel below `folder`. Delete or replace its files, never edit them.
#[track_caller]
pub fn cuda_wheel_twin(folder: &Path) -> PathBuf {
    let (site, twin) = (installed(&current_wheel()), folder.join("site-packages"));
    std::fs::create_dir_all(&twin).unwrap();
    let parts = ["torch", "nvidia", "*.dist-info"]
        .map(|pattern| torch_link_guard_loader::files::expand(&site, pattern));
    crate::succeed(
        crate::command("cp")
            .arg("-al")
            .args(parts.concat())
            .arg(&twin),
    );
    twin.join("torch")
}

/// A temporary folder on the cache's file system, so that hard links to the installs work.
pub fn scratch() -> tempfile::TempDir {
    let base = cache().join("scratch");
    std::fs::create_dir_all(&base).unwrap();
    tempfile::tempdir_in(base.canonicalize().unwrap()).unwrap()
}
