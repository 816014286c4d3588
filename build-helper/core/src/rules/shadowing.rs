//! Does the intended libtorch win, and does it come from one install?

use std::ffi::OsString;
use std::path::Path;

use super::{Expectation, few, loaded_libtorch, provenance};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::install::{LibraryFolder, Libtorch};
use crate::loader::{Context, FoundBy, Image, Object};
use crate::paths;
use crate::platform::Os;
use crate::{catalog, files};

pub(super) fn judge(image: &Image, expectation: &Expectation) -> Option<Diagnostic> {
    // A library under inspection may lie anywhere, such as in a build folder.
    let parts: Vec<&Object> = image.objects[1..]
        .iter()
        .filter(|object| catalog::is_torch(&object.stem))
        .collect();
    let core = loaded_libtorch(image).or(parts.first().copied())?;
    not_as_linked(image, &parts, expectation)
        .or_else(|| mixed(image, &parts, core))
        .or_else(|| outranked(image, core, expectation))
}

fn not_as_linked(
    image: &Image,
    parts: &[&Object],
    expectation: &Expectation,
) -> Option<Diagnostic> {
    let linked = LibraryFolder::shared(expectation.linked.as_ref()?, image.platform.os);
    let is_linked = |part: &Object| {
        linked
            .library(&part.stem)
            .is_some_and(|own| files::same_content(own, &part.file))
    };
    let intruder = parts.iter().find(|part| !is_linked(part))?;
    Some(shadowed(image, intruder, &linked.path, "linked"))
}

/// Symlink farms keep the parts side by side in name only, and hard-linked twins in content only.
fn belongs_with(part: &Object, other: &Object) -> bool {
    part.folder() == other.folder()
        || paths::folder_of(&part.file) == paths::folder_of(&other.file)
        || files::same_file(
            &part.file,
            &other.path.with_file_name(paths::name_of(&part.path)),
        )
}

fn mixed(image: &Image, parts: &[&Object], core: &Object) -> Option<Diagnostic> {
    let stranger = *parts
        .iter()
        .find(|part| !belongs_with(part, core) && !belongs_with(core, part))?;
    let has_backend = |part: &Object| {
        LibraryFolder::shared(part.folder(), image.platform.os)
            .backend()
            .is_some()
    };
    // The intended install is the one that the files ask for, or else the one with a GPU backend.
    let claim = |part: &Object| (part.found_by.is_built_in(), has_backend(part));
    let (intruder, intended) = if claim(stranger) > claim(core) {
        (core, stranger)
    } else {
        (stranger, core)
    };
    let message = format!(
        "libtorch is loaded from two installs at once: {} does not belong with {}",
        intruder.file_name(),
        intended.file_name()
    );
    let found = Diagnostic::error(Code::LibraryShadowed, message, remedy(image, intruder));
    Some(
        found
            .with("loaded", described(image, intruder))
            .with("and", described(image, intended)),
    )
}

fn outranked(image: &Image, core: &Object, expectation: &Expectation) -> Option<Diagnostic> {
    let os = image.platform.os;
    let has_backend = |folder: &Path| LibraryFolder::shared(folder, os).backend().is_some();
    // The search that mattered is the one for the first part; the others follow it.
    let first = image.objects[1..]
        .iter()
        .find(|part| catalog::is_torch(&part.stem) && part.folder() == core.folder())?;
    let lacks_backend =
        expectation.backend.demands_gpu() && os != Os::Macos && !has_backend(core.folder());
    if !first.found_by.is_environment() && !lacks_backend {
        return None;
    }
    let (_, loser) = image
        .runners_up(first)
        .into_iter()
        .find(|(found_by, path)| {
            first.found_by.is_environment() && found_by.is_built_in()
                || lacks_backend && has_backend(paths::folder_of(path))
        })?;
    let intended = LibraryFolder::shared(paths::folder_of(&loser), os);
    let is_twin = |part: &Object| {
        intended
            .library(&part.stem)
            .is_some_and(|own| files::same_content(own, &part.file))
    };
    let is_copy = has_backend(core.folder()) == intended.backend().is_some()
        && version_in(core.folder()) == version_in(&intended.path)
        && image
            .objects
            .iter()
            .filter(|part| catalog::is_torch(&part.stem))
            .all(is_twin);
    Some(
        shadowed(image, first, &intended.path, "instead of").at_most(if is_copy {
            Severity::Warning
        } else {
            Severity::Error
        }),
    )
}

fn shadowed(image: &Image, winner: &Object, intended: &Path, label: &'static str) -> Diagnostic {
    let message = format!(
        "another libtorch wins through {}",
        winner.found_by.title(image.platform.os)
    );
    Diagnostic::error(Code::LibraryShadowed, message, remedy(image, winner))
        .with("loaded", described(image, winner))
        .with(
            label,
            format!(
                "{} ({})",
                intended.display(),
                summary(intended, image.platform.os)
            ),
        )
}

fn version_in(folder: &Path) -> Option<crate::version::Version> {
    Libtorch::version_at(Libtorch::root_of(folder))
}

fn summary(folder: &Path, os: Os) -> String {
    let libraries = LibraryFolder::shared(folder, os);
    let without = if libraries.library("torch_cpu").is_some() {
        "CPU only"
    } else {
        "not a whole install"
    };
    let backend = libraries
        .backend()
        .map_or(without, |backend| backend.facts().title);
    version_in(folder).map_or_else(
        || backend.to_owned(),
        |version| format!("{version}, {backend}"),
    )
}

fn described(image: &Image, part: &Object) -> String {
    format!(
        "{} ({})",
        provenance(image, part),
        summary(part.folder(), image.platform.os)
    )
}

fn remedy(image: &Image, winner: &Object) -> String {
    let (os, folder) = (image.platform.os, winner.folder().display());
    let setting = winner.found_by.title(os);
    match (winner.found_by, os) {
        (FoundBy::Preload, _) => format!("remove {} from {setting}", winner.path.display()),
        (FoundBy::LibraryPath, Os::Linux) if image.objects[0].binary.linkage.rpath.is_empty() => {
            format!(
                "remove {folder} from {setting},\nor build with torch_link_guard::link(), whose DT_RPATH comes before it"
            )
        }
        (FoundBy::LibraryPath, Os::Windows) => {
            format!(
                "remove {folder} from {setting},\nor build with torch_link_guard::link(), which puts the DLLs beside the program"
            )
        }
        (FoundBy::LibraryPath | FoundBy::Rpath | FoundBy::Runpath, _) => {
            format!("remove {folder} from {setting}")
        }
        (FoundBy::Cache | FoundBy::SystemFolder, Os::Linux) => {
            "build with torch_link_guard::link(), which sets an rpath".to_owned()
        }
        _ => format!("remove the libtorch files from {folder}"),
    }
}

fn is_watched(stem: &str) -> bool {
    catalog::is_torch(stem) || catalog::nvidia_component(stem).is_some()
}

/// Whether [`swapped_by_environment`] could find anything. Cargo's own folders are always on the library path.
pub fn may_swap(current: &Context) -> bool {
    let holds_watched = |folder: &OsString| {
        files::names_in(folder.as_ref())
            .iter()
            .any(|name| is_watched(&catalog::stem(name)))
    };
    !current.preload.is_empty() || current.library_path.iter().any(holds_watched)
}

/// A warning if the current library path changes which GPU or libtorch libraries are loaded.
pub fn swapped_by_environment(clean: &Image, current: &Image) -> Option<Diagnostic> {
    let differs = |object: &&Object| {
        clean
            .with_stem(&object.stem)
            .is_some_and(|own| !files::same_content(&own.file, &object.file))
    };
    let swapped: Vec<&Object> = current
        .objects
        .iter()
        .filter(|object| object.found_by.is_environment() && is_watched(&object.stem))
        .filter(differs)
        .collect();
    let first = swapped.first()?;
    let setting = first.found_by.title(current.platform.os);
    let message = format!(
        "the current {setting} swaps in another copy of {}",
        few(swapped.iter().map(|object| object.file_name()))
    );
    let found = Diagnostic::warning(
        Code::LibraryShadowed,
        message,
        format!("remove {} from {setting}", first.folder().display()),
    );
    Some(
        found
            .with("loaded", first.path.display())
            .with("instead of", clean.with_stem(&first.stem)?.path.display()),
    )
}
