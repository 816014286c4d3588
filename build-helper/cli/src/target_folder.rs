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
use torch_link_guard_loader::stored;
use torch_link_guard_loader::{files, paths};

use crate::output;

/// Returns the settings of the project that built `file`, from its settings tables and this machine's local choice. A
/// file that belongs to no project gets the defaults.
pub fn settings_for(file: &Path) -> anyhow::Result<Settings> {
    let (file, mut settings) = (files::real(file), Settings::default());
    let inputs = dep_info_inputs(&file);
    let Some(package) = top_package(&inputs, &file).or_else(|| project_above(&file)) else {
        return Ok(settings);
    };
    let local = setup_folder::local_choice(&Manifest::workspace_root(&package));
    let applied = settings.apply_tables(&package);
    applied
        .and_then(|()| settings.apply_local_choice(&local))
        .map_err(|problem| output::as_error(&problem))?;
    if !settings.origins.is_empty() {
        output::print_to_stderr(&format!(
            "Using the settings of the project in {}.\n",
            output::shown(&package)
        ));
    }
    let records = inputs.iter().filter(|path| path.ends_with(BACKEND_RECORD));
    settings.backend_left_out_by = records
        .filter_map(|path| stored::decode::<Origin>(&files::read_text(path)?))
        .max();
    Ok(settings)
}

/// Returns the files that Cargo lists in the `.d` file beside a program: its sources, and the files that its build
/// scripts watch.
fn dep_info_inputs(file: &Path) -> Vec<PathBuf> {
    let text = files::read_text(&file.with_extension("d")).unwrap_or_default();
    let rule = text.lines().next().unwrap_or_default().replace("\\ ", "\0");
    let words = rule
        .split(' ')
        .skip(1)
        .map(|word| PathBuf::from(word.replace('\0', " ")));
    words.filter(|path| path.is_absolute()).collect()
}

/// Finds the packages that these sources belong to, and returns the one that none of the others depends on.
fn top_package(inputs: &[PathBuf], file: &Path) -> Option<PathBuf> {
    let is_source = |path: &&PathBuf| {
        path.extension().is_some_and(|extension| extension == "rs")
            && !path.starts_with(paths::folder_of(file))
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
            .filter_map(|folder| Manifest::nearest_folder(folder)),
    );
    let manifests = Vec::from_iter(packages.into_iter().filter_map(Manifest::read));
    let tables = ["dependencies", "build-dependencies"];
    let used = manifests
        .iter()
        .flat_map(|manifest| tables.map(|table| manifest.dependencies(table)))
        .flatten();
    let used = BTreeSet::from_iter(used.map(|dependency| dependency.package));
    let unused = manifests.iter().filter(|manifest| {
        manifest
            .package_name()
            .is_some_and(|name| !used.contains(name))
    });
    Some(
        unused
            .max_by_key(|manifest| manifest.is_final())?
            .folder()
            .to_owned(),
    )
}

/// Finds the project whose target folder contains `file`. This is the fallback if no `.d` file names the package, as
/// for a test.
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
