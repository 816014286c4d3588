//! Lists the folders that may hold the GPU libraries which a libtorch cannot find by itself.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::stored;
use torch_link_guard_loader::{files, paths};

use super::pkg_config;
use crate::catalog;
use crate::catalog::OsExt;
use crate::install::libtorch::Libtorch;
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub folder: PathBuf,
    /// The variable or convention that suggested the folder.
    pub source: String,
}

stored! { struct Candidate { folder, source } }

impl Candidate {
    /// Whether the user named this folder for GPU libraries, in which case it takes priority over the system's copy.
    pub(crate) fn is_users_choice(&self) -> bool {
        self.source.starts_with("CUD") || self.source.starts_with("TORCH_LINK_GUARD")
    }
}

/// Returns the candidate folders in order of preference. `stubs` folders are never among them.
pub fn candidates(
    environment: &Environment,
    settings: &Settings,
    libtorch: &Libtorch,
    target: Platform,
) -> Vec<Candidate> {
    let conventions = target.os.torch();
    let mut candidates: Vec<Candidate> = Vec::new();
    let mut add = |source: &str, prefixes: Vec<PathBuf>| {
        let absolute = prefixes.iter().filter(|prefix| prefix.is_absolute());
        for folder in absolute.flat_map(|prefix| library_folders(prefix, target)) {
            if !candidates.iter().any(|known| known.folder == folder) {
                candidates.push(Candidate {
                    folder,
                    source: source.to_owned(),
                });
            }
        }
    };
    add("TORCH_LINK_GUARD_SEARCH", settings.search.clone());
    add("beside libtorch", vec![libtorch.root.clone()]);
    let site = paths::folder_of(&libtorch.root);
    add(
        "nvidia wheels",
        files::expand_newest_first(site, "nvidia/*"),
    );
    for variable in catalog::PREFIX_VARIABLES {
        add(
            variable,
            environment
                .get(variable)
                .iter()
                .flat_map(std::env::split_paths)
                .collect(),
        );
    }
    if site.ends_with("site-packages") {
        // Wheels for Intel GPUs, and conda's own, keep their libraries in the environment's prefix.
        let prefix = site.ancestors().nth(conventions.site_packages_depth);
        add(
            "the Python environment",
            prefix.map(Path::to_owned).into_iter().collect(),
        );
    }
    let pythons = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|variable| environment.get_untracked(variable));
    let patterns = [
        "lib/python*/site-packages/nvidia/*",
        "Lib/site-packages/nvidia/*",
    ];
    add(
        "nvidia wheels",
        pythons
            .flat_map(|prefix| {
                patterns.map(|pattern| files::expand_newest_first(prefix.as_ref(), pattern))
            })
            .flatten()
            .collect(),
    );
    if target == Platform::host() {
        let nvcc = environment.program("nvcc").map(|nvcc| files::real(&nvcc));
        add(
            "nvcc on PATH",
            nvcc.iter()
                .filter_map(|nvcc| nvcc.ancestors().nth(2))
                .map(Path::to_owned)
                .collect(),
        );
        add("pkg-config", pkg_config::library_folders(environment));
    }
    let base = match conventions.nvidia.base_variable {
        Some(variable) => environment.get_untracked(variable).map(PathBuf::from),
        None => Some(settings.sysroot.clone().unwrap_or_else(|| "/".into())),
    };
    for pattern in conventions.nvidia.standard_prefixes {
        add(
            "standard prefixes",
            base.iter()
                .flat_map(|base| files::expand(base, pattern))
                .rev()
                .collect(),
        );
    }
    let release = libtorch
        .built_against
        .cuda
        .as_ref()
        .map_or("*".to_owned(), |cuda| cuda.major().to_string());
    for pattern in conventions.nvidia.folders_by_release {
        add(
            "standard prefixes",
            base.iter()
                .flat_map(|base| files::expand_newest_first(base, &format!("{pattern}/{release}")))
                .collect(),
        );
    }
    candidates
}

/// Returns the folders below a prefix that may hold libraries. If `prefix` is a file, its folder is used.
pub(crate) fn library_folders(prefix: &Path, target: Platform) -> Vec<PathBuf> {
    let prefix = if prefix.is_file() {
        paths::folder_of(prefix)
    } else {
        prefix
    };
    let patterns = target.os.torch().nvidia.prefix_folders.iter();
    let is_usable = |folder: &PathBuf| {
        folder.is_dir() && !folder.ends_with("stubs") && !files::real(folder).ends_with("stubs")
    };
    patterns
        .flat_map(|pattern| files::expand_newest_first(prefix, pattern))
        .filter(is_usable)
        .collect()
}
