//! The rule that every glibc library comes from the loader's own glibc. Libraries from two glibc releases do not work
//! together.

use torch_link_guard_loader::process::{BindError, Object, Process, Unbound};
use torch_link_guard_loader::{libraries, paths};

use crate::catalog::ProcessExt;
use crate::checks::symbols::messages::StrayGlibcParts;
use crate::report::evidence::{Chain, Provenance};

/// Returns the stray glibc libraries: those that an rpath or a variable brought in from outside the loader's folder.
pub(crate) fn stray_glibc_parts(process: &Process) -> Vec<usize> {
    let parts = || {
        process
            .indexed_libraries()
            .filter(|(_, own)| libraries::is_glibc(&own.stem))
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

/// Whether a binding error involves a stray glibc library, as the importer or as the expected provider.
pub(crate) fn involves_stray_glibc(unbound: &Unbound, strays: &[usize]) -> bool {
    let provider = match unbound.error {
        BindError::Versions { provider, .. } => Some(provider),
        BindError::Symbols { provider, .. } => provider.or(unbound.suspect),
        BindError::Unreadable(_) => return false,
    };
    strays.contains(&unbound.object) || provider.is_some_and(|own| strays.contains(&own))
}

pub(crate) fn glibc_is_one_release(process: &Process, strays: &[usize]) -> Option<StrayGlibcParts> {
    let first = process
        .unbound
        .iter()
        .find(|own| involves_stray_glibc(own, strays))?;
    let (names, lacks_versions) = match &first.error {
        BindError::Versions { names, .. } => (names.clone(), true),
        BindError::Symbols { names, .. } => (names.clone(), false),
        BindError::Unreadable(_) => return None,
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
