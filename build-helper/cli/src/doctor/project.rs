//! The Cargo project around the current folder: does it use tch, and does it call the guard?

use std::path::{Path, PathBuf};

use toml::{Table, Value};
use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::install::{Project, lockfile};

const CALL: &str = "fn main() { torch_link_guard::link(); }";

pub fn read(folder: &Path, environment: &Environment) -> Project {
    let targets =
        environment.path("CARGO_TARGET_DIR").into_iter().chain(folder.ancestors().map(|folder| folder.join("target")));
    let build_folders =
        targets.flat_map(|target| ["*/build", "*/*/build"].map(|pattern| files::expand(&target, pattern))).flatten();
    Project {
        folder: folder.to_owned(),
        torch_sys: lockfile::torch_sys(folder, None),
        build_folders: build_folders.collect(),
    }
}

fn manifest(folder: &Path) -> Option<Table> {
    files::read_text(&folder.join("Cargo.toml"))?.parse().ok()
}

pub fn judge(folder: &Path) -> Vec<Diagnostic> {
    let Some((root, nearest)) = folder.ancestors().find_map(|folder| Some((folder, manifest(folder)?))) else {
        return Vec::new();
    };
    let members = nearest.get("workspace").and_then(|workspace| workspace.get("members")?.as_array());
    let mut folders: Vec<PathBuf> = members
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .flat_map(|pattern| files::expand(root, pattern))
        .collect();
    folders.retain(|folder| !files::same_file(folder, root));
    folders.push(root.to_owned());
    let packages: Vec<(PathBuf, Table)> =
        folders.into_iter().filter_map(|folder| Some((folder.clone(), manifest(&folder)?))).collect();
    let is_guarded = packages.iter().any(|(folder, manifest)| calls_guard(folder, manifest));
    // A library is looked after by the program that uses it.
    let unguarded = packages.iter().filter(|(folder, manifest)| {
        uses_tch(manifest) && !calls_guard(folder, manifest) && (!is_guarded || folder.join("src/main.rs").exists())
    });
    unguarded.map(|(folder, _)| not_called(folder)).collect()
}

/// The name under which a package depends on one of `crates`, in any table of that kind.
fn dependency<'a>(manifest: &'a Table, kind: &str, crates: &[&str]) -> Option<&'a str> {
    let by_target =
        manifest.get("target").and_then(Value::as_table).into_iter().flatten().filter_map(|(_, table)| table.get(kind));
    let mut entries = manifest.get(kind).into_iter().chain(by_target).filter_map(Value::as_table).flatten();
    let found =
        entries.find(|(name, entry)| crates.contains(&entry.get("package").and_then(Value::as_str).unwrap_or(name)));
    found.map(|(name, _)| name.as_str())
}

fn uses_tch(manifest: &Table) -> bool {
    dependency(manifest, "dependencies", &["tch", "torch-sys", "rust-bert", "burn-tch", "pyo3-tch"]).is_some()
}

fn calls_guard(folder: &Path, manifest: &Table) -> bool {
    let script = match manifest.get("package").and_then(|package| package.get("build")) {
        Some(Value::Boolean(false)) => return false,
        named => named.and_then(Value::as_str).unwrap_or("build.rs"),
    };
    let name = dependency(manifest, "build-dependencies", &["torch-link-guard"])
        .unwrap_or("torch-link-guard")
        .replace('-', "_");
    let source = files::read_text(&folder.join(script)).unwrap_or_default();
    source.lines().any(|line| line.split("//").next().is_some_and(|code| code.contains(&name)))
}

fn not_called(folder: &Path) -> Diagnostic {
    let script = folder.join("build.rs");
    let found = if folder.join("src/build.rs").exists() && !script.exists() {
        let fix = format!("move src/build.rs up beside Cargo.toml, and have it call the guard:\n{CALL}");
        Diagnostic::warning(Code::GuardNotCalled, "build.rs lies under src/, where Cargo never runs it", fix)
    } else {
        let fix = format!("cargo add --build torch-link-guard, and put this in {}:\n{CALL}", script.display());
        Diagnostic::warning(
            Code::GuardNotCalled,
            "this package uses tch, but its build script does not call the guard",
            fix,
        )
    };
    found.with("package", folder.display())
}
