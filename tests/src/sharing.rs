//! What tests share. nextest runs each test in its own process, so a `static` shares nothing between them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::target_folder;

/// A folder that outlives the test, for what is slow to make.
pub fn lasting(name: &str) -> PathBuf {
    target_folder().join("tmp").join(name)
}

/// Takes a lock that excludes other threads and other processes until it is dropped.
pub fn lock(name: &str) -> File {
    fs::create_dir_all(lasting("")).unwrap();
    let file = File::create(lasting(&format!("{name}.lock"))).unwrap();
    file.lock().unwrap();
    file
}

/// Calls `make` unless a test of this run has already done so under this name. Other tests wait until it returns.
/// If it panics, the next test tries again.
pub fn once_per_run(name: &str, make: impl FnOnce()) {
    // Under `cargo test`, a run is one process.
    static RUN: LazyLock<String> = LazyLock::new(|| {
        std::env::var("NEXTEST_RUN_ID")
            .unwrap_or_else(|_| format!("{} {:?}", std::process::id(), SystemTime::now()))
    });
    let _lock = lock(name);
    // Every run stays listed, so that two runs at the same time do not keep undoing each other's work.
    let list = lasting(&format!("{name}.runs"));
    let runs = fs::read_to_string(&list).unwrap_or_default();
    if !runs.lines().any(|run| run == *RUN) {
        make();
        fs::write(list, format!("{runs}{}\n", *RUN)).unwrap();
    }
}

/// Returns a folder that the tests of one run share. The first of them empties it and calls `fill`.
pub fn shared_folder(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let folder = lasting(name);
    once_per_run(name, || {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        fill(&folder);
    });
    folder
}
