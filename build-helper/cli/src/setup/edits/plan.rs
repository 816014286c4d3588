//! Works out every change that `setup` would make to a project.

use std::path::{Path, PathBuf};

use anyhow::Context;
use cargo_metadata::{DependencyKind, Metadata};
use toml_edit::DocumentMut;
use torch_link_guard_core::install;
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_core::settings::named_torch::NamedTorch;
use torch_link_guard_loader::files;

use super::comparison::Planned;
use super::file::{Change, FileEdit, Files};
use super::link::Link;
use super::packages::{self, Member};
use super::{build_script, config, guard_source, manifest, table};
use crate::cargo::GUARD;
use crate::setup::choice::Choice;
use crate::setup::examination::OVERRIDING;
use crate::setup::messages::LinkOverridden;
use crate::setup::situation::Situation;

#[derive(Default)]
pub struct Edits {
    pub files: Vec<FileEdit>,
    pub link: Option<Link>,
    /// Whether the file with this machine's local choice of backend changes.
    pub changes_local_choice: bool,
    /// The lock file, if the dependencies change.
    pub lockfile: Option<PathBuf>,
    /// The copy of the guard that an earlier release made, if it is no longer used.
    pub old_copy: Option<PathBuf>,
    /// The clone of the guard that a manifest is about to name by its path.
    pub guard_clone: Option<PathBuf>,
    /// The edits that the user has to make, and other problems found in the project.
    pub left_to_user: Vec<Diagnostic>,
    pub(super) planned: Planned,
}

impl Edits {
    /// Plans the edits without writing anything. `record` is the build that the project should record, and `guard` is
    /// the value of `--guard`.
    pub fn plan(
        situation: &Situation,
        choice: &Choice,
        record: Option<&NamedTorch>,
        guard: Option<&str>,
    ) -> anyhow::Result<Self> {
        let (workspace, link) = (situation.workspace.as_ref())
            .zip(situation.link())
            .context("there is no project")?;
        let (root, mut edits, mut files) = (
            workspace.workspace_root.as_std_path(),
            Self::default(),
            Files::default(),
        );
        files.edit(
            &root.join(".gitignore"),
            Code::ManualEditNeeded,
            ignore_folder(),
        );
        let root_manifest = files::read_text(&root.join("Cargo.toml")).unwrap_or_default();
        let root_manifest: DocumentMut = root_manifest
            .parse()
            .context("cannot read the workspace's Cargo.toml")?;

        let members = packages::members_to_edit(situation, workspace)?;
        for package in members.iter().filter(|package| package.needs_tch) {
            let path = package.metadata.manifest_path.as_std_path();
            let change = manifest::add_tch(&choice.torch_sys.version, &root_manifest);
            if files.edit(path, Code::ManualEditNeeded, change) {
                edits
                    .planned
                    .dependencies
                    .push((path.to_owned(), "tch", DependencyKind::Normal));
            }
        }
        edits.add_guard_dependency(&mut files, workspace, &members, &root_manifest, guard)?;
        for package in &members {
            let path = package.metadata.manifest_path.as_std_path();
            let mut planned = edits.planned.dependencies.iter();
            let has_guard = package.guard().is_some()
                || planned.any(|(own, name, _)| own == path && *name == GUARD);
            if let Some(call) = package.call.filter(|_| has_guard) {
                build_script::add_call(&mut files, package, call, workspace);
                edits
                    .planned
                    .new_scripts
                    .extend(package.script().is_none().then(|| path.to_owned()));
            }
        }
        packages::warn_of_tch_for_tests(&mut files, situation, workspace);
        table::record(&mut files, situation, record, root, &root_manifest);
        let folders: Vec<&Path> = members.iter().map(|package| package.folder()).collect();
        config::set_variables(&mut files, situation, root, &folders, choice)?;
        let local = table::keep_local_choice(&mut files, situation, root);

        (edits.files, edits.left_to_user) = files.finish();
        edits
            .left_to_user
            .extend(overriding_variables(situation, choice));
        edits.changes_local_choice = edits.files.iter().any(|file| file.path == local);
        let cargo_files =
            situation
                .config
                .files_of(root, &situation.project.folder, &situation.environment);
        edits.lockfile =
            (!edits.planned.dependencies.is_empty()).then(|| cargo_files.lockfile_path());
        let target = choice.libtorch().map(|own| own.root.as_path());
        edits.link = Link::plan(link, target, &situation.project)?;
        Ok(edits)
    }

    /// Adds the guard to the build-dependencies of each package that needs it, and replaces dependencies on the copy
    /// that an earlier release made.
    fn add_guard_dependency(
        &mut self,
        files: &mut Files,
        workspace: &Metadata,
        members: &[Member],
        root_manifest: &DocumentMut,
        flag: Option<&str>,
    ) -> anyhow::Result<()> {
        let mut is_copy_used = false;
        for package in &workspace.packages {
            let path = package.manifest_path.as_std_path();
            let lacks_guard = |own: &Member| {
                own.metadata.id == package.id && own.needs_guard && own.guard().is_none()
            };
            let names_copy = package
                .dependencies
                .iter()
                .any(|used| guard_source::names_old_copy(used, workspace));
            if !names_copy && !members.iter().any(lacks_guard) {
                continue;
            }
            let source = guard_source::keys(workspace, root_manifest, flag)?;
            let change = manifest::set_guard(&source, path, workspace.workspace_root.as_std_path());
            if files.edit(path, Code::GuardNotCalled, change) {
                self.planned
                    .dependencies
                    .push((path.to_owned(), GUARD, DependencyKind::Build));
                let clone = source
                    .get("path")
                    .and_then(|path| path.as_str())
                    .map(PathBuf::from);
                self.guard_clone =
                    clone.filter(|clone| !clone.starts_with(&workspace.workspace_root));
            } else {
                is_copy_used |= names_copy;
            }
        }
        self.old_copy =
            Some(guard_source::old_copy(workspace)).filter(|copy| copy.exists() && !is_copy_used);
        Ok(())
    }

    pub fn has_work(&self) -> bool {
        !self.files.is_empty() || self.link.is_some() || self.old_copy.is_some()
    }
}

fn ignore_folder() -> Change<'static> {
    let line = format!("/{}", setup_folder::NAME);
    Change::new(format!("add {line}"), move |text| {
        let names_folder = |own: &str| own.trim().trim_matches('/') == setup_folder::NAME;
        Ok((!text.lines().any(names_folder)).then(|| format!("{text}{line}\n")))
    })
}

/// Reports variables that would override the link. No edit can fix this, as Cargo's configuration cannot unset a
/// variable.
fn overriding_variables(situation: &Situation, choice: &Choice) -> Option<Diagnostic> {
    let environment = &situation.environment;
    let mut names = OVERRIDING.to_vec();
    names.retain(|name| environment.get_untracked(name).is_some());
    let chosen = choice.libtorch().filter(|_| !names.is_empty());
    let agrees = chosen.is_some_and(|chosen| {
        let mut environment = environment.clone();
        environment.set("LIBTORCH", &chosen.root);
        let used = install::locate(
            &environment,
            &situation.project,
            situation.conditions.target,
        );
        used.is_ok_and(|used| {
            [&used.root, &used.include_root]
                .iter()
                .all(|own| files::same_file(own, &chosen.root))
        })
    });
    (!names.is_empty() && !agrees).then(|| {
        let set_by_config = names
            .iter()
            .copied()
            .find(|name| situation.config.sets(name));
        LinkOverridden {
            names,
            set_by_config,
        }
        .diagnostic()
    })
}
