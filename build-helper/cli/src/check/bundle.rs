//! Holds a bundle's folder against its manifest.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use torch_link_guard_core::report::problem::{Problems, Scope};
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Settings};
use torch_link_guard_loader::binary::{Binary, Kind};
use torch_link_guard_loader::{files, paths};

use crate::bundle::digests;
use crate::bundle::manifest::{self, Manifest};
use crate::bundle::messages::{
    FilesChanged, FilesLost, FilesUnreadable, NoDigests, UpdateUnfinished,
};
use crate::bundle::patch::{self, Patch};
use crate::{access, parallel};

pub struct Bundle<'a> {
    pub folder: &'a Path,
    pub manifest: Manifest,
}

enum Condition {
    Intact,
    Lost,
    /// The text says how the file differs.
    Changed(String),
    Unreadable(String),
}

impl<'a> Bundle<'a> {
    pub fn open(folder: &'a Path) -> anyhow::Result<Self> {
        ensure!(
            folder.join(manifest::NAME).try_exists()?,
            "it is a folder, and has no {}: name the files in it, or restore that file if it is a bundle",
            manifest::NAME
        );
        let manifest = Manifest::read(folder)?;
        Ok(Self { folder, manifest })
    }

    /// The bundle that wrote this file, if the file lies in its top.
    pub fn around(file: &'a Path) -> Option<Self> {
        let bundle = Self::open(paths::folder_of(file)).ok()?;
        let is_listed = bundle
            .manifest
            .written()
            .any(|name| bundle.folder.join(name) == file);
        is_listed.then_some(bundle)
    }

    /// The settings that the bundle was made with.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings::default();
        if let Some(word) = &self.manifest.backend {
            let unknown = |_| {
                anyhow!("its manifest names the backend {word:?}, which this release does not know")
            };
            settings.backend = word.parse().map_err(unknown)?;
            // `--backend cpu` was given once, and holds against a GPU that a variable names.
            settings.set_origin(&settings::BACKEND, Origin::Flag);
        }
        Ok(settings)
    }

    pub fn unfinished(&self) -> Option<Problems> {
        let mut problems = Problems::default();
        problems.add(Scope::Bundle, [UpdateUnfinished(self.folder.to_owned())]);
        self.manifest.unfinished.as_ref().map(|_| problems)
    }

    /// The files that the bundle was made of. Where the manifest does not say, they are its programs.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let paths = |names| self.paths(names);
        match self.manifest.inputs.is_empty() {
            true => paths(&self.manifest.files)
                .filter(|path| is_program(path))
                .collect(),
            false => paths(&self.manifest.inputs).collect(),
        }
    }

    /// The models that are still there to be read.
    pub fn models(&self) -> impl Iterator<Item = PathBuf> {
        self.paths(&self.manifest.models)
            .filter(|path| files::open(path).is_ok())
    }

    fn paths(&self, names: &BTreeSet<String>) -> impl Iterator<Item = PathBuf> {
        names.iter().map(|name| self.folder.join(name))
    }

    /// The names of all the files that the bundle needs.
    pub fn names(&self) -> BTreeSet<&String> {
        self.manifest
            .files
            .iter()
            .chain(self.manifest.digests.keys())
            .collect()
    }

    /// Reads every file. No remembered digest is used, since a failing disk changes no date.
    pub fn verify(&self) -> anyhow::Result<Problems> {
        if let Some(unfinished) = self.unfinished() {
            return Ok(unfinished);
        }
        let mut problems = Problems::default();
        let mut names = Vec::from_iter(self.names());
        let size = |name: &String| self.folder.join(name).metadata().map_or(0, |own| own.len());
        names.sort_by_cached_key(|name| Reverse(size(name)));
        let threads = std::thread::available_parallelism()
            .map_or(1, NonZero::get)
            .min(4);
        let mut all = parallel::map(&names, threads, |&name| {
            Ok((name.clone(), self.condition(name)))
        })?;
        all.sort_by(|one, other| one.0.cmp(&other.0));
        let folders = self.manifest.folders.iter().flatten();
        let mut lost = Vec::from_iter(
            folders
                .filter(|name| !self.folder.join(name).exists())
                .cloned(),
        );
        let (mut changed, mut unreadable) = (Vec::new(), Vec::new());
        for (name, condition) in all {
            match condition {
                Condition::Intact => {}
                Condition::Lost => lost.push(name),
                Condition::Changed(how) => changed.push((name, how)),
                Condition::Unreadable(cause) => unreadable.push((name, cause)),
            }
        }
        problems.add(
            Scope::Process,
            (!lost.is_empty()).then_some(FilesLost(lost)),
        );
        problems.add(
            Scope::Process,
            (!changed.is_empty()).then_some(FilesChanged(changed)),
        );
        problems.add(
            Scope::Process,
            self.manifest.digests.is_empty().then_some(NoDigests),
        );
        problems.add(
            Scope::Process,
            (!unreadable.is_empty()).then_some(FilesUnreadable(unreadable)),
        );
        Ok(problems)
    }

    fn condition(&self, name: &str) -> Condition {
        let (path, changed) = (self.folder.join(name), |how: &str| {
            Condition::Changed(how.to_owned())
        });
        let metadata = match path.metadata() {
            Ok(metadata) => metadata,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Condition::Lost;
            }
            Err(error) => return Condition::Unreadable(error.to_string()),
        };
        let is_input = self.manifest.inputs.contains(name);
        if is_input && access::lacks_right_to_execute(&metadata) && needs_right_to_execute(&path) {
            return changed("it is not executable, which `chmod +x` cures");
        }
        let Some(expected) = self.manifest.digests.get(name) else {
            return Condition::Intact;
        };
        if let Some(target) = manifest::link_target(expected) {
            return match path.read_link() {
                Ok(actual) if actual == target => Condition::Intact,
                _ => changed(&format!("it is no longer a link to {}", target.display())),
            };
        }
        match digests::read(&path, &Patch::default()) {
            Ok(actual) if actual == *expected => Condition::Intact,
            Ok(_) => changed("its bytes do not match the manifest's digest"),
            Err(error) => Condition::Unreadable(error.to_string()),
        }
    }
}

fn is_program(path: &Path) -> bool {
    Binary::open(path).is_ok_and(|binary| binary.kind == Kind::Executable)
}

fn needs_right_to_execute(path: &Path) -> bool {
    Binary::open(path).is_ok_and(|binary| {
        binary.kind == Kind::Executable && patch::needs_right_to_execute(binary.platform.os)
    })
}
