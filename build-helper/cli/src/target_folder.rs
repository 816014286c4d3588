//! Finds the project that built a file, so that `check` and `bundle` can take its settings.
//!
//! Only files are read. Running Cargo in a folder that is not trusted could run that folder's programs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::BACKEND_RECORD;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::setup_folder;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_loader::{files, paths};

use crate::output;

/// The tables and the local choice of the project whose target folder holds `file`. Any other file gets the defaults.
pub fn settings_for(file: &Path) -> anyhow::Result<Settings> {
    let (file, mut settings) = (files::real(file), Settings::default());
    let inputs = inputs_of(&file);
    let Some(package) = package_among(&inputs, &file).or_else(|| project_above(&file)) else {
        return Ok(settings);
    };
    let local = setup_folder::local_choice(&Manifest::workspace_root(&package));
    let applied = settings.apply_tables(&package);
    applied
        .and_then(|()| settings.apply_local_choice(&local))
        .map_err(|problem| output::as_error(&problem))?;
    if !settings.origins.is_empty() {
        output::inform(&format!(
            "Using the settings of the project in {}.\n",
            output::shown(&package)
        ));
    }
    let records = inputs.iter().filter(|path| path.ends_with(BACKEND_RECORD));
    settings.backend_left_out_by = records
        .filter_map(|path| Origin::from_json(&files::read_text(path)?))
        .max();
    Ok(settings)
}

/// The files that Cargo lists in the `.d` file beside a finished program: its sources, and what its build scripts watch.
fn inputs_of(file: &Path) -> Vec<PathBuf> {
    let text = files::read_text(&file.with_extension("d")).unwrap_or_default();
    let rule = text.lines().next().unwrap_or_default().replace("\\ ", "\0");
    let words = rule
        .split(' ')
        .skip(1)
        .map(|word| PathBuf::from(word.replace('\0', " ")));
    words.filter(|path| path.is_absolute()).collect()
}

/// Of the packages that these sources belong to, returns the one that no other depends on.
fn package_among(inputs: &[PathBuf], file: &Path) -> Option<PathBuf> {
    let is_source = |path: &&PathBuf| {
        path.extension().is_some_and(|own| own == "rs") && !path.starts_with(paths::folder_of(file))
    };
    let folders = BTreeSet::from_iter(
        inputs
            .iter()
            .filter(is_source)
            .map(|path| paths::folder_of(path)),
    );
    let packages = BTreeSet::from_iter(
        folders
            .iter()
            .filter_map(|own| Manifest::nearest_folder(own)),
    );
    let manifests = Vec::from_iter(packages.into_iter().filter_map(Manifest::read));
    let tables = ["dependencies", "build-dependencies"];
    let used = manifests
        .iter()
        .flat_map(|own| tables.map(|table| own.dependencies(table)))
        .flatten();
    let used = BTreeSet::from_iter(used.map(|dependency| dependency.package));
    let unused = manifests
        .iter()
        .filter(|own| own.package_name().is_some_and(|name| !used.contains(name)));
    Some(unused.max_by_key(|own| own.is_final())?.folder().to_owned())
}

/// Serves a file without such a list, such as a test.
fn project_above(file: &Path) -> Option<PathBuf> {
    let is_target =
        |folder: &&Path| folder.ends_with("target") || folder.join("CACHEDIR.TAG").exists();
    let mut projects = file
        .ancestors()
        .skip(1)
        .filter(is_target)
        .filter_map(Path::parent);
    Some(
        projects
            .find(|folder| folder.join("Cargo.toml").is_file())?
            .to_owned(),
    )
}
