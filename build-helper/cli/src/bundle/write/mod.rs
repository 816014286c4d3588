//! Prepares the new files, verifies them, and has them put in place.

mod commit;
mod copy;

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::diagnostic::{Diagnostic, has_errors};

use crate::access::Mode;
use crate::bundle::digests::Digests;
use crate::bundle::manifest::{self, DigestTable, Manifest};
use crate::bundle::patch::Role;
use crate::bundle::plan::Plan;
use crate::bundle::stamp::Mark;
use crate::bundle::update::Update;
use crate::bundle::work_folder::WorkFolder;
use crate::inspection::Inspector;
use crate::interrupt;
use crate::trial::Manner;

/// What was found out about the copies.
#[derive(Default)]
pub struct Verification {
    /// The errors, and the warnings of the trials. The inputs have had their other warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// One trial for each input.
    pub trials: Vec<TrialReport>,
}

/// If the copies would not work on their own, the folder is left as it was.
pub fn run(
    plan: &Plan,
    update: &Update,
    work: &WorkFolder,
    digests: Digests,
    inspector: &Inspector,
) -> anyhow::Result<Verification> {
    let untouched = || format!("{} was left as it was", update.folder.display());
    let table = prepare(plan, update, &work.new, &digests).with_context(untouched)?;
    let memory = digests.trial_memory();
    let manner = Manner {
        memory: memory.as_deref(),
        ..Manner::default()
    };
    let verify_new =
        || verify(plan, update.folder, &work.new, inspector, Some(manner)).with_context(untouched);
    let mut verification = verify_new()?;
    // A constructor may read the bundle's data, which is too much to link for every update.
    let has_failed = verification
        .diagnostics
        .iter()
        .any(|own| own.code == Code::TrialFailed);
    if has_failed && copy::link_unchanged_data(plan, update, &work.new) {
        verification = verify_new()?;
    }
    if has_errors(&verification.diagnostics) {
        return Ok(verification);
    }
    let mut copies = Vec::new();
    for path in plan.members.iter().map(|member| &member.path) {
        let mark = match update.keeps(path) {
            true => update.existing[path].mark,
            false => Mark::of(&work.new.join(path).metadata()?),
        };
        copies.push((path.clone(), mark, table[&manifest::key(path)].clone()));
    }
    let manifest = new_manifest(plan, update, table, inspector)?;
    interrupt::check().with_context(untouched)?;
    commit::run(plan, update, &manifest, work)?;
    digests.save(copies, &inspector.models);
    Ok(verification)
}

/// Writes the new files into `staged`, while a second thread works out every digest.
fn prepare(
    plan: &Plan,
    update: &Update,
    staged: &Path,
    digests: &Digests,
) -> anyhow::Result<DigestTable> {
    let digest_all = || {
        let entries = plan.entries();
        entries
            .map(|(path, entry)| Ok((manifest::key(&path), entry.digest(digests)?)))
            .collect()
    };
    std::thread::scope(|scope| {
        let reading = std::thread::Builder::new().spawn_scoped(scope, digest_all)?;
        copy::all(plan, update, staged)?;
        reading
            .join()
            .map_err(|_| anyhow!("the reading of the sources failed"))?
    })
}

/// Checks the copies in `top`, which is the folder or lies in it, as another machine would see them.
pub fn verify(
    plan: &Plan,
    folder: &Path,
    top: &Path,
    inspector: &Inspector,
    manner: Option<Manner>,
) -> anyhow::Result<Verification> {
    let (mut verification, mut plug_ins) = (Verification::default(), Vec::new());
    for input in plan.with_role(Role::Input) {
        let manner = manner.map(|manner| Manner {
            earlier_plug_ins: &plug_ins,
            ..manner
        });
        let inspection = inspector.bundled_file(&top.join(&input.path), folder, manner)?;
        plug_ins.extend(inspection.opened_plug_in());
        for diagnostic in inspection.diagnostics {
            let is_new = diagnostic.is_error()
                || matches!(diagnostic.code, Code::TrialFailed | Code::TrialUnverified);
            if is_new && !verification.diagnostics.contains(&diagnostic) {
                verification.diagnostics.push(diagnostic);
            }
        }
        verification.trials.push(inspection.trial);
    }
    Ok(verification)
}

fn new_manifest(
    plan: &Plan,
    update: &Update,
    digests: DigestTable,
    inspector: &Inspector,
) -> anyhow::Result<Manifest> {
    let with_role = |role: Role| plan.with_role(role).map(|own| manifest::key(&own.path));
    let (own_folders, mut folders) = (update.old.own_folders(), Vec::new());
    for path in plan.folders().keys() {
        let is_there = update.look_up(path)?.is_some_and(|found| found.is_dir());
        folders.extend((own_folders.contains(path) || !is_there).then(|| manifest::key(path)));
    }
    let written = digests.keys().filter(|name| !update.borrows(name.as_ref()));
    let of_files = plan
        .members
        .iter()
        .map(|member| (member.path.clone(), member.mode));
    let in_octal = |(path, mode): (PathBuf, Option<Mode>)| {
        Some((manifest::key(&path), format!("{:o}", mode?)))
    };
    Ok(Manifest {
        modes: of_files
            .chain(plan.folders())
            .filter_map(in_octal)
            .collect(),
        backend: Some(inspector.settings.backend.to_string()),
        files: written.cloned().collect(),
        folders: Some(folders.into_iter().collect()),
        inputs: with_role(Role::Input).collect(),
        models: with_role(Role::Model).collect(),
        digests,
        ..Manifest::empty()
    })
}
