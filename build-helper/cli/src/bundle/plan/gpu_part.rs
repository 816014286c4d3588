//! The GPU part of a bundle: the backend and all that only it needs, for inputs that were built with `Load::IfGpu`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::catalog::{self, ProcessExt};
use torch_link_guard_core::facts::Program;
use torch_link_guard_core::install::LoadList;
use torch_link_guard_loader::binary::{Binary, Section};
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::{libraries, paths};

use super::Plan;
use crate::bundle::manifest;
use crate::bundle::patch::{Patch, Role};

/// Returns whether the bundle would run without its GPU part. If that `is_required` and does not hold, the error says
/// why.
pub(super) fn is_separable(programs: &[&Program], is_required: bool) -> anyhow::Result<bool> {
    for program in programs {
        let left_out = program.late_load.as_ref().filter(|late| late.is_left_out);
        if let Some(late) = left_out {
            bail!(
                "{} is in a bundle without its GPU part; restore {}, or bundle the original program",
                program.process.program().file_name(),
                late.folder.display()
            );
        }
    }
    let has_backend = programs
        .iter()
        .any(|program| program.process.backend().is_some());
    let reason = match has_backend {
        true => programs
            .iter()
            .find_map(|program| reason_to_keep_backend(program)),
        false => Some("no input loads a separate GPU backend; leave the flag out".to_owned()),
    };
    match reason {
        Some(reason) if is_required => bail!("--gpu-dir cannot be used, because {reason}"),
        reason => Ok(reason.is_none()),
    }
}

/// Says why a program's copy could not start without its backend.
pub fn reason_to_keep_backend(program: &Program) -> Option<String> {
    let (process, name) = (&program.process, program.process.program().file_name());
    process.backend()?;
    // The copy of libtorch.so is patched so that it no longer needs the backend.
    let is_patched = |stem: &str| stem == "torch" && process.platform.os == Os::Linux;
    let users = process
        .users_of_backend()
        .filter(|(_, user)| !is_patched(&user.stem));
    match users.max_by_key(|&(index, _)| index) {
        Some((1.., library)) => Some(format!(
            "{name} loads {}, which needs the backend in order to start; use a CPU build of that library",
            library.file_name()
        )),
        None if program.late_load.is_some() => None,
        _ => Some(format!(
            "{name} needs the backend in order to start; build it with TORCH_LINK_GUARD_LOAD=if-gpu"
        )),
    }
}

impl Plan {
    /// Returns the folder that holds the backend.
    pub fn backend_folder(&self) -> &Path {
        self.gpu_dir.as_ref().unwrap_or(&self.lib_dir)
    }

    /// Whether a path in the bundle is in the folder that may be left behind.
    pub fn is_in_gpu_dir(&self, path: &Path) -> bool {
        self.gpu_dir
            .as_ref()
            .is_some_and(|gpu_dir| path.starts_with(gpu_dir))
    }

    pub(super) fn require_only_gpu_part_in_its_folder(&self) -> anyhow::Result<()> {
        for member in self.members.iter().filter(|member| !member.is_for_gpu) {
            ensure!(
                !self.is_in_gpu_dir(&member.path),
                "{} would be left behind with the GPU part; give --gpu-dir another name",
                member.path.display()
            );
        }
        Ok(())
    }

    /// Makes an input's late loader, if it has one, open the bundle's copies.
    pub(super) fn rewrite_load_list(&self, input: &Path, patch: &mut Patch) -> anyhow::Result<()> {
        let binary = Binary::open(input).ok();
        let found = binary.and_then(|binary| {
            LoadList::read(&binary).zip(binary.section(Section::Named(LoadList::SECTION)))
        });
        let Some((old, section)) = found else {
            return Ok(());
        };
        let entry = |library: &String| match self.member_named(library.as_ref()) {
            Some(member) if member.is_for_gpu => LoadList::in_folder(library.as_ref()),
            Some(_) => paths::name_of(library.as_ref())
                .to_string_lossy()
                .into_owned(),
            None => library.clone(),
        };
        let up = self.lib_dir.iter().map(|_| Path::new(".."));
        let folder = self
            .gpu_dir
            .as_deref()
            .map(|gpu_dir| PathBuf::from_iter(up.chain([gpu_dir])));
        let new = LoadList {
            folder: manifest::key(&folder.unwrap_or_default()),
            files: self.sizes_in_gpu_dir(),
            libraries: old.libraries.iter().map(entry).collect(),
            ..old.clone()
        };
        if new != old {
            patch.write(
                section.start,
                new.encode()
                    .context("its load list has no room for the names of the GPU part")?,
            );
        }
        Ok(())
    }

    /// Returns the name and size of each library in the GPU folder, the backend first.
    fn sizes_in_gpu_dir(&self) -> Vec<(String, u64)> {
        let in_gpu_dir = self
            .members
            .iter()
            .filter(|member| member.role > Role::Model && self.is_in_gpu_dir(&member.path));
        let mut files = Vec::from_iter(in_gpu_dir.map(|member| {
            (
                paths::name_of(&member.path).to_string_lossy().into_owned(),
                member.size_of_copy(),
            )
        }));
        files.sort_by_key(|(name, _)| !catalog::is_backend(&libraries::stem(name.as_ref())));
        files
    }
}
