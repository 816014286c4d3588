//! The processes above this one, as far as `/proc` shows them.

use std::ffi::OsString;
use std::path::PathBuf;

use torch_link_guard_loader::{files, paths};

pub struct Ancestor(PathBuf);

/// Returns this process's parent, then the parent's parent, and so on.
pub fn ancestors() -> impl Iterator<Item = Ancestor> {
    let parent = |process: &Ancestor| {
        let status = files::read_text(&process.0.join("status"))?;
        let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some(Ancestor(PathBuf::from("/proc").join(id.trim())))
    };
    std::iter::successors(Some(Ancestor("/proc/self".into())), parent)
        .skip(1)
        .take(6)
}

impl Ancestor {
    pub fn name(&self) -> Option<String> {
        Some(files::read_text(&self.0.join("comm"))?.trim().to_owned())
    }

    pub fn arguments(&self) -> Option<Vec<OsString>> {
        let line = files::read_small(&self.0.join("cmdline"))?;
        Some(paths::split(&paths::name_from_bytes(&line), b"\0"))
    }

    pub fn program(&self) -> Option<PathBuf> {
        self.0.join("exe").read_link().ok()
    }

    pub fn working_folder(&self) -> Option<PathBuf> {
        self.0.join("cwd").read_link().ok()
    }

    /// Returns the path of the process's standard error, if that is a pipe.
    pub fn error_pipe(&self) -> Option<PathBuf> {
        let stream = self.0.join("fd/2");
        stream
            .read_link()
            .ok()?
            .to_string_lossy()
            .starts_with("pipe:")
            .then_some(stream)
    }
}
