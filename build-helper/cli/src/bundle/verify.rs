//! Checks the staged bundle as another machine would see it.

use std::path::Path;

use torch_link_guard_core::diagnostic::Diagnostic;

use super::patch::Role;
use super::plan::Plan;
use crate::inspection::Inspector;

/// Only errors: the inputs have had their warnings.
pub fn staged(
    plan: &Plan,
    folder: &Path,
    inspector: &Inspector,
) -> anyhow::Result<Vec<Diagnostic>> {
    let mut errors = Vec::new();
    for input in plan
        .members
        .iter()
        .filter(|member| member.role == Role::Input)
    {
        let diagnostics = inspector
            .bundled_file(&folder.join(&input.path))?
            .diagnostics;
        errors.extend(diagnostics.into_iter().filter(Diagnostic::is_error));
    }
    Ok(errors)
}
