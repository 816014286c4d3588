//! Rules that the packages which `keep` and the models need are installed, and built for this libtorch.

use torch_link_guard_loader::process::BindError;

use super::messages::{ForOtherLibtorch, Installation, PackageNotFound};
use crate::catalog;
use crate::facts::{Facts, Program};
use crate::install::extensions::{Extension, normal_name};
use crate::remedy::installer::Reinstall;
use crate::report::code::Code;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    let not_found = facts
        .extensions
        .not_found
        .iter()
        .map(|name| PackageNotFound {
            name: name.clone(),
            installation: installation(facts, &normal_name(name)),
        });
    problems.add(Scope::Location, not_found);
    let kept = facts.extensions.kept.iter();
    problems.add(
        Scope::Install,
        kept.filter_map(|extension| fits_libtorch(facts, extension)),
    );
}

/// Says how to install a package. The result has a command if the release that matches this libtorch is known.
pub fn installation(facts: &Facts, package: &str) -> Installation {
    let reinstall = || {
        let manager = facts.package_manager()?;
        let release = catalog::release_for_libtorch(package, facts.libtorch_version()?)?;
        let version = manager.wheel.as_ref()?.version.as_ref()?;
        let label = version.find('+').map_or("", |at| &version[at..]);
        Some(Reinstall {
            installer: manager.installer.clone(),
            packages: vec![format!("{package}{release}{label}")],
        })
    };
    Installation {
        package: package.to_owned(),
        reinstall: reinstall(),
    }
}

fn fits_libtorch(facts: &Facts, extension: &Extension) -> Option<ForOtherLibtorch> {
    let (program, actual) = (facts.examined_program()?, facts.libtorch_version());
    let object = facts.object_of(extension)?;
    let lacking = missing_torch_symbols(program, object);
    let built_for = extension.built_for.clone();
    // While a library is missing, the symbols are not looked up.
    let lacks_library = program
        .process
        .failures
        .iter()
        .any(|failure| failure.requester == object);
    let is_certain = !lacking.is_empty() || built_for.is_some() && lacks_library;
    (is_certain || built_for.is_some()).then(|| ForOtherLibtorch {
        library: extension.path.clone(),
        installation: installation(facts, &extension.package),
        actual: actual.cloned(),
        built_for,
        lacking,
        is_certain,
    })
}

fn missing_torch_symbols(program: &Program, object: usize) -> Vec<String> {
    let own = program
        .process
        .unbound
        .iter()
        .filter(|unbound| unbound.object == object);
    let names = own.flat_map(|unbound| match &unbound.error {
        BindError::Symbols { names, .. } => &names[..],
        _ => &[],
    });
    names
        .filter(|name| catalog::is_in_torch_interface(name))
        .cloned()
        .collect()
}

/// Whether an object is reported as built for another libtorch, which explains its missing libraries and symbols.
pub(crate) fn is_for_other_libtorch(facts: &Facts, object: usize) -> bool {
    let mut own = facts
        .extensions
        .kept
        .iter()
        .filter(|extension| facts.object_of(extension) == Some(object));
    own.any(|extension| fits_libtorch(facts, extension).is_some_and(|problem| problem.is_certain))
        && !facts.settings.allow.contains(&Code::VersionMismatch)
}
