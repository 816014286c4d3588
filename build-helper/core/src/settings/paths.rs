//! Resolves and validates the settings that name files and folders.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Kind};
use torch_link_guard_loader::platform::Platform;

use super::declarations::Settings;
use super::messages::{BadPath, CannotKeep, InvalidDirectivePath, NotAFolder, NotKeepable};

impl Settings {
    /// Makes the paths absolute, and returns an error for the first invalid one.
    pub fn validated(mut self, package: &Path, target: Platform) -> Result<Self, BadPath> {
        self.resolve_paths(package);
        let first = self.remove_bad_paths(target).into_iter().next();
        first.map_or(Ok(self), Err)
    }

    /// Resolves the relative paths against `folder`.
    pub fn resolve_paths(&mut self, folder: &Path) {
        let libraries = self
            .keep
            .iter_mut()
            .filter(|entry| !is_package_name(entry, folder));
        let paths = libraries.chain(&mut self.models).chain(&mut self.search);
        for path in paths.chain(&mut self.sysroot) {
            *path = folder.join(&path).components().collect();
        }
    }

    /// Removes the invalid paths, and returns a problem for each. Call `resolve_paths` first: an entry of `keep` that
    /// is still relative is taken for the name of a Python package.
    pub fn remove_bad_paths(&mut self, target: Platform) -> Vec<BadPath> {
        let mut problems = Vec::new();
        let mut is_good =
            |result: Result<(), BadPath>| result.map_err(|problem| problems.push(problem)).is_ok();
        self.search.retain(|folder| is_good(check_folder(folder)));
        self.sysroot
            .take_if(|folder| !is_good(check_folder(folder)));
        self.keep
            .retain(|library| library.is_relative() || is_good(check_library(library, target)));
        problems
    }
}

/// Whether an entry of `keep` names a Python package: it is a single word, and `folder` has no such file.
pub fn is_package_name(entry: &Path, folder: &Path) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let is_word = entry
        .to_str()
        .is_some_and(|text| !text.is_empty() && text.chars().all(is_plain));
    is_word && !folder.join(entry).is_file()
}

/// Returns a path as text that is safe in a Cargo directive.
pub fn directive_text(path: &Path) -> Result<&str, InvalidDirectivePath> {
    let is_safe = |text: &&str| !text.contains(['\n', '\r']) && text.trim() == *text;
    path.to_str()
        .filter(is_safe)
        .ok_or_else(|| InvalidDirectivePath(path.to_owned()))
}

fn check_folder(folder: &Path) -> Result<(), BadPath> {
    directive_text(folder)?;
    if folder.is_dir() {
        Ok(())
    } else {
        Err(NotAFolder(folder.to_owned()).into())
    }
}

fn check_library(library: &Path, target: Platform) -> Result<(), BadPath> {
    directive_text(library)?;
    let reason = match Binary::open_for(library, target.cpu) {
        Ok(binary) if !binary.platform.may_be(target) => NotKeepable::Foreign(binary.platform),
        Ok(binary) if binary.kind != Kind::Library => NotKeepable::Executable,
        Ok(_) => return Ok(()),
        Err(error) => NotKeepable::Unreadable(error.to_string()),
    };
    let library = PathBuf::from(library);
    Err(CannotKeep { library, reason }.into())
}
