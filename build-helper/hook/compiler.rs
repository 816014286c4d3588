//! The processes above the hook, as far as `/proc` shows them.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use torch_link_guard_core::files;
use torch_link_guard_core::paths;

/// The `/proc` folders of the hook's parent, its parent, and so on.
fn ancestors() -> impl Iterator<Item = PathBuf> {
    let parent = |process: &PathBuf| {
        let status = files::read_text(&process.join("status"))?;
        Some(
            PathBuf::from("/proc").join(
                status
                    .lines()
                    .find_map(|line| line.strip_prefix("PPid:"))?
                    .trim(),
            ),
        )
    };
    std::iter::successors(Some(PathBuf::from("/proc/self")), parent)
        .skip(1)
        .take(6)
}

pub fn arguments_of_parent() -> Option<Vec<OsString>> {
    let line = files::read_small(&ancestors().next()?.join("cmdline"))?;
    Some(paths::split(&paths::name_from_bytes(&line), b"\0"))
}

/// rustc hides what a successful linker prints, but Cargo shows whatever is on rustc's own
/// standard error. So the warning goes there, where that is a pipe that can be reached.
pub fn warn(text: &str) {
    let is_rustc = |process: &PathBuf| {
        files::read_text(&process.join("comm")).is_some_and(|name| name.trim() == "rustc")
    };
    let stream = ancestors()
        .find(is_rustc)
        .map(|process| process.join("fd/2"));
    let pipe = stream.filter(|stream| {
        stream
            .read_link()
            .is_ok_and(|target| target.to_string_lossy().starts_with("pipe:"))
    });
    let told = pipe.and_then(|pipe| {
        std::fs::File::options()
            .write(true)
            .open(pipe)
            .ok()?
            .write_all(format!("{text}\n").as_bytes())
            .ok()
    });
    if told.is_none() {
        eprintln!("{text}");
    }
}
