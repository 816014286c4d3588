//! Finds the operator libraries to keep, from the package names in `keep` and the operators that the models call.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::Loader;
use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_model::{Model, Operator};

use crate::install::Libtorch;
use crate::install::extensions::{Extension, SiblingPackages, normal_name};
use crate::install::registry::{OperatorEvidence, Registry};
use crate::settings;
use crate::settings::Settings;

/// The libraries that the guard has found for `keep` and for the models.
#[derive(Debug, Default)]
pub struct Extensions {
    pub kept: Vec<Extension>,
    /// The kept libraries that only a model asked for.
    pub unasked: Vec<PathBuf>,
    /// The names in `keep` that match no package or library.
    pub not_found: Vec<String>,
}

/// The limit on searches for an operator. Each search reads through all the packages.
const MOST_SEARCHES: usize = 16;

/// Finds the libraries for a program that is still to be linked. Afterwards `settings.keep` holds only paths.
pub(crate) fn for_install(
    settings: &mut Settings,
    models: &[&Model],
    libtorch: &Libtorch,
    target: Platform,
) -> Extensions {
    let foreign = models.iter().flat_map(|model| model.operators());
    let mut wanted: Vec<&Operator> = foreign.filter(|operator| !operator.is_built_in()).collect();
    let names = take_names(settings);
    if names.is_empty() && wanted.is_empty() {
        return Extensions::default();
    }
    let neighbours = SiblingPackages::of(libtorch, target);
    let mut found = by_name(names, Some(&neighbours), settings);
    for path in &settings.keep {
        drop_provided(&mut wanted, path, target);
    }
    let core = libtorch.libraries.core_libraries().next();
    let core = core.and_then(|core| Binary::open_for(core, target.cpu).ok());
    let (registry, mut searches) = (core.as_ref().map(Registry::of_libtorch), 0);
    while let Some(operator) = wanted.pop() {
        let is_worth_a_search = || {
            let is_lacking = !registry.iter().any(|own| own.libtorch_has(operator));
            searches += usize::from(is_lacking);
            is_lacking && searches <= MOST_SEARCHES
        };
        if let Some(extension) = neighbours.providing(operator, is_worth_a_search) {
            drop_provided(&mut wanted, &extension.path, target);
            found.unasked.push(extension.path.clone());
            keep(extension, &mut found, settings);
        }
    }
    if found.kept.iter().any(|extension| extension.needs_python) {
        settings.keep.extend(neighbours.python_library());
    }
    found
}

/// Finds the libraries for a finished program, which may have its own copy of a package's library, as a bundle does.
pub(crate) fn for_file(settings: &mut Settings, loader: &Loader) -> Extensions {
    let process = loader.process();
    let mut names = take_names(settings);
    names.retain(|name| {
        let binaries = (0..process.objects.len()).filter_map(|index| loader.binary(index));
        let mut registries = binaries.filter_map(Registry::of_extension);
        !registries.any(|registry| registry.has_namespace(&normal_name(name)))
    });
    let libtorch = (!names.is_empty())
        .then(|| Libtorch::of_process(process))
        .flatten();
    let neighbours = libtorch
        .as_ref()
        .map(|libtorch| SiblingPackages::of(libtorch, process.platform));
    by_name(names, neighbours.as_ref(), settings)
}

/// Removes the package names from `settings.keep`, and returns them.
fn take_names(settings: &mut Settings) -> Vec<String> {
    let names = settings
        .keep
        .extract_if(.., |entry| settings::is_package_name(entry, Path::new(".")));
    names
        .map(|name: PathBuf| name.to_string_lossy().into_owned())
        .collect()
}

fn by_name(
    names: Vec<String>,
    neighbours: Option<&SiblingPackages>,
    settings: &mut Settings,
) -> Extensions {
    let mut found = Extensions::default();
    for name in names {
        let libraries = neighbours.map_or_else(Vec::new, |neighbours| neighbours.named(&name));
        found.not_found.extend(libraries.is_empty().then_some(name));
        for extension in libraries {
            keep(extension, &mut found, settings);
        }
    }
    found
}

fn keep(extension: Extension, found: &mut Extensions, settings: &mut Settings) {
    if !settings.keep.contains(&extension.path) {
        settings.keep.push(extension.path.clone());
        found.kept.push(extension);
    }
}

/// Removes the operators that `library` provides from `wanted`.
fn drop_provided(wanted: &mut Vec<&Operator>, library: &Path, target: Platform) {
    if let Ok(binary) = Binary::open_for(library, target.cpu)
        && let Some(registry) = Registry::of_extension(&binary)
    {
        wanted.retain(|operator| registry.evidence_for(operator) < OperatorEvidence::Name);
    }
}
