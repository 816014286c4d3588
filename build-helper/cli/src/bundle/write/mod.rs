//! Prepares the new files, verifies them, and puts them in place.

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
use crate::bundle::stamp::Fingerprint;
use crate::bundle::update::Update;
use crate::bundle::work_folder::WorkFolder;
use crate::inspection::Inspector;
use crate::interrupt;
use crate::trial::TrialOptions;

/// The result of checking the copies.
#[derive(Default)]
pub struct Verification {
    /// The errors, and the warnings from the trials. Other warnings have already been reported for the inputs.
    pub diagnostics: Vec<Diagnostic>,
    /// One trial for each input.
    pub trials: Vec<TrialReport>,
}

/// Writes the bundle. If the copies would not work on their own, the output folder is left as it was.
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
    let trial_options = TrialOptions {
        memory: memory.as_deref(),
        ..TrialOptions::default()
    };
    let verify_new = || {
        verify(
            plan,
            update.folder,
            &work.new,
            inspector,
            Some(trial_options),
        )
        .with_context(untouched)
    };
    let mut verification = verify_new()?;
    // A library's constructor may read the bundle's data. Linking all unchanged data into the work folder costs too
    // much for every update, so it is done only after a failed trial.
    let has_failed = verification
        .diagnostics
        .iter()
        .any(|diagnostic| diagnostic.code == Code::TrialFailed);
    if has_failed && copy::link_unchanged_data(plan, update, &work.new) {
        verification = verify_new()?;
    }
    if has_errors(&verification.diagnostics) {
        return Ok(verification);
    }
    let mut copies = Vec::new();
    for path in plan.members.iter().map(|member| &member.path) {
        let fingerprint = match update.keeps(path) {
            true => update.existing[path].fingerprint,
            false => Fingerprint::of(&work.new.join(path).metadata()?),
        };
        copies.push((
            path.clone(),
            fingerprint,
            table[&manifest::key(path)].clone(),
        ));
    }
    let manifest = new_manifest(plan, update, table, inspector)?;
    interrupt::check().with_context(untouched)?;
    commit::run(plan, update, &manifest, work)?;
    digests.save(copies, &inspector.models);
    Ok(verification)
}

/// Writes the new files into `staged`, while a second thread computes every digest.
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
        copy::stage_all(plan, update, staged)?;
        reading
            .join()
            .map_err(|_| anyhow!("the thread that computes the digests failed"))?
    })
}

/// Checks the copies in `root` as another machine would see them. `root` is the output folder or a folder inside it.
pub fn verify(
    plan: &Plan,
    folder: &Path,
    root: &Path,
    inspector: &Inspector,
    trial_options: Option<TrialOptions>,
) -> anyhow::Result<Verification> {
    let (mut verification, mut plug_ins) = (Verification::default(), Vec::new());
    for input in plan.with_role(Role::Input) {
        let trial_options = trial_options.map(|trial_options| TrialOptions {
            earlier_plug_ins: &plug_ins,
            ..trial_options
        });
        let inspection = inspector.bundled_file(&root.join(&input.path), folder, trial_options)?;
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
    let with_role = |role: Role| {
        plan.with_role(role)
            .map(|member| manifest::key(&member.path))
    };
    let (created_folders, mut folders) = (update.old.created_folders(), Vec::new());
    for path in plan.folders().keys() {
        let is_there = update.look_up(path)?.is_some_and(|found| found.is_dir());
        folders.extend((created_folders.contains(path) || !is_there).then(|| manifest::key(path)));
    }
    let written = digests
        .keys()
        .filter(|name| !update.reuses_users_file(name.as_ref()));
    let file_modes = plan
        .members
        .iter()
        .map(|member| (member.path.clone(), member.mode));
    let in_octal = |(path, mode): (PathBuf, Option<Mode>)| {
        Some((manifest::key(&path), format!("{:o}", mode?)))
    };
    Ok(Manifest {
        modes: file_modes
            .chain(plan.folders())
            .filter_map(in_octal)
            .collect(),
        backend: Some(inspector.settings.backend.to_string()),
        files: written.cloned().collect(),
        folders: Some(folders.into_iter().collect()),
        gpu_dir: plan.gpu_dir.as_deref().map(manifest::key),
        inputs: with_role(Role::Input).collect(),
        models: with_role(Role::Model).collect(),
        digests,
        ..Manifest::empty()
    })
}
