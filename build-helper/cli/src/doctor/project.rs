//! The Cargo project around the current folder, as Cargo itself describes it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cargo_metadata::{CrateType, DependencyKind, Metadata, MetadataCommand};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::{Package, Project, lockfile};
use torch_link_guard_core::{files, paths};

const TORCH_CRATES: [&str; 5] = ["tch", "torch-sys", "rust-bert", "burn-tch", "pyo3-tch"];
const GUARD: &str = "torch-link-guard";

pub fn read(folder: &Path, environment: &Environment) -> Project {
    let nearest = folder
        .ancestors()
        .find(|folder| folder.join("Cargo.toml").is_file());
    let metadata = nearest.and_then(|nearest| ask_cargo(nearest, environment));
    let of_cargo = metadata
        .iter()
        .map(|metadata| metadata.target_directory.clone().into());
    let usual = environment
        .path("CARGO_TARGET_DIR")
        .into_iter()
        .chain(folder.ancestors().map(|folder| folder.join("target")));
    let targets: Vec<PathBuf> = of_cargo.chain(usual).collect();
    let build_folders = targets
        .iter()
        .flat_map(|target| ["*/build", "*/*/build"].map(|pattern| files::expand(target, pattern)));
    Project {
        folder: folder.to_owned(),
        torch_sys: folder
            .ancestors()
            .map(|folder| folder.join("Cargo.lock"))
            .find(|path| path.is_file())
            .and_then(|path| lockfile::torch_sys(&path, None)),
        build_folders: build_folders.flatten().collect(),
        packages: match (nearest, metadata) {
            (Some(nearest), Some(metadata)) => packages(nearest, metadata, environment),
            _ => nearest.and_then(from_manifest).into_iter().collect(),
        },
    }
}

/// Without the dependencies, Cargo resolves nothing, and so needs no network and writes no file.
fn ask_cargo(folder: &Path, environment: &Environment) -> Option<Metadata> {
    MetadataCommand::new()
        .cargo_path(
            environment
                .path("CARGO")
                .or_else(|| environment.program("cargo"))?,
        )
        .current_dir(folder)
        .no_deps()
        .other_options(["--offline".to_owned()])
        .env("RUSTUP_AUTO_INSTALL", "0")
        .exec()
        .ok()
}

/// The workspace's members, and whatever they reach through path dependencies.
fn packages(nearest: &Path, workspace: Metadata, environment: &Environment) -> Vec<Package> {
    let folder_of = |package: &cargo_metadata::Package| {
        paths::folder_of(package.manifest_path.as_std_path()).to_owned()
    };
    let is_at_root = files::same_file(nearest, workspace.workspace_root.as_std_path());
    let member_count = workspace.packages.len();
    let mut known = workspace.packages;
    let mut indices: HashMap<PathBuf, Option<usize>> =
        known.iter().map(folder_of).zip((0..).map(Some)).collect();
    let mut packages = Vec::new();
    while let Some(package) = known.get(packages.len()).cloned() {
        let used = package
            .dependencies
            .iter()
            .filter(|used| used.kind == DependencyKind::Normal);
        let mut dependencies = Vec::new();
        for path in used
            .filter_map(|used| used.path.as_deref())
            .map(|path| path.as_std_path())
        {
            if !indices.contains_key(path) {
                indices.insert(path.to_owned(), None);
                for other in ask_cargo(path, environment)
                    .into_iter()
                    .flat_map(|other| other.packages)
                {
                    indices
                        .entry(folder_of(&other))
                        .or_default()
                        .get_or_insert_with(|| {
                            known.push(other);
                            known.len() - 1
                        });
                }
            }
            dependencies.extend(indices[path]);
        }
        let folder = folder_of(&package);
        packages.push(Package {
            is_selected: packages.len() < member_count
                && (is_at_root || files::same_file(&folder, nearest)),
            dependencies,
            ..from_metadata(&folder, &package)
        });
    }
    packages
}

fn from_metadata(folder: &Path, package: &cargo_metadata::Package) -> Package {
    let of_kind = |kind: DependencyKind| {
        package
            .dependencies
            .iter()
            .filter(move |used| used.kind == kind)
    };
    let guard = of_kind(DependencyKind::Build).find(|used| used.name == GUARD);
    let script = package
        .targets
        .iter()
        .find(|target| target.is_custom_build());
    let mut products = package.targets.iter().filter(|target| !target.is_example());
    Package {
        is_final: products
            .any(|target| target.is_bin() || target.crate_types.contains(&CrateType::CDyLib)),
        names_tch: of_kind(DependencyKind::Normal)
            .any(|used| TORCH_CRATES.contains(&used.name.as_str())),
        ..with_script(
            folder,
            script.map(|script| script.src_path.as_std_path()),
            guard.and_then(|guard| guard.rename.as_deref()),
        )
    }
}

/// For where Cargo is not installed, or refuses the project.
fn from_manifest(folder: &Path) -> Option<Package> {
    let manifest = Manifest::read(folder)?;
    let guard = manifest
        .dependencies("build-dependencies")
        .into_iter()
        .find(|(_, package)| *package == GUARD);
    Some(Package {
        is_selected: true,
        is_final: manifest.is_final(),
        names_tch: manifest
            .dependencies("dependencies")
            .iter()
            .any(|(_, package)| TORCH_CRATES.contains(package)),
        ..with_script(
            folder,
            manifest.build_script().as_deref(),
            guard.map(|(key, _)| key),
        )
    })
}

fn with_script(folder: &Path, script: Option<&Path>, guard_renamed: Option<&str>) -> Package {
    let name = guard_renamed.unwrap_or(GUARD).replace('-', "_");
    let source = script.and_then(files::read_text).unwrap_or_default();
    let mut code = source.lines().filter_map(|line| line.split("//").next());
    Package {
        folder: files::real(folder),
        calls_guard: code.any(|code| code.contains(&name)),
        is_script_misplaced: folder.join("src/build.rs").exists()
            && !folder.join("build.rs").exists(),
        ..Package::default()
    }
}
