//! Adds to a process the libraries that its members open on first use.

use std::collections::BTreeSet;
use std::ffi::OsString;

use torch_link_guard_loader::binary::{Binary, Section, position};
use torch_link_guard_loader::process::{Object, Timing};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{Loader, libraries, paths};

use super::libtorch::Libtorch;
use super::nvidia;
use crate::catalog::{self, COMPANIONS, Naming, OsExt};

pub(crate) fn open_all(loader: &mut Loader) {
    let conventions = loader.process().platform.os.conventions();
    let mut opener = 0;
    while opener < loader.process().objects.len() && !loader.is_cut_short() {
        let Object { stem, file, .. } = &loader.process().objects[opener];
        let lists: Vec<_> = COMPANIONS
            .iter()
            .filter(|companions| companions.opener == stem)
            .collect();
        let names_by_release = lists
            .iter()
            .any(|companions| companions.naming == Naming::CudnnPart);
        let own_release = names_by_release
            .then(|| nvidia::cudnn_version(file))
            .flatten();
        for companions in lists {
            let release = own_release
                .as_ref()
                .filter(|_| companions.naming == Naming::CudnnPart);
            let is_due = companions
                .since
                .is_none_or(|since| release.is_some_and(|release| release.series() >= since));
            // A part of a later release may be left over, and this one does not depend on it.
            let timing = if companions.optional || !is_due && release.is_some() {
                Timing::Optional
            } else {
                Timing::OnDemand
            };
            for stem in companions.stems {
                let object = &loader.process().objects[opener];
                let usual = loader
                    .binary(opener)
                    .and_then(|binary| file_name(object, binary, companions.naming, stem));
                let Some(usual) = usual else { continue };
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
                let lies_beside =
                    companions.has_last_resort && object.file.with_file_name(&usual).exists();
                let beside = conventions
                    .rpath
                    .as_ref()
                    .filter(|_| lies_beside)
                    .map(|rpath| format!("{}/{usual}", rpath.origin_token));
                let names: Vec<OsString> = exact
                    .chain([usual])
                    .chain(beside)
                    .map(OsString::from)
                    .collect();
                let is_last_resort =
                    companions.has_last_resort && *stem == companions.stems[0] && !lies_beside;
                let is_expected = |loader: &Loader| {
                    is_last_resort
                        || !companions.optional
                            && is_due
                            && loader
                                .binary(opener)
                                .is_some_and(|binary| names_library(binary, stem))
                };
                loader.open(opener, &names, timing, is_expected);
            }
        }
        open_unlisted(loader, opener, own_release.as_ref());
        opener += 1;
    }
}

/// A release that came after the tables may open parts that they lack, so the opener itself is
/// asked. Nothing tells whether it manages without such a part.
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

/// The stems of all libraries whose names start with `family` and stand among the constants.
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
            .take_while(|&own| own.is_ascii_alphanumeric() || "_.".contains(own))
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

/// Whether `stem` stands among the constants as a file name, and not just within some symbol.
fn names_library(opener: &Binary, stem: &str) -> bool {
    let mut endings = opener.platform.os.conventions().name_endings.iter();
    endings.any(|ending| opener.find_constant(&format!("{stem}{ending}")).is_some())
}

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
            // The search reads megabytes, which a file of the expected name beside the opener spares.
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

/// Keeps the prefix and the version of `name`, and drops a wheel's hash.
fn with_other_stem(name: &str, own_stem: &str, stem: &str) -> Option<String> {
    let name = name.rsplit('/').next()?.to_ascii_lowercase();
    let (prefix, rest) = name.split_once(own_stem)?;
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
