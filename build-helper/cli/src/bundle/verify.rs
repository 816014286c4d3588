//! Judges the staged bundle as another machine would see it.

use std::path::Path;

use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::paths;
use torch_link_guard_core::settings::Settings;

use super::host;
use super::patch::Role;
use super::plan::Plan;
use crate::arguments::Loading;
use crate::check;

/// Only errors: the inputs have had their warnings.
pub fn staged(
    plan: &Plan,
    folder: &Path,
    loading: &Loading,
    settings: &Settings,
    environment: &Environment,
) -> anyhow::Result<Vec<Diagnostic>> {
    let mut problems = Vec::new();
    for input in plan
        .members
        .iter()
        .filter(|member| member.role == Role::Input)
    {
        let report = check::examine(
            &folder.join(&input.name),
            &loading.emptied(),
            settings,
            environment,
        )?;
        problems.extend(report.diagnostics.into_iter().filter(Diagnostic::is_error));
        // On this machine a way back into the install still works, so `check` would not object to it.
        let libraries = host::carried(&report.image)
            .into_iter()
            .map(|index| &report.image.objects[index]);
        for library in
            libraries.filter(|library| !files::same_file(paths::folder_of(&library.file), folder))
        {
            let message = format!(
                "{} would be loaded from outside the bundle",
                library.file_name()
            );
            let fix = "link it by a plain name, or remove that copy, and bundle again";
            let found = Diagnostic::error(Code::LibraryShadowed, message, fix);
            let rule = library.found_by.title(report.image.platform.os);
            problems.push(found.with(
                "loaded",
                format!("{}, found through {rule}", library.path.display()),
            ));
        }
    }
    Ok(problems)
}
