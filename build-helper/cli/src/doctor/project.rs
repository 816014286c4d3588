//! The Cargo project around the current folder: does it use tch, and does it call the guard?

use std::path::Path;

use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::install::{Project, lockfile};

use super::packages::{Manifests, Package};

const CALL: &str = "fn main() { torch_link_guard::link(); }";

pub fn read(folder: &Path, environment: &Environment) -> Project {
    let targets = environment
        .path("CARGO_TARGET_DIR")
        .into_iter()
        .chain(folder.ancestors().map(|folder| folder.join("target")));
    let build_folders = targets
        .flat_map(|target| ["*/build", "*/*/build"].map(|pattern| files::expand(&target, pattern)))
        .flatten();
    Project {
        folder: folder.to_owned(),
        torch_sys: lockfile::torch_sys(folder, None),
        build_folders: build_folders.collect(),
    }
}

pub fn judge(folder: &Path) -> Vec<Diagnostic> {
    let manifests = Manifests::default();
    let Some(nearest) = manifests.nearest(folder) else {
        return Vec::new();
    };
    let workspace = nearest.workspace_root().with_members();
    let finals = workspace.iter().filter(|package| package.is_final());
    let in_a_program: Vec<Package> = finals.flat_map(Package::with_dependencies).collect();
    // A library is looked after by the program that uses it. Without one, its own tests need the call.
    let needs_call = |package: &Package| {
        let is_last = package.is_final()
            || !in_a_program
                .iter()
                .any(|used| used.folder() == package.folder());
        is_last && package.with_dependencies().iter().any(Package::names_tch)
    };
    let unguarded = nearest
        .with_members()
        .into_iter()
        .filter(|package| !package.calls_guard() && needs_call(package));
    unguarded
        .map(|package| not_called(package.folder()))
        .collect()
}

fn not_called(folder: &Path) -> Diagnostic {
    let script = folder.join("build.rs");
    let found = if folder.join("src/build.rs").exists() && !script.exists() {
        let fix =
            format!("move src/build.rs up beside Cargo.toml, and have it call the guard:\n{CALL}");
        Diagnostic::warning(
            Code::GuardNotCalled,
            "build.rs lies under src/, where Cargo never runs it",
            fix,
        )
    } else {
        let fix = format!(
            "add torch-link-guard to its [build-dependencies], and put this in {}:\n{CALL}",
            script.display()
        );
        Diagnostic::warning(
            Code::GuardNotCalled,
            "this package uses tch, but its build script does not call the guard",
            fix,
        )
    };
    found.with("package", folder.display())
}
