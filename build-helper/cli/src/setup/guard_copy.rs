//! A copy of the guard's source in the folder that Git ignores. It keeps the path of a clone or an
//! unpacked package out of the project's manifest.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use cargo_metadata::Metadata;
use cargo_metadata::camino::Utf8PathBuf;
use toml_edit::{DocumentMut, value};
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::{files, paths, setup_folder};

use crate::cargo::GUARD;

const CORE: &str = "torch-link-guard-core";
const PACKAGE: &str = "build-helper";

pub struct GuardCopy {
    pub source: PathBuf,
    pub folder: PathBuf,
    /// By their paths in the folder.
    files: BTreeMap<PathBuf, Vec<u8>>,
}

fn folder(workspace: &Metadata) -> Utf8PathBuf {
    workspace
        .workspace_root
        .join(setup_folder::NAME)
        .join("guard")
}

pub fn package_folder(workspace: &Metadata) -> Utf8PathBuf {
    folder(workspace).join(PACKAGE)
}

impl GuardCopy {
    /// None where the copy is up to date, or exists and has no source.
    pub fn plan(workspace: &Metadata, sources: &[PathBuf]) -> anyhow::Result<Option<Self>> {
        let is_guard = |folder: &&PathBuf| {
            Manifest::read(folder)
                .is_some_and(|own| own.describes(GUARD, env!("CARGO_PKG_VERSION")))
        };
        let source = sources.iter().find(is_guard);
        if source.is_none() && package_folder(workspace).exists() {
            return Ok(None);
        }
        let source = files::real(source.with_context(|| {
            format!(
                "the guard's source is not in {}: name a clone of it, or its Git URL, with --guard",
                sources.first().map_or(Path::new(""), |own| own).display()
            )
        })?);
        let mut copy = Self {
            folder: folder(workspace).into(),
            files: BTreeMap::new(),
            source,
        };
        copy.read().with_context(|| {
            format!(
                "cannot read the guard's source in {}",
                copy.source.display()
            )
        })?;
        let is_there = |(path, bytes): (&PathBuf, &Vec<u8>)| {
            fs::read(copy.folder.join(path)).is_ok_and(|own| own == *bytes)
        };
        Ok((!copy.files.iter().all(is_there)).then_some(copy))
    }

    fn read(&mut self) -> anyhow::Result<()> {
        let (source, package) = (self.source.clone(), Path::new(PACKAGE));
        self.add_package(&source, package)?;
        let beside = source.with_file_name(format!("{CORE}-{}", env!("CARGO_PKG_VERSION")));
        if source.join("core").is_dir() {
            // A clone's packages inherit from its workspace.
            self.add(
                &source.with_file_name("Cargo.toml"),
                Path::new("Cargo.toml"),
            )?;
            self.add_package(&source.join("core"), &package.join("core"))?;
        } else if beside.is_dir() {
            self.add_package(&beside, &package.join("core"))?;
            let mut manifest: DocumentMut =
                fs::read_to_string(source.join("Cargo.toml"))?.parse()?;
            for table in ["dependencies", "build-dependencies"] {
                manifest[table][CORE]["path"] = value("core");
            }
            let text = manifest.to_string();
            self.files.insert(package.join("Cargo.toml"), text.into());
        }
        Ok(())
    }

    fn add_package(&mut self, from: &Path, to: &Path) -> std::io::Result<()> {
        let parts = ["Cargo.toml", "LICENSE", "src", "hook"].into_iter();
        parts
            .filter(|part| from.join(part).exists())
            .try_for_each(|part| self.add(&from.join(part), &to.join(part)))
    }

    fn add(&mut self, from: &Path, to: &Path) -> std::io::Result<()> {
        if from.is_dir() {
            let mut names = files::names_in(from).into_iter();
            return names.try_for_each(|name| self.add(&from.join(&name), &to.join(&name)));
        }
        self.files.insert(to.to_owned(), fs::read(from)?);
        Ok(())
    }

    pub fn write(&self) -> anyhow::Result<()> {
        let write = || {
            let parent = paths::folder_of(&self.folder);
            fs::create_dir_all(parent)?;
            let staging = tempfile::tempdir_in(parent)?;
            let new = staging.path().join("new");
            for (path, bytes) in &self.files {
                fs::create_dir_all(paths::folder_of(&new.join(path)))?;
                fs::write(new.join(path), bytes)?;
            }
            if self.folder.exists() {
                fs::rename(&self.folder, staging.path().join("old"))?;
            }
            fs::rename(new, &self.folder)
        };
        write().with_context(|| format!("cannot write {}", self.folder.display()))
    }
}
