//! One file of a plan.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Context;
use torch_link_guard_loader::files;
use torch_link_guard_loader::process::Timing;

use crate::access::{self, Mode};
use crate::bundle::digests::Digests;
use crate::bundle::manifest;
use crate::bundle::patch::{Patch, Role};

/// One real file of the bundle.
pub struct Member {
    /// The file's path, relative to the bundle's root folder.
    pub path: PathBuf,
    /// The other names under which the file is loaded. Each becomes a symbolic link in the same folder.
    pub aliases: Vec<OsString>,
    pub source: PathBuf,
    /// The source's stamp at the time of planning. If it changes, `patch` may no longer fit the file.
    pub stamp: Option<String>,
    pub size: u64,
    pub mode: Option<Mode>,
    pub is_program: bool,
    pub timing: Timing,
    pub role: Role,
    /// Whether the file is needed only for the GPU backend.
    pub is_for_gpu: bool,
    /// The folder of data that the file belongs to, if any.
    pub group: Option<PathBuf>,
    pub patch: Patch,
}

/// A file to add to the plan, with when and why it is needed.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub file: &'a Path,
    pub timing: Timing,
    pub role: Role,
    pub is_for_gpu: bool,
}

/// What is at a path in the bundle: a real file, or a symbolic link with its target.
pub enum Entry<'a> {
    File(&'a Member),
    Link(&'a Path),
}

impl Member {
    pub(super) fn new(path: PathBuf, source: Source) -> anyhow::Result<Self> {
        let metadata = files::open(source.file).and_then(|file| file.metadata());
        let metadata =
            metadata.with_context(|| format!("cannot read {}", source.file.display()))?;
        Ok(Self {
            path,
            aliases: Vec::new(),
            source: source.file.to_owned(),
            stamp: files::stamp(source.file),
            size: metadata.len(),
            mode: access::mode_of(&metadata),
            is_program: false,
            timing: source.timing,
            role: source.role,
            is_for_gpu: source.is_for_gpu,
            group: None,
            patch: Patch::default(),
        })
    }

    pub fn size_of_copy(&self) -> u64 {
        self.patch.size_after(self.size)
    }

    pub fn links(&self) -> impl Iterator<Item = PathBuf> {
        self.aliases
            .iter()
            .map(|alias| self.path.with_file_name(alias))
    }
}

impl Entry<'_> {
    pub fn digest(&self, digests: &Digests) -> anyhow::Result<String> {
        match self {
            Self::File(member) => digests.of(&member.source, &member.patch),
            Self::Link(target) => Ok(manifest::link_digest(target)),
        }
    }
}
