//! Makes the edits, checks the result with Cargo, and undoes them unless it is exactly what was planned.

use std::ffi::OsStr;
use std::fs;

use anyhow::Context;
use torch_link_guard_core::project::lockfile::{Locked, Lockfile};
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_core::settings::messages::BadManifest;
use torch_link_guard_loader::files;
use torch_link_guard_loader::version::Version;

use super::originals::Originals;
use super::plan::Edits;
use crate::cargo::metadata::Cargo;
use crate::setup::choice::Choice;
use crate::setup::messages::{EditsUndone, EditsUnverified};
use crate::setup::situation::Situation;
use crate::{interrupt, output};

/// How the edits ended, if no file operation failed.
pub enum Applied {
    Kept { warning: Option<Diagnostic> },
    Undone(Diagnostic),
}

pub fn apply(edits: &Edits, situation: &Situation, choice: &Choice) -> anyhow::Result<Applied> {
    let stderr = match attempt(edits, situation, Some(choice))? {
        None => return Ok(Applied::Kept { warning: None }),
        Some(EditsUndone::Refused { stderr }) if is_unresolvable(edits, situation)? => stderr,
        Some(problem) => return Ok(Applied::Undone(problem.diagnostic())),
    };
    // Cargo cannot resolve the project without the edits either, as when there is no network. Make them again, and
    // check all but the resolution.
    Ok(match attempt(edits, situation, None)? {
        None => Applied::Kept {
            warning: Some(EditsUnverified { stderr }.diagnostic()),
        },
        Some(problem) => Applied::Undone(problem.diagnostic()),
    })
}

/// Makes and checks the edits, and returns why they were undone, if they were. If `choice` is given, the dependencies
/// must also resolve, and to its tch.
fn attempt(
    edits: &Edits,
    situation: &Situation,
    choice: Option<&Choice>,
) -> anyhow::Result<Option<EditsUndone>> {
    let mut originals = Originals::default();
    let mut steps = || {
        for file in &edits.files {
            originals.write(&file.path, &file.contents())?;
        }
        let link = situation.link().context("there is no project")?;
        if edits.link.is_some() || edits.changes_local_choice {
            let target = edits.link.as_ref().and_then(|link| link.target.as_ref());
            originals.write(&setup_folder::stamp(&link), &format!("{target:?}\n"))?;
        }
        let mut problem = compare(edits, situation)?;
        if let (None, Some(lockfile), Some(choice)) = (&problem, &edits.lockfile, choice) {
            originals.remember(lockfile)?;
            let before = Lockfile::read(lockfile).unwrap_or_default();
            problem = match resolve(situation) {
                Ok(()) => {
                    let after = Lockfile::read(lockfile).unwrap_or_default();
                    report_upgrades(&before, &after);
                    check_locked_tch(&after, choice)
                }
                Err(stderr) => Some(EditsUndone::Refused { stderr }),
            };
        }
        interrupt::check()?;
        if let (None, Some(link)) = (&problem, &edits.link) {
            link.make()?;
        }
        anyhow::Ok(problem)
    };
    let result = steps();
    if !matches!(result, Ok(None)) {
        originals.restore()?;
        return result.context("the project was left as it was");
    }
    originals.keep();
    if let Some(copy) = &edits.old_copy {
        files::unless_absent(fs::remove_dir_all(copy))
            .with_context(|| format!("cannot remove {}", copy.display()))?;
    }
    Ok(None)
}

/// Asks Cargo to describe the edited project, and returns a problem if the result is not what was planned.
fn compare(edits: &Edits, situation: &Situation) -> anyhow::Result<Option<EditsUndone>> {
    let before = situation
        .workspace
        .as_ref()
        .context("there is no project")?;
    let cargo = Cargo::new(&situation.project.folder, &situation.environment);
    let stderr = match cargo.describe(before.workspace_root.as_std_path()) {
        Ok(after) => {
            let after = after.context("cannot run cargo")?;
            return Ok(edits.planned.first_deviation(before, &after));
        }
        Err(BadManifest::Refused { stderr, .. }) => stderr,
        Err(other) => other.to_string(),
    };
    Ok(Some(EditsUndone::Refused { stderr }))
}

/// Brings the lock file up to date, and keeps every locked version that can stay.
fn resolve(situation: &Situation) -> Result<(), String> {
    let cargo = Cargo::new(&situation.project.folder, &situation.environment);
    cargo.run(["update", "--workspace"].into_iter().map(OsStr::new))
}

/// Returns whether Cargo fails to resolve the project even without the edits.
fn is_unresolvable(edits: &Edits, situation: &Situation) -> anyhow::Result<bool> {
    let Some(lockfile) = &edits.lockfile else {
        return Ok(false);
    };
    let mut originals = Originals::default();
    originals.remember(lockfile)?;
    let result = resolve(situation);
    originals.restore().map(|()| result.is_err())
}

fn report_upgrades(before: &Lockfile, after: &Lockfile) {
    for old in before
        .packages
        .iter()
        .filter(|own| !after.lists(&own.name, &own.version))
    {
        let is_successor =
            |own: &&Locked| own.name == old.name && !before.lists(&own.name, &own.version);
        if let Some(new) = after.packages.iter().find(is_successor) {
            output::print_to_stderr(&format!(
                "Cargo has moved {} from {} to {}.\n",
                old.name, old.version, new.version
            ));
        }
    }
}

/// Returns a problem if Cargo has locked a torch-sys of another series than the chosen one.
fn check_locked_tch(lockfile: &Lockfile, choice: &Choice) -> Option<EditsUndone> {
    let locked = Version::leading(&lockfile.torch_sys(None)?.version)?;
    let chosen = &choice.torch_sys.version;
    (locked.series() != chosen.series()).then(|| {
        EditsUndone::SideEffect(format!(
            "torch-sys to {locked}, although libtorch was chosen for {chosen}"
        ))
    })
}
