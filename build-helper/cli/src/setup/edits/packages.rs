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

/// A member that uses tch or is about to, and what it needs.
pub struct Member<'a> {
    pub metadata: &'a cargo_metadata::Package,
    pub needs_tch: bool,
    /// Whether the build script calls the guard, or will after the edits.
    pub needs_guard: bool,
    /// The function of the guard to add a call of, if the build script needs one.
    pub call: Option<&'static str>,
}

impl Member<'_> {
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

/// Returns whether a package depends on tch only for its tests or its build script.
fn has_tch_only_for_development(package: &cargo_metadata::Package) -> bool {
    let mut named = package
        .dependencies
        .iter()
        .filter(|used| TORCH_CRATES.contains(&used.name.as_str()))
        .peekable();
    named.peek().is_some() && named.all(|used| used.kind != DependencyKind::Normal)
}

/// Warns about members that have tch only for tests or a build script. The guard cannot link libtorch into the tests
/// alone, so the user has to decide.
pub fn warn_of_tch_for_tests(files: &mut Files, situation: &Situation, workspace: &Metadata) {
    let uses_tch = situation.project.depending_on(|package| package.names_tch);
    let members = workspace
        .packages
        .iter()
        .zip(&situation.project.packages)
        .zip(uses_tch);
    for ((metadata, package), uses_tch) in members {
        if package.is_selected
            && !package.calls_guard
            && !uses_tch
            && has_tch_only_for_development(metadata)
        {
            files.leave_to_user(
                metadata.manifest_path.as_std_path(),
                Code::GuardNotCalled,
                "tch is not among its [dependencies], and the guard would link libtorch into all that it builds".to_owned(),
                "if that is acceptable, add the guard to [build-dependencies], and call torch_link_guard::link() in build.rs".to_owned(),
            );
        }
    }
}

/// Returns the selected members that use tch. If none does, returns the member that should get it.
pub fn members_to_edit<'a>(
    situation: &Situation,
    workspace: &'a Metadata,
) -> anyhow::Result<Vec<Member<'a>>> {
    let (project, packages) = (&situation.project, &situation.project.packages);
    let uses_tch = project.depending_on(|package| package.names_tch);
    let is_guarded = project.depending_on(|package| package.guards_dependents);
    // The members come first, in Cargo's order.
    let members = workspace.packages.iter().zip(packages).enumerate();
    let selected: Vec<_> = members
        .filter(|(_, (_, package))| package.is_selected)
        .collect();
    let only = |is_candidate: &dyn Fn(usize) -> bool| {
        let mut found = selected
            .iter()
            .map(|&(index, _)| index)
            .filter(|&index| is_candidate(index));
        found.next().filter(|_| found.next().is_none())
    };
    let mut members = selected.iter();
    let gets_tch = match members
        .any(|&(index, (metadata, _))| uses_tch[index] || has_tch_only_for_development(metadata))
    {
        true => None,
        false => {
            let root = workspace.workspace_root.as_std_path();
            let found = only(&|index| files::same_file(&packages[index].folder, root))
                .or_else(|| only(&|_| true))
                .or_else(|| only(&|index| packages[index].is_final));
            if found.is_none() {
                let names = selected.iter().map(|(_, (metadata, _))| &metadata.name);
                bail!(
                    "no member of this workspace uses tch yet: run this in the folder of the one that should ({})",
                    listed(names, 8)
                );
            }
            found
        }
    };
    let to_edit = selected.iter().filter_map(|&(index, (metadata, package))| {
        let needs_tch = gets_tch == Some(index);
        // A library that gets tch through a dependency needs no call, because that dependency makes it.
        let call = match package.is_final || package.is_proc_macro {
            true => Some("link"),
            false => (package.names_tch || needs_tch).then_some("link_for_dependents"),
        };
        let is_binding = ["tch", "torch-sys"].contains(&metadata.name.as_str());
        (needs_tch || uses_tch[index] && !is_binding).then_some(Member {
            metadata,
            needs_tch,
            needs_guard: package.calls_guard || call.is_some() && !is_guarded[index],
            call: call.filter(|_| !package.calls_guard && !is_guarded[index]),
        })
    });
    Ok(to_edit.collect())
}
