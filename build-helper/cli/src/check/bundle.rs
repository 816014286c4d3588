//! Compares the files in a bundle's folder with its manifest.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use indicatif::HumanBytes;
use torch_link_guard_core::report::problem::{Problems, Scope};
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Settings};
use torch_link_guard_loader::binary::{Binary, Kind};
use torch_link_guard_loader::{files, paths};

use crate::bundle::digests;
use crate::bundle::manifest::{self, Manifest};
use crate::bundle::messages::{
    FilesChanged, FilesMissing, FilesUnreadable, NoDigests, UpdateUnfinished,
};
use crate::bundle::patch::{self, Patch};
use crate::{access, parallel};

pub struct Bundle<'a> {
    pub folder: &'a Path,
    pub manifest: Manifest,
}

enum FileState {
    Intact,
    Missing,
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

    /// Returns the bundle that this file belongs to, if the file is in the bundle's root folder.
    pub fn containing(file: &'a Path) -> Option<Self> {
        let bundle = Self::open(paths::folder_of(file)).ok()?;
        let is_listed = bundle
            .manifest
            .written()
            .any(|name| bundle.folder.join(name) == file);
        is_listed.then_some(bundle)
    }

    /// Returns the settings that the bundle was made with.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings::default();
        if let Some(word) = &self.manifest.backend {
            let unknown = |_| {
                anyhow!("its manifest names the backend {word:?}, which this release does not know")
            };
            settings.backend = word.parse().map_err(unknown)?;
            // The backend counts as a flag, so that a bundle made with `--backend cpu` stays valid if a variable names
            // a GPU. A real flag, unlike the manifest, requires the GPU part.
            if self.left_out().is_none() {
                settings.set_origin(&settings::BACKEND, Origin::Flag);
            }
        }
        Ok(settings)
    }

    /// Returns a problem if the manifest says that an update is unfinished.
    pub fn unfinished(&self) -> Option<Problems> {
        let mut problems = Problems::default();
        problems.add(Scope::Bundle, [UpdateUnfinished(self.folder.to_owned())]);
        self.manifest.unfinished.as_ref().map(|_| problems)
    }

    /// Returns the files that were given to `bundle`. If the manifest is too old to list them, returns all the
    /// programs.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let paths = |names| self.paths(names);
        match self.manifest.inputs.is_empty() {
            true => paths(&self.manifest.files)
                .filter(|path| is_program(path))
                .collect(),
            false => paths(&self.manifest.inputs).collect(),
        }
    }

    /// Returns the bundle's models that exist and can be opened.
    pub fn models(&self) -> impl Iterator<Item = PathBuf> {
        self.paths(&self.manifest.models)
            .filter(|path| files::open(path).is_ok())
    }

    fn paths(&self, names: &BTreeSet<String>) -> impl Iterator<Item = PathBuf> {
        names.iter().map(|name| self.folder.join(name))
    }

    /// Returns the names of all the files that the bundle needs. A GPU part counts only if any of it is here.
    pub fn names(&self) -> BTreeSet<&String> {
        let (all, left_out) = (
            self.manifest
                .files
                .iter()
                .chain(self.manifest.digests.keys()),
            self.left_out(),
        );
        all.filter(|name| !left_out.is_some_and(|folder| Path::new(name).starts_with(folder)))
            .collect()
    }

    /// Returns the folder of the GPU part, if the bundle was shipped without it.
    fn left_out(&self) -> Option<&Path> {
        let folder = Path::new(self.manifest.gpu_dir.as_ref()?);
        let mut names = self.manifest.files.iter().map(Path::new);
        let is_here = names.any(|name| name.starts_with(folder) && self.folder.join(name).exists());
        (!is_here).then_some(folder)
    }

    /// Describes the sizes of the bundle and of its GPU part, if it has such a part.
    pub fn sizes(&self) -> Option<String> {
        let gpu_dir = self.manifest.gpu_dir.as_ref()?;
        let size = |is_for_gpu: bool| {
            let names = self
                .names()
                .into_iter()
                .filter(|name| Path::new(name).starts_with(gpu_dir) == is_for_gpu);
            let files = names.filter_map(|name| self.folder.join(name).symlink_metadata().ok());
            HumanBytes(files.map(|file| file.len()).sum())
        };
        Some(match self.left_out() {
            Some(_) => format!("{}, without the GPU part in {gpu_dir}", size(false)),
            None => format!(
                "{}, and {} more for the GPU part in {gpu_dir}",
                size(false),
                size(true)
            ),
        })
    }

    /// Compares every file with its digest in the manifest. Cached digests are not used, because a failing disk
    /// corrupts a file without changing its timestamps.
    pub fn verify(&self) -> anyhow::Result<Problems> {
        if let Some(unfinished) = self.unfinished() {
            return Ok(unfinished);
        }
        let mut problems = Problems::default();
        let mut names = Vec::from_iter(self.names());
        let size = |name: &String| {
            self.folder
                .join(name)
                .metadata()
                .map_or(0, |metadata| metadata.len())
        };
        names.sort_by_cached_key(|name| Reverse(size(name)));
        let threads = std::thread::available_parallelism()
            .map_or(1, NonZero::get)
            .min(4);
        let mut all = parallel::map(&names, threads, |&name| {
            Ok((name.clone(), self.state(name)))
        })?;
        all.sort_by(|one, other| one.0.cmp(&other.0));
        let folders = self.manifest.folders.iter().flatten();
        let left_out = self.left_out();
        let is_left_out = |name: &Path| {
            left_out.is_some_and(|folder| name.starts_with(folder) || folder.starts_with(name))
        };
        let mut missing = Vec::from_iter(
            folders
                .filter(|name| !self.folder.join(name).exists() && !is_left_out(name.as_ref()))
                .cloned(),
        );
        let (mut changed, mut unreadable) = (Vec::new(), Vec::new());
        for (name, state) in all {
            match state {
                FileState::Intact => {}
                FileState::Missing => missing.push(name),
                FileState::Changed(how) => changed.push((name, how)),
                FileState::Unreadable(cause) => unreadable.push((name, cause)),
            }
        }
        problems.add(
            Scope::Process,
            (!missing.is_empty()).then_some(FilesMissing(missing)),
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

    fn state(&self, name: &str) -> FileState {
        let (path, changed) = (self.folder.join(name), |how: &str| {
            FileState::Changed(how.to_owned())
        });
        let metadata = match path.metadata() {
            Ok(metadata) => metadata,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return FileState::Missing;
            }
            Err(error) => return FileState::Unreadable(error.to_string()),
        };
        let is_input = self.manifest.inputs.contains(name);
        if is_input
            && access::lacks_execute_permission(&metadata)
            && needs_execute_permission(&path)
        {
            return changed("it is not executable; run `chmod +x` on it");
        }
        let Some(expected) = self.manifest.digests.get(name) else {
            return FileState::Intact;
        };
        if let Some(target) = manifest::link_target(expected) {
            return match path.read_link() {
                Ok(actual) if actual == target => FileState::Intact,
                _ => changed(&format!("it is no longer a link to {}", target.display())),
            };
        }
        match digests::read(&path, &Patch::default()) {
            Ok(actual) if actual == *expected => FileState::Intact,
            Ok(_) => changed("its bytes do not match the manifest's digest"),
            Err(error) => FileState::Unreadable(error.to_string()),
        }
    }
}

fn is_program(path: &Path) -> bool {
    Binary::open(path).is_ok_and(|binary| binary.kind == Kind::Executable)
}

fn needs_execute_permission(path: &Path) -> bool {
    Binary::open(path).is_ok_and(|binary| {
        binary.kind == Kind::Executable && patch::needs_execute_permission(binary.platform.os)
    })
}
