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
    /// From the bundle's top.
    pub path: PathBuf,
    /// Further names that it is asked for by, in the same folder.
    pub aliases: Vec<OsString>,
    pub source: PathBuf,
    /// Tells whether the source is still the file that `patch` was worked out for.
    pub stamp: Option<String>,
    pub size: u64,
    pub mode: Option<Mode>,
    pub is_program: bool,
    pub timing: Timing,
    pub role: Role,
    /// The folder of data that it belongs to.
    pub group: Option<PathBuf>,
    pub patch: Patch,
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub file: &'a Path,
    pub timing: Timing,
    pub role: Role,
}

/// What a path in the bundle stands for.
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
