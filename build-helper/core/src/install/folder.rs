//! The libtorch libraries in one folder.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::{files, libraries, paths};

use super::recognition::is_libtorch;
use crate::catalog::{self, Backend};

/// Whether a file that is named like libtorch is some other library. A damaged shared library is assumed to be
/// libtorch.
pub(crate) fn is_other_torch(path: &Path) -> bool {
    match Binary::open(path) {
        Ok(binary) => !is_libtorch(&binary),
        // A static libtorch always has libc10 beside it.
        Err(_) => Os::ALL.iter().any(|os| {
            let name = paths::name_of(path).as_encoded_bytes();
            name.ends_with(os.conventions().archive_suffix.as_bytes())
        }),
    }
}

#[derive(Clone, Debug, Default)]
pub struct LibraryFolder {
    pub path: PathBuf,
    /// The stem and path of each library. An unversioned name comes before the versioned ones.
    pub libraries: Vec<(String, PathBuf)>,
    /// Whether the folder holds only libtorch, unlike `/usr/lib` or a conda prefix.
    pub is_dedicated: bool,
}

impl LibraryFolder {
    pub fn shared(path: &Path, os: Os) -> Self {
        Self::read(path, |name| os.system().is_library_name(name))
    }

    pub fn archives(path: &Path, os: Os) -> Self {
        Self::read(path, |name| name.ends_with(os.conventions().archive_suffix))
    }

    fn read(path: &Path, is_library: impl Fn(&str) -> bool) -> Self {
        let names = files::names_in(path);
        let is_dedicated = files::is_dedicated(path, &names);
        let mut libraries: Vec<(String, PathBuf)> = names
            .iter()
            .filter(|name| is_library(&name.to_string_lossy().to_ascii_lowercase()))
            .map(|name| (libraries::stem(name), path.join(name)))
            .filter(|(stem, _)| catalog::is_torch(stem))
            .collect();
        if libraries.iter().all(|(stem, _)| stem == "torch") {
            libraries.retain(|(_, path)| !is_other_torch(path));
        }
        Self {
            path: path.to_owned(),
            libraries,
            is_dedicated,
        }
    }

    pub fn library(&self, stem: &str) -> Option<&Path> {
        self.libraries
            .iter()
            .find(|(known, _)| known == stem)
            .map(|(_, path)| path.as_path())
    }

    pub fn all(&self) -> impl Iterator<Item = &Path> {
        self.libraries.iter().map(|(_, path)| path.as_path())
    }

    pub fn core_libraries(&self) -> impl Iterator<Item = &Path> {
        catalog::CORE_LIBRARIES
            .iter()
            .filter_map(|stem| self.library(stem))
    }

    pub(crate) fn has_libtorch(&self) -> bool {
        self.core_libraries().next().is_some()
    }

    pub fn backend(&self) -> Option<Backend> {
        Backend::ALL
            .into_iter()
            .find(|&backend| !self.backend_libraries(backend).is_empty())
    }

    /// Returns the libraries whose constructors must run to register the backend.
    pub fn backend_libraries(&self, backend: Backend) -> Vec<&Path> {
        let names = backend.names();
        let parts: Vec<&Path> = names
            .split_into
            .iter()
            .filter_map(|stem| self.library(stem))
            .collect();
        if parts.is_empty() {
            self.library(names.library).into_iter().collect()
        } else {
            parts
        }
    }
}
