//! Chooses the build to offer in a fix.

use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::version::Version;

use super::choice::{Flavour, build_of, newest_pair};
use super::conditions::Conditions;
use crate::catalog;
use crate::catalog::{Build, OsExt};
use crate::checks::toolchain::facts::Answer;
use crate::remedy::installer::Installer;
use crate::remedy::replacement::{Replacement, Selection};

/// Recommends the build that requires the smallest change: the same release if possible, then another release, and
/// a newer driver only as a last resort.
///
/// `present` is the libtorch release that the project is written for, and `tch` is the project's tch, if known.
pub fn recommend(
    present: Option<&Version>,
    tch: Option<&Version>,
    flavour: Flavour,
    conditions: &Conditions,
    mut selection: Selection,
) -> Option<Replacement> {
    let (mut conditions, has_tch) = (conditions.clone(), tch.is_some());
    // A missing or broken compiler has its own diagnostic, and is no reason to prefer any release.
    conditions
        .compiler
        .take_if(|compiler| !matches!(compiler.answer, Answer::Offers(_)));
    let same_release = |conditions: &Conditions| -> Option<(Option<Version>, Build)> {
        let build = build_of(present?, flavour, conditions).ok()?;
        let matching_tch = || catalog::torch_sys_for_libtorch(&build.libtorch);
        Some((tch.cloned().or_else(matching_tch), build))
    };
    let best = |conditions: &Conditions| {
        let newest = || newest_pair(flavour, conditions).map(|(tch, build)| (Some(tch), build));
        same_release(conditions).or_else(newest)
    };
    let supported = conditions.narrowed(|narrower| best(narrower).is_some());
    let (driver, (tch, build)) = match best(&supported) {
        Some(pair) => (None, pair),
        None => {
            let pair = best(&Conditions {
                driver: None,
                ..supported.clone()
            })?;
            let (needed, installed) = supported
                .driver_for(pair.1.cuda.as_ref()?)
                .zip(supported.driver.as_ref())?;
            // If the installed driver has dropped the GPU, a newer one does not help.
            (Some(installed.is_below(&needed).then_some(needed)?), pair)
        }
    };
    let mut setup_flags = conditions.flags();
    if flavour == Flavour::Plain && !conditions.target.platform.os.torch().gpu_is_built_in {
        setup_flags = ["--backend", "cpu"].map(str::to_owned).into();
    }
    let is_other_release = present.is_some_and(|present| *present != build.libtorch);
    // Other programs may rely on the release that a Python environment has. And outside an environment,
    // pip cannot uninstall the old build.
    selection
        .wheel
        .take_if(|old| is_other_release || matches!(old.installer, Installer::PipTarget { .. }));
    selection.project_has_tch = has_tch;
    Some(Replacement {
        changes_tch: is_other_release && has_tch,
        unlisted: present
            .filter(|release| catalog::is_unlisted_libtorch(release))
            .cloned(),
        is_for_here: conditions.target.platform == Platform::host(),
        build,
        tch,
        driver,
        selection,
        setup_flags,
    })
}
