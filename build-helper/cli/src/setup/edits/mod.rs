//! The changes to a project. They are planned without writing, and made together.

mod build_script;
mod config;
mod file;
mod manifest;
mod packages;
mod toml_text;

use std::path::Path;

use anyhow::Context;
use torch_link_guard_core::code::Code;
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::problem::Problem;
use torch_link_guard_core::problem::setup::LinkOverridden;
use torch_link_guard_core::{files, install, setup_folder};

use super::choice::Choice;
use super::examination::OVERRIDING;
use super::guard_copy::{self, GuardCopy};
use super::guard_source;
use super::link::Link;
use super::situation::Situation;
use crate::cargo::{GUARD, dependency};
pub use file::FileEdit;
use file::{Change, Files};

#[derive(Default)]
pub struct Edits {
    pub files: Vec<FileEdit>,
    pub link: Option<Link>,
    pub guard_copy: Option<GuardCopy>,
    pub left_to_user: Vec<Diagnostic>,
}

impl Edits {
    /// `guard` is the flag that names the guard's source.
    pub fn plan(
        situation: &Situation,
        choice: &Choice,
        guard: Option<&str>,
    ) -> anyhow::Result<Self> {
        let (workspace, link) = (situation.workspace.as_ref())
            .zip(situation.link())
            .context("there is no project")?;
        let root = workspace.workspace_root.as_std_path();
        let mut files = Files::default();
        files.edit(&root.join(".gitignore"), Code::CannotWrite, ignore_folder());

        let root_manifest = files::read_text(&root.join("Cargo.toml")).unwrap_or_default();
        let root_manifest = root_manifest
            .parse()
            .context("cannot read the workspace's Cargo.toml")?;
        let source = guard_source::keys(workspace, &root_manifest, guard);
        let copy = guard_copy::package_folder(workspace);
        let mut uses_copy = dependency::all(workspace)
            .any(|used| used.name == GUARD && used.path.as_ref() == Some(&copy));
        let wanted = packages::wanted(situation, workspace)?;
        for package in &wanted {
            let path = package.metadata.manifest_path.as_std_path();
            if package.needs_tch {
                files.edit(
                    path,
                    Code::CannotWrite,
                    manifest::add_tch(&choice.torch_sys.version, &root_manifest),
                );
            }
            let Some(call) = package.call else { continue };
            if package.guard().is_none() {
                uses_copy |= source.get("path").and_then(|own| own.as_str()) == Some(copy.as_str());
                if !files.edit(
                    path,
                    Code::GuardNotCalled,
                    manifest::add_guard(&source, path, call),
                ) {
                    continue;
                }
            }
            build_script::add_call(&mut files, package, call);
        }
        if uses_copy && root_manifest.contains_key("workspace") {
            files.edit(
                &root.join("Cargo.toml"),
                Code::CannotWrite,
                manifest::exclude_folder(),
            );
        }
        let folders: Vec<&Path> = wanted.iter().map(|package| package.folder()).collect();
        config::set_variables(&mut files, situation, root, &folders, choice)?;

        let (files, mut left_to_user) = files.finish();
        left_to_user.extend(overridden(situation, choice));
        Ok(Self {
            files,
            link: Link::plan(link, choice.libtorch().map(|own| own.root.as_path()))?,
            guard_copy: match uses_copy {
                true => GuardCopy::plan(workspace, &guard_source::folders(guard))?,
                false => None,
            },
            left_to_user,
        })
    }

    pub fn has_work(&self) -> bool {
        !self.files.is_empty() || self.link.is_some() || self.guard_copy.is_some()
    }

    /// A full disk shows before any of the user's files is replaced.
    pub fn apply(&self, situation: &Situation) -> anyhow::Result<()> {
        let staged = self.files.iter().map(FileEdit::stage);
        let staged = staged.collect::<anyhow::Result<Vec<_>>>()?;
        self.guard_copy.iter().try_for_each(GuardCopy::write)?;
        self.link.iter().try_for_each(|link| link.make(situation))?;
        staged.into_iter().try_for_each(file::Staged::commit)
    }
}

fn ignore_folder() -> Change<'static> {
    let line = format!("/{}", setup_folder::NAME);
    Change::new(format!("add {line}"), move |text| {
        let is_its = |own: &str| own.trim().trim_matches('/') == setup_folder::NAME;
        Ok((!text.lines().any(is_its)).then(|| format!("{text}{line}\n")))
    })
}

/// Cargo's configuration cannot unset a variable.
fn overridden(situation: &Situation, choice: &Choice) -> Option<Diagnostic> {
    let environment = &situation.environment;
    let mut names = OVERRIDING.to_vec();
    names.retain(|name| environment.peek(name).is_some());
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
        let mut diagnostic = LinkOverridden(names).diagnostic();
        situation.config.redirect_fix(&mut diagnostic);
        diagnostic
    })
}
