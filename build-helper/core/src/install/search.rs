//! Folders that may hold the GPU libraries which a libtorch cannot find alone.

use std::path::{Path, PathBuf};

use super::Libtorch;
use crate::environment::Environment;
use crate::paths;
use crate::platform::{Os, Platform};
use crate::settings::Settings;
use crate::{catalog, files};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub folder: PathBuf,
    /// The variable or convention that led here.
    pub source: &'static str,
}

impl Candidate {
    /// Whether someone named this folder for the purpose, so that it beats the system's copy.
    pub fn is_users_choice(&self) -> bool {
        self.source.starts_with("CUD") || self.source.starts_with("TORCH_LINK_GUARD")
    }
}

/// In order of preference. `stubs` folders are never among them.
pub fn candidates(
    environment: &Environment,
    settings: &Settings,
    libtorch: &Libtorch,
    target: Platform,
) -> Vec<Candidate> {
    let mut found: Vec<Candidate> = Vec::new();
    let mut add = |source: &'static str, prefixes: Vec<PathBuf>| {
        for prefix in prefixes.iter().filter(|prefix| prefix.is_absolute()) {
            let prefix = if prefix.is_file() {
                paths::folder_of(prefix)
            } else {
                prefix
            };
            for folder in catalog::prefix_folders(target.os)
                .iter()
                .flat_map(|pattern| files::expand(prefix, pattern))
            {
                let usable = folder.is_dir()
                    && !folder.ends_with("stubs")
                    && !files::real(&folder).ends_with("stubs");
                if usable && !found.iter().any(|known| known.folder == folder) {
                    found.push(Candidate { folder, source });
                }
            }
        }
    };
    add("TORCH_LINK_GUARD_SEARCH", settings.search.clone());
    add("beside libtorch", vec![libtorch.root.clone()]);
    let site = paths::folder_of(&libtorch.root);
    add("nvidia wheels", files::expand(site, "nvidia/*"));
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
        let prefix = site
            .ancestors()
            .nth(if target.os == Os::Windows { 2 } else { 3 });
        add(
            "the Python environment",
            prefix.map(Path::to_owned).into_iter().collect(),
        );
    }
    let pythons = ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(|variable| environment.peek(variable));
    let patterns = [
        "lib/python*/site-packages/nvidia/*",
        "Lib/site-packages/nvidia/*",
    ];
    add(
        "nvidia wheels",
        pythons
            .flat_map(|prefix| patterns.map(|pattern| files::expand(prefix.as_ref(), pattern)))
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
        add("pkg-config", known_to_pkg_config(environment));
    }
    let base = match target.os {
        Os::Windows => environment.peek("ProgramFiles").map(PathBuf::from),
        _ => Some(settings.sysroot.clone().unwrap_or_else(|| "/".into())),
    };
    for pattern in catalog::standard_prefixes(target.os) {
        add(
            "standard prefixes",
            base.iter()
                .flat_map(|base| files::expand(base, pattern))
                .rev()
                .collect(),
        );
    }
    found
}

/// NVIDIA's packages have versioned names, such as `cudart-13.2`, so they must be listed first.
fn known_to_pkg_config(environment: &Environment) -> Vec<PathBuf> {
    environment.get("PKG_CONFIG_PATH");
    let program = environment
        .path("PKG_CONFIG")
        .unwrap_or_else(|| "pkg-config".into());
    let Some(program) = environment.program(program) else {
        return Vec::new();
    };
    let listing = environment
        .ask(&program, &["--list-all"])
        .unwrap_or_default();
    let packages = listing
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    packages
        .filter(|package| package.starts_with("cudart") || package.starts_with("cudnn"))
        .filter_map(|package| {
            environment
                .ask(&program, &["--variable=libdir", package])
                .ok()
        })
        .map(|folder| folder.trim().replace("\\ ", " ").into())
        .collect()
}
