//! Finds the system's CUDA and cuDNN through pkg-config.

use std::path::PathBuf;

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::version::newest_first;

pub(crate) fn library_folders(environment: &Environment) -> Vec<PathBuf> {
    let search_path: Vec<PathBuf> = environment
        .get("PKG_CONFIG_PATH")
        .iter()
        .flat_map(std::env::split_paths)
        .collect();
    let mut config = ::pkg_config::Config::new();
    config
        .cargo_metadata(false)
        .env_metadata(false)
        .probe_cflags(false);
    let probe = |package: String| {
        // The `pkg-config` crate sees this process's variables, but not those from Cargo's configuration.
        let file = search_path
            .iter()
            .map(|folder| folder.join(format!("{package}.pc")))
            .find(|file| file.is_file());
        let by_file = file.and_then(|file| config.probe(file.to_str()?).ok());
        by_file.or_else(|| config.probe(&package).ok())
    };
    packages(environment)
        .into_iter()
        .filter_map(probe)
        .flat_map(|library| library.link_paths)
        .collect()
}

/// Lists the CUDA runtime and cuDNN packages, newest first. Their names are versioned, such as `cudart-13.2`, and the
/// `pkg-config` crate cannot list packages.
fn packages(environment: &Environment) -> Vec<String> {
    let name = environment
        .path("PKG_CONFIG")
        .unwrap_or_else(|| "pkg-config".into());
    let listing = environment
        .program(name)
        .and_then(|program| environment.ask(&program, &["--list-all"]).ok());
    let names = listing
        .iter()
        .flat_map(|listing| listing.lines())
        .filter_map(|line| line.split_whitespace().next());
    let mut names: Vec<String> = names
        .filter(|name| name.starts_with("cudart") || name.starts_with("cudnn"))
        .map(str::to_owned)
        .collect();
    names.sort_by(|one, other| newest_first(one.as_bytes(), other.as_bytes()));
    names
}
