//! Which packages need tch, and which need a call of the guard.

use std::path::Path;

use anyhow::bail;
use cargo_metadata::{Dependency, DependencyKind, Metadata};
use torch_link_guard_core::project::TORCH_CRATES;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::text::listed;
use torch_link_guard_loader::{files, paths};

use super::file::Files;
use crate::cargo::GUARD;
use crate::setup::situation::Situation;

pub struct Wanted<'a> {
    pub metadata: &'a cargo_metadata::Package,
    pub needs_tch: bool,
    /// Its build script calls the guard, or is to do so.
    pub needs_guard: bool,
    /// The guard's function that its build script lacks.
    pub call: Option<&'static str>,
}

impl Wanted<'_> {
    pub fn folder(&self) -> &Path {
        paths::folder_of(self.metadata.manifest_path.as_std_path())
    }

    pub fn script(&self) -> Option<&Path> {
        script_of(self.metadata)
    }

    pub fn guard(&self) -> Option<&Dependency> {
        let mut dependencies = self.metadata.dependencies.iter();
        dependencies.find(|used| used.name == GUARD && used.kind == DependencyKind::Build)
    }
}

pub fn script_of(package: &cargo_metadata::Package) -> Option<&Path> {
    let script = package
        .targets
        .iter()
        .find(|target| target.is_custom_build())?;
    Some(script.src_path.as_std_path())
}

/// Whether a package names tch only for its tests or its build script.
fn keeps_tch_out(package: &cargo_metadata::Package) -> bool {
    let mut named = package
        .dependencies
        .iter()
        .filter(|used| TORCH_CRATES.contains(&used.name.as_str()))
        .peekable();
    named.peek().is_some() && named.all(|used| used.kind != DependencyKind::Normal)
}

/// The guard's call cannot serve the tests alone, so that choice is the user's.
pub fn warn_of_tch_for_tests(files: &mut Files, situation: &Situation, workspace: &Metadata) {
    let uses_tch = situation.project.depending_on(|package| package.names_tch);
    let members = workspace
        .packages
        .iter()
        .zip(&situation.project.packages)
        .zip(uses_tch);
    for ((metadata, package), uses_tch) in members {
        if package.is_selected && !package.calls_guard && !uses_tch && keeps_tch_out(metadata) {
            files.leave(
                metadata.manifest_path.as_std_path(),
                Code::GuardNotCalled,
                "tch is not among its [dependencies], and the guard would link libtorch into all that it builds".to_owned(),
                "if that is acceptable, add the guard to [build-dependencies], and call torch_link_guard::link() in build.rs".to_owned(),
            );
        }
    }
}

/// The selected packages that use tch. Where none does, the one that is meant to.
pub fn wanted<'a>(
    situation: &Situation,
    workspace: &'a Metadata,
) -> anyhow::Result<Vec<Wanted<'a>>> {
    let (project, packages) = (&situation.project, &situation.project.packages);
    let uses_tch = project.depending_on(|package| package.names_tch);
    let is_guarded = project.depending_on(|package| package.guards_dependents);
    // The members come first, in Cargo's order.
    let members = workspace.packages.iter().zip(packages).enumerate();
    let selected: Vec<_> = members
        .filter(|(_, (_, package))| package.is_selected)
        .collect();
    let only = |is_meant: &dyn Fn(usize) -> bool| {
        let mut meant = selected
            .iter()
            .map(|&(index, _)| index)
            .filter(|&index| is_meant(index));
        meant.next().filter(|_| meant.next().is_none())
    };
    let mut members = selected.iter();
    let newcomer = match members
        .any(|&(index, (metadata, _))| uses_tch[index] || keeps_tch_out(metadata))
    {
        true => None,
        false => {
            let root = workspace.workspace_root.as_std_path();
            let meant = only(&|index| files::same_file(&packages[index].folder, root))
                .or_else(|| only(&|_| true))
                .or_else(|| only(&|index| packages[index].is_final));
            if meant.is_none() {
                let names = selected.iter().map(|(_, (metadata, _))| &metadata.name);
                bail!(
                    "no member of this workspace uses tch yet: run this in the folder of the one that should ({})",
                    listed(names, 8)
                );
            }
            meant
        }
    };
    let wanted = selected.iter().filter_map(|&(index, (metadata, package))| {
        let needs_tch = newcomer == Some(index);
        // A library without tch of its own gets the call from the one that has it.
        let call = match package.is_final || package.is_proc_macro {
            true => Some("link"),
            false => (package.names_tch || needs_tch).then_some("link_for_dependents"),
        };
        let is_binding = ["tch", "torch-sys"].contains(&metadata.name.as_str());
        (needs_tch || uses_tch[index] && !is_binding).then_some(Wanted {
            metadata,
            needs_tch,
            needs_guard: package.calls_guard || call.is_some() && !is_guarded[index],
            call: call.filter(|_| !package.calls_guard && !is_guarded[index]),
        })
    });
    Ok(wanted.collect())
}
