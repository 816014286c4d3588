//! Links a second time to resolve a symbol clash, and keeps the better file.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use torch_link_guard_core::hook::Verdict;
use torch_link_guard_core::hook::separation::have_same_imports;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::diagnostic::Diagnostic;

/// Checks `output`, and links it again if that may resolve a clash. Returns the diagnostics for the file that is
/// kept. `linker` builds the link command, with the given arguments before the original ones.
pub fn relink_if_clashing(
    output: &Path,
    linker: impl Fn(&[OsString]) -> Command,
    check: impl Fn() -> Verdict,
) -> std::io::Result<Vec<Diagnostic>> {
    let verdict = check();
    let Some(separation) = verdict.separation else {
        return Ok(verdict.diagnostics);
    };
    let with_suffix = |suffix: &str| {
        let mut name = output.as_os_str().to_owned();
        name.push(suffix);
        name
    };
    let (first, script) = (with_suffix(".first-link"), with_suffix(".version-script"));
    let arguments = separation.arguments(script.as_ref())?;
    std::fs::rename(output, &first)?;
    let is_linked = linker(&arguments)
        .output()
        .is_ok_and(|result| result.status.success());
    let _ = std::fs::remove_file(script);
    let is_known = |new: &Diagnostic| {
        new.code != Code::SymbolClash && verdict.diagnostics.iter().any(|old| old.code == new.code)
    };
    if is_linked && have_same_imports(output, first.as_ref()) {
        let diagnostics = check().diagnostics;
        if diagnostics.iter().all(is_known) {
            std::fs::remove_file(first)?;
            return Ok(diagnostics);
        }
    }
    std::fs::rename(first, output)?;
    Ok(verdict.diagnostics)
}
