//! Adds to a loaded image the libraries that its members open on first use.

use std::ffi::OsString;

use super::nvidia;
use crate::binary::Binary;
use crate::catalog::{self, COMPANIONS, Naming};
use crate::loader::{Image, Object, Timing};
use crate::platform::Os;

pub fn open_all(image: &mut Image) {
    let mut opener = 0;
    while opener < image.objects.len() && !image.is_cut_short() {
        let Object { stem, file, .. } = &image.objects[opener];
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
            let timing = if companions.optional {
                Timing::Optional
            } else {
                Timing::OnDemand
            };
            let release = own_release
                .as_ref()
                .filter(|_| companions.naming == Naming::CudnnPart);
            let is_due = companions
                .since
                .is_none_or(|since| release.is_some_and(|release| release.series() >= since));
            for stem in companions.stems {
                let object = &image.objects[opener];
                let Some(usual) = file_name(object, image.platform.os, companions.naming, stem)
                else {
                    continue;
                };
                // cuDNN asks for its exact release first, so another folder's copy can win.
                let exact = release
                    .iter()
                    .filter(|_| image.platform.os == Os::Linux)
                    .flat_map(|release| {
                        let [major, minor, patch] = release.numbers();
                        [
                            format!("lib{stem}.so.{major}.{minor}.{patch}"),
                            format!("lib{stem}.so.{major}.{minor}"),
                        ]
                    });
                let names: Vec<OsString> = exact.chain([usual]).map(OsString::from).collect();
                let is_expected = |image: &Image| {
                    !companions.optional
                        && is_due
                        && names_library(&image.objects[opener].binary, stem)
                };
                image.open(opener, &names, timing, is_expected);
            }
        }
        opener += 1;
    }
}

/// Whether `stem` stands among the constants as a file name, and not just within some symbol.
fn names_library(opener: &Binary, stem: &str) -> bool {
    let ending = if opener.platform.os == Os::Windows {
        "64_"
    } else {
        ".so"
    };
    let spellings = [format!("{stem}{ending}"), format!("{stem}.dll")];
    spellings[..if opener.platform.os == Os::Windows {
        2
    } else {
        1
    }]
        .iter()
        .any(|text| opener.find_constant(text).is_some())
}

fn file_name(opener: &Object, os: Os, naming: Naming, stem: &str) -> Option<String> {
    let own_name = opener.binary.linkage.soname.as_ref().map_or_else(
        || opener.file_name(),
        |name| name.to_string_lossy().into_owned(),
    );
    match naming {
        Naming::Plain => Some(os.library_name(stem)),
        Naming::Driver => Some(catalog::driver_library(os).to_owned()),
        Naming::LikeOpener | Naming::CudnnPart => {
            let own_name = own_name.rsplit('/').next()?.to_ascii_lowercase();
            let (prefix, rest) = own_name.split_once(&opener.stem)?;
            let without_hash = if rest.starts_with('-') {
                &rest[rest.find('.')?..]
            } else {
                rest
            };
            Some(format!("{prefix}{stem}{without_hash}"))
        }
        Naming::InOpener => {
            let start = if os == Os::Windows {
                format!("{stem}64_")
            } else {
                format!("lib{stem}.so.")
            };
            // The search reads megabytes, which a file of the expected name beside the opener spares.
            let expected = nvidia::nvrtc_series(&opener.binary)
                .map(|(major, minor)| format!("{start}{major}.{minor}"));
            if let Some(name) = expected.filter(|name| opener.path.with_file_name(name).exists()) {
                return Some(name);
            }
            let text = opener
                .binary
                .file()
                .c_string(opener.binary.find_constant(&start)?)
                .ok()?;
            let name = String::from_utf8_lossy(text)
                .split(char::is_whitespace)
                .next()?
                .trim_end_matches('.')
                .to_owned();
            Some(name).filter(|name| {
                name[start.len().min(name.len())..].starts_with(|c: char| c.is_ascii_digit())
            })
        }
    }
}
