//! The graph of a build's packages and their normal dependencies.
//!
//! Cargo describes the members and the path dependencies, and the lock file describes the rest.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cargo_metadata::{CrateType, DependencyKind, Metadata};
use proc_macro2::{TokenStream, TokenTree};
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::lockfile::Lockfile;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::{Package, TORCH_CRATES};
use torch_link_guard_core::settings::messages::BadManifest;
use torch_link_guard_loader::{files, paths};

use super::metadata::Cargo;

pub const GUARD: &str = "torch-link-guard";

#[derive(Default)]
pub struct Graph {
    pub packages: Vec<Package>,
    pub problems: Vec<BadManifest>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Node {
    Folder(PathBuf),
    /// An index into the lock file's packages.
    Locked(usize),
}

/// A package with the nodes that it depends on.
type Described = (Package, Vec<Node>);

impl Graph {
    /// Reads the graph around the package in `nearest`. `workspace` is `None` if Cargo is not installed or refuses the
    /// project.
    pub fn read(
        nearest: &Path,
        workspace: Option<Metadata>,
        lockfile: &Lockfile,
        sources: &CargoFiles,
        cargo: &Cargo,
    ) -> Self {
        let mut reader = Reader::new(lockfile, sources, cargo);
        let (is_at_root, members) = match workspace {
            Some(workspace) => (
                files::same_file(nearest, workspace.workspace_root.as_std_path()),
                reader.remember(workspace),
            ),
            None => {
                let own = Manifest::read(nearest).map(|manifest| reader.by_manifest(&manifest));
                return Self {
                    packages: own.map_or_else(Vec::new, |own| reader.walk(vec![own], Vec::new())),
                    problems: reader.problems,
                };
            }
        };
        let starts = members.iter().map(|folder| {
            let (mut package, used) = reader.by_folder(folder);
            package.is_selected = is_at_root || files::same_file(folder, nearest);
            (package, used)
        });
        let starts = starts.collect();
        Self {
            packages: reader.walk(starts, members),
            problems: reader.problems,
        }
    }
}

struct Reader<'a> {
    lockfile: &'a Lockfile,
    sources: &'a CargoFiles<'a>,
    cargo: &'a Cargo<'a>,
    /// The packages that Cargo has described, by folder.
    known: HashMap<PathBuf, cargo_metadata::Package>,
    /// The indices of the lock file's path packages, which have no source, by name.
    locked_by_path: HashMap<&'a str, Vec<usize>>,
    /// Whether each package in the lock file is tch or the guard, or depends on one of them.
    is_relevant: Vec<bool>,
    problems: Vec<BadManifest>,
}

impl<'a> Reader<'a> {
    fn new(lockfile: &'a Lockfile, sources: &'a CargoFiles<'a>, cargo: &'a Cargo<'a>) -> Self {
        let mut locked_by_path: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, locked) in lockfile.packages.iter().enumerate() {
            if locked.source.is_empty() {
                locked_by_path.entry(&locked.name).or_default().push(index);
            }
        }
        Self {
            lockfile,
            sources,
            cargo,
            known: HashMap::new(),
            locked_by_path,
            is_relevant: lockfile.leads_to(|name| name == GUARD || TORCH_CRATES.contains(&name)),
            problems: Vec::new(),
        }
    }

    /// Remembers the members of a workspace, and returns their folders.
    fn remember(&mut self, workspace: Metadata) -> Vec<PathBuf> {
        let remember = |package: cargo_metadata::Package| {
            let folder = paths::folder_of(package.manifest_path.as_std_path()).to_owned();
            self.known.insert(folder.clone(), package);
            folder
        };
        workspace.packages.into_iter().map(remember).collect()
    }

    /// Adds the transitive dependencies of the packages in `described`. `folders` are the folders of its first entries.
    fn walk(&mut self, mut described: Vec<Described>, folders: Vec<PathBuf>) -> Vec<Package> {
        let mut indices: HashMap<Node, usize> =
            folders.into_iter().map(Node::Folder).zip(0..).collect();
        let mut next = 0;
        while let Some((_, used)) = described.get_mut(next) {
            for node in std::mem::take(used) {
                let index = *indices.entry(node).or_insert_with_key(|node| {
                    described.push(match node {
                        Node::Folder(folder) => self.by_folder(folder),
                        Node::Locked(index) => self.by_lockfile(*index),
                    });
                    described.len() - 1
                });
                described[next].0.dependencies.push(index);
            }
            next += 1;
        }
        described.into_iter().map(|(package, _)| package).collect()
    }

    fn by_folder(&mut self, folder: &Path) -> Described {
        if !self.known.contains_key(folder) {
            match self.cargo.describe(folder) {
                Ok(workspace) => drop(workspace.map(|workspace| self.remember(workspace))),
                Err(problem @ BadManifest::NotToml { .. }) => self.problems.push(problem),
                // Cargo accepts as a dependency some packages that it refuses to start from.
                Err(BadManifest::Refused { .. }) => {}
            }
        }
        if let Some(package) = self.known.get(folder) {
            return self.by_metadata(folder, package);
        }
        let manifest = Manifest::read(folder);
        let (mut package, used) = manifest
            .map(|manifest| self.by_manifest(&manifest))
            .unwrap_or_default();
        package.is_selected = false;
        (package, used)
    }

    fn by_metadata(&self, folder: &Path, package: &cargo_metadata::Package) -> Described {
        let of_kind = |kind| {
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
        let described = Package {
            is_final: products
                .any(|target| target.is_bin() || target.crate_types.contains(&CrateType::CDyLib)),
            names_tch: of_kind(DependencyKind::Normal)
                .any(|used| TORCH_CRATES.contains(&used.name.as_str())),
            is_proc_macro: package.targets.iter().any(|target| target.is_proc_macro()),
            ..with_script(
                folder,
                script.map(|script| script.src_path.as_std_path()),
                guard.and_then(|guard| guard.rename.as_deref()),
            )
        };
        let version = package.version.to_string();
        let same_name = self
            .locked_by_path
            .get(package.name.as_str())
            .into_iter()
            .flatten();
        let locked = same_name
            .copied()
            .find(|&index| self.lockfile.packages[index].version == version);
        let mut used = self.locked_dependencies(locked, |name| {
            of_kind(DependencyKind::Normal).any(|used| used.name == name && used.path.is_none())
        });
        let by_path = of_kind(DependencyKind::Normal).filter_map(|used| used.path.clone());
        used.extend(by_path.map(|folder| Node::Folder(folder.into())));
        (described, used)
    }

    /// Describes a package from its manifest, when Cargo cannot describe it.
    fn by_manifest(&self, manifest: &Manifest) -> Described {
        let mut by_path = self.locked_by_path.values().flatten().copied();
        let locked = by_path.find(|&index| {
            let locked = &self.lockfile.packages[index];
            manifest.describes(&locked.name, &locked.version)
        });
        let package = Package {
            is_selected: true,
            ..from_manifest(manifest)
        };
        (
            package,
            self.locked_dependencies(locked, |name| is_linked(manifest, name)),
        )
    }

    fn by_lockfile(&self, index: usize) -> Described {
        let locked = &self.lockfile.packages[index];
        let manifest = self.sources.manifest(locked);
        let mut package = manifest.as_ref().map(from_manifest).unwrap_or_default();
        // Nothing builds the programs of a dependency.
        package.is_final = false;
        package.names_tch |= TORCH_CRATES.contains(&locked.name.as_str());
        if manifest.is_none() {
            let mut used = locked.dependencies.iter();
            package.guards_dependents =
                used.any(|&used| self.lockfile.packages[used].name == GUARD);
        }
        let is_linked = |name: &str| {
            manifest
                .as_ref()
                .is_none_or(|manifest| is_linked(manifest, name))
        };
        (package, self.locked_dependencies(Some(index), is_linked))
    }

    fn locked_dependencies(
        &self,
        of: Option<usize>,
        is_linked: impl Fn(&str) -> bool,
    ) -> Vec<Node> {
        let packages = &self.lockfile.packages;
        let all = of
            .into_iter()
            .flat_map(|index| packages[index].dependencies.iter().copied());
        all.filter(|&used| self.is_relevant[used] && is_linked(&packages[used].name))
            .map(Node::Locked)
            .collect()
    }
}

/// Returns whether a locked dependency is a normal one. If no table of the manifest names it, the workspace has renamed
/// it, and it is assumed to be normal.
fn is_linked(manifest: &Manifest, name: &str) -> bool {
    let is_in = |table| {
        manifest
            .dependencies(table)
            .iter()
            .any(|used| used.package == name)
    };
    is_in("dependencies") || !is_in("build-dependencies") && !is_in("dev-dependencies")
}

fn from_manifest(manifest: &Manifest) -> Package {
    let guard = manifest
        .dependencies("build-dependencies")
        .into_iter()
        .find(|used| used.package == GUARD);
    Package {
        is_final: manifest.is_final(),
        names_tch: manifest
            .dependencies("dependencies")
            .iter()
            .any(|used| TORCH_CRATES.contains(&used.package.as_str())),
        is_proc_macro: manifest.is_proc_macro(),
        ..with_script(
            manifest.folder(),
            manifest.build_script().as_deref(),
            guard.as_ref().map(|used| used.key.as_str()),
        )
    }
}

/// Describes a package by what its build script says about the guard.
fn with_script(folder: &Path, script: Option<&Path>, guard_renamed: Option<&str>) -> Package {
    let name = guard_renamed.unwrap_or(GUARD).replace('-', "_");
    let source = script.and_then(files::read_text).unwrap_or_default();
    let words = identifiers(&source);
    // A script that cannot be split into tokens is searched as plain text.
    let mentions = |word: &str| {
        words.as_ref().map_or(source.contains(word), |own| {
            own.iter().any(|own| own.ends_with(word))
        })
    };
    Package {
        folder: files::real(folder),
        calls_guard: mentions(&name),
        guards_dependents: mentions("link_for_dependents"),
        is_script_misplaced: folder.join("src/build.rs").exists()
            && !folder.join("build.rs").exists(),
        ..Package::default()
    }
}

/// Returns the identifiers outside comments and strings, or `None` if the source cannot be split into tokens.
fn identifiers(source: &str) -> Option<Vec<String>> {
    let (mut words, mut pending) = (Vec::new(), vec![source.parse::<TokenStream>().ok()?]);
    while let Some(tokens) = pending.pop() {
        for token in tokens {
            match token {
                TokenTree::Ident(word) => words.push(word.to_string()),
                TokenTree::Group(group) => pending.push(group.stream()),
                _ => {}
            }
        }
    }
    Some(words)
}
