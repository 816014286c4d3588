//! Adds to a simulated process the companions: the libraries that its own libraries open by name on first use.

use std::collections::BTreeSet;
use std::ffi::OsString;

use torch_link_guard_loader::binary::{Binary, Section, position};
use torch_link_guard_loader::process::{Object, Timing};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{Loader, libraries, paths};

use super::libtorch::Libtorch;
use super::nvidia;
use crate::catalog::{self, COMPANIONS, Naming, OsExt};

/// Opens the companions of every loaded object, and then the companions of those.
pub(crate) fn open_all(loader: &mut Loader) {
    let conventions = loader.process().platform.os.conventions();
    let mut opener = 0;
    while opener < loader.process().objects.len() && !loader.is_over_budget() {
        let Object { stem, file, .. } = &loader.process().objects[opener];
        let lists: Vec<_> = COMPANIONS
            .iter()
            .filter(|companions| companions.opener == stem)
            .collect();
        let names_by_release = lists
            .iter()
            .any(|companions| companions.naming == Naming::CudnnPart);
        let opener_release = names_by_release
            .then(|| nvidia::cudnn_version(file))
            .flatten();
        for companions in lists {
            let release = opener_release
                .as_ref()
                .filter(|_| companions.naming == Naming::CudnnPart);
            let is_required_by_release = companions
                .since
                .is_none_or(|since| release.is_some_and(|release| release.series() >= since));
            // A part that this release does not require may be left over from a later release, so it is optional.
            let timing = if companions.optional || !is_required_by_release && release.is_some() {
                Timing::Optional
            } else {
                Timing::OnDemand
            };
            for stem in companions.stems {
                let object = &loader.process().objects[opener];
                let usual_name = loader
                    .binary(opener)
                    .and_then(|binary| file_name(object, binary, companions.naming, stem));
                let Some(usual_name) = usual_name else {
                    continue;
                };
                // cuDNN asks for its exact release first, so another folder's copy can win.
                let exact = release
                    .iter()
                    .filter(|_| conventions.has_release_names)
                    .flat_map(|release| {
                        let [major, minor, patch] = release.numbers();
                        [
                            format!("lib{stem}.so.{major}.{minor}.{patch}"),
                            format!("lib{stem}.so.{major}.{minor}"),
                        ]
                    });
                // MKL looks in its own folder, whatever the search order.
                let is_beside_opener =
                    companions.has_last_resort && object.file.with_file_name(&usual_name).exists();
                let beside = conventions
                    .rpath
                    .as_ref()
                    .filter(|_| is_beside_opener)
                    .map(|rpath| format!("{}/{usual_name}", rpath.origin_token));
                let names: Vec<OsString> = exact
                    .chain([usual_name])
                    .chain(beside)
                    .map(OsString::from)
                    .collect();
                let is_last_resort =
                    companions.has_last_resort && *stem == companions.stems[0] && !is_beside_opener;
                let is_expected = |loader: &Loader| {
                    is_last_resort
                        || !companions.optional
                            && is_required_by_release
                            && loader
                                .binary(opener)
                                .is_some_and(|binary| names_library(binary, stem))
                };
                loader.open(opener, &names, timing, is_expected);
            }
        }
        open_unlisted(loader, opener, opener_release.as_ref());
        opener += 1;
    }
}

/// Opens the companions that the tables lack, if the opener's release is newer than the tables. Their names are read
/// from the opener itself. They count as optional, since nothing shows whether the opener works without them.
fn open_unlisted(loader: &mut Loader, opener: usize, cudnn: Option<&Version>) {
    let object = &loader.process().objects[opener];
    let is_later_libtorch = || {
        let release = Libtorch::version_at(paths::prefix_of(object.folder()));
        release.is_some_and(|release| catalog::is_unlisted_libtorch(&release))
    };
    let (family, naming) = match object.stem.as_str() {
        _ if cudnn.is_some_and(catalog::is_unlisted_cudnn) => ("cudnn_", Naming::LikeOpener),
        "torch_cuda" if is_later_libtorch() => ("torch_", Naming::Plain),
        _ => return,
    };
    let Some(binary) = loader.binary(opener) else {
        return;
    };
    let unlisted = stems_named_in(binary, family)
        .into_iter()
        .filter(|stem| !catalog::is_listed_companion(stem) && !catalog::is_torch(stem));
    let names =
        Vec::from_iter(unlisted.filter_map(|stem| file_name(object, binary, naming, &stem)));
    for name in names {
        loader.open(opener, &[name.into()], Timing::Optional, |_| true);
    }
}

/// Returns the stems of the libraries that are named in the opener's constant data and start with `family`.
fn stems_named_in(opener: &Binary, family: &str) -> BTreeSet<String> {
    const MOST_STEMS: usize = 32;
    const LONGEST_NAME: usize = 64;
    let conventions = opener.platform.os.conventions();
    let start = format!("{}{family}", conventions.library_prefix);
    let (mut rest, mut stems) = (opener.section_bytes(Section::Constants), BTreeSet::new());
    while let Some(at) = position(rest, start.as_bytes()).filter(|_| stems.len() < MOST_STEMS) {
        let text = rest[at..]
            .iter()
            .take(LONGEST_NAME)
            .map(|&byte| char::from(byte));
        let name: String = text
            .take_while(|&c| c.is_ascii_alphanumeric() || "_.".contains(c))
            .collect();
        if opener
            .platform
            .os
            .system()
            .is_library_name(name.trim_end_matches('.'))
        {
            stems.insert(libraries::stem(name.as_ref()));
        }
        rest = &rest[at + start.len()..];
    }
    stems
}

/// Whether the opener's constant data contains `stem` as a file name, and not just as part of a symbol.
fn names_library(opener: &Binary, stem: &str) -> bool {
    let mut endings = opener.platform.os.conventions().name_endings.iter();
    endings.any(|ending| opener.find_constant(&format!("{stem}{ending}")).is_some())
}

/// Returns the file name under which the opener asks for the companion `stem`.
fn file_name(opener: &Object, binary: &Binary, naming: Naming, stem: &str) -> Option<String> {
    let system = binary.platform.os.system();
    let conventions = system.conventions();
    match naming {
        Naming::Plain => Some(system.library_name(stem)),
        Naming::Driver => Some(binary.platform.os.torch().nvidia.driver_library.to_owned()),
        Naming::LikeOpener | Naming::CudnnPart => {
            let soname = opener
                .linkage
                .soname
                .as_ref()
                .map(|name| name.to_string_lossy().into_owned());
            with_other_stem(
                &soname.unwrap_or_else(|| opener.file_name()),
                &opener.stem,
                stem,
            )
        }
        Naming::InOpener => {
            let start = format!(
                "{}{stem}{}",
                conventions.library_prefix, conventions.version_marker
            );
            // Searching the constants reads megabytes, so first look beside the opener for the expected name.
            let expected = nvidia::nvrtc_series(binary)
                .map(|(major, minor)| format!("{start}{major}.{minor}"));
            if let Some(name) = expected.filter(|name| opener.path.with_file_name(name).exists()) {
                return Some(name);
            }
            let text = binary.file().c_string(binary.find_constant(&start)?).ok()?;
            let text = String::from_utf8_lossy(text);
            let name = text
                .split(char::is_whitespace)
                .next()?
                .trim_end_matches('.');
            let has_version = name
                .get(start.len()..)?
                .starts_with(|c: char| c.is_ascii_digit());
            has_version.then(|| name.to_owned())
        }
    }
}

/// Replaces the stem in a file name. It keeps the prefix and the version, and drops the hash that a wheel adds.
fn with_other_stem(name: &str, old_stem: &str, stem: &str) -> Option<String> {
    let name = name.rsplit('/').next()?.to_ascii_lowercase();
    let (prefix, rest) = name.split_once(old_stem)?;
    let without_hash = if rest.starts_with('-') {
        &rest[rest.find('.')?..]
    } else {
        rest
    };
    Some(format!("{prefix}{stem}{without_hash}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_part_is_named_like_its_opener() {
        let part = |opener| super::with_other_stem(opener, "cudnn", "cudnn_ops").unwrap();
        assert_eq!(part("libcudnn.so.9"), "libcudnn_ops.so.9");
        assert_eq!(part("libcudnn-0a1b2c3d.so.8"), "libcudnn_ops.so.8");
        assert_eq!(part("CUDNN64_9.DLL"), "cudnn_ops64_9.dll");
    }
}
