//! Are all the parts of glibc the loader's own? A part of another glibc does not work with it.

use crate::problem::evidence::{Chain, Provenance};
use crate::problem::symbols::StrayGlibcParts;
use crate::process::{Gap, Object, Process, Unbound};
use crate::{catalog, paths};

/// The parts of glibc that an rpath or a variable has brought in from another folder than the loader's.
pub(super) fn stray_glibc_parts(process: &Process) -> Vec<usize> {
    let parts = || {
        process
            .indexed_libraries()
            .filter(|(_, own)| catalog::is_glibc(&own.stem))
    };
    let loader = parts().find(|(_, own)| own.stem.starts_with("ld"));
    let is_stray = |part: &Object| {
        (part.found_by.is_built_in() || part.found_by.is_environment())
            && loader
                .is_some_and(|(_, own)| paths::folder_of(&own.file) != paths::folder_of(&part.file))
    };
    parts()
        .filter(|(_, part)| is_stray(part))
        .map(|(index, _)| index)
        .collect()
}

/// Whether a stray part lacks something, or needs something that is lacking.
pub(super) fn is_about_stray(unbound: &Unbound, strays: &[usize]) -> bool {
    let provider = match unbound.gap {
        Gap::Versions { provider, .. } => Some(provider),
        Gap::Symbols { provider, .. } => provider.or(unbound.suspect),
        Gap::Unreadable(_) => return false,
    };
    strays.contains(&unbound.object) || provider.is_some_and(|own| strays.contains(&own))
}

pub(super) fn glibc_is_one_release(process: &Process, strays: &[usize]) -> Option<StrayGlibcParts> {
    let first = process
        .unbound
        .iter()
        .find(|own| is_about_stray(own, strays))?;
    let (names, lacks_versions) = match &first.gap {
        Gap::Versions { names, .. } => (names.clone(), true),
        Gap::Symbols { names, .. } => (names.clone(), false),
        Gap::Unreadable(_) => return None,
    };
    let parts = strays.iter().map(|&index| &process.objects[index]);
    let is_with_libtorch = |part: &Object| {
        process
            .libtorch()
            .is_some_and(|own| own.folder() == part.folder())
    };
    Some(StrayGlibcParts {
        is_folder_needed: parts
            .clone()
            .any(|part| part.found_by.is_built_in() || is_with_libtorch(part)),
        parts: parts.map(|part| Provenance::of(process, part)).collect(),
        user: Chain::to(process, first.object),
        names,
        lacks_versions,
    })
}
