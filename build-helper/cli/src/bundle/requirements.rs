//! What a machine must have to run the bundle.

use std::collections::BTreeSet;

use torch_link_guard_core::catalog::{self, Backend};
use torch_link_guard_core::install::{Kernels, Libtorch, nvidia};
use torch_link_guard_core::loader::{Image, Object};
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::version::Version;

use super::host;

#[derive(Default)]
pub struct Requirements {
    pub glibc: Option<Version>,
    pub gpu: Option<Gpu>,
    pub needs_redistributable: bool,
    /// Whatever else is not bundled, and cannot be taken for granted.
    pub files: BTreeSet<String>,
}

/// Each fact is None where the install does not tell.
pub struct Gpu {
    pub driver: Option<Version>,
    pub kernels: Option<Kernels>,
}

impl Requirements {
    pub fn of(images: &[Image]) -> Self {
        let mut found = Self {
            gpu: images.iter().find_map(gpu),
            ..Self::default()
        };
        for image in images {
            for index in host::carried(image) {
                let versions = glibc_versions(&image.objects[index]);
                found.glibc = versions
                    .chain(found.glibc.take())
                    .max_by_key(Version::numbers);
                for link in host::host_links(image, index) {
                    let stem = catalog::stem(&link.name);
                    found.needs_redistributable |=
                        catalog::msvc_runtime(&stem).is_some() && !catalog::is_known_dll(&stem);
                    // A cross build without a sysroot has no libstdc++ to copy.
                    if image.platform.os == Os::Linux
                        && !catalog::is_glibc(&stem)
                        && !catalog::is_driver(&stem)
                    {
                        found.files.insert(link.name.to_string_lossy().into_owned());
                    }
                }
            }
            // Nix and conda toolchains can name a loader of their own.
            let interpreter = image.objects[0]
                .binary
                .linkage
                .interpreter
                .iter()
                .map(|path| path.to_string_lossy());
            found.files.extend(
                interpreter
                    .filter(|path| !path.starts_with("/lib"))
                    .map(String::from),
            );
        }
        found
    }
}

fn glibc_versions(object: &Object) -> impl Iterator<Item = Version> + use<> {
    let needs = object
        .binary
        .symbols()
        .map(|symbols| symbols.version_needs())
        .unwrap_or_default();
    // libgcc_s has GLIBC_ versions of its own on some CPUs.
    let of_glibc = needs
        .into_iter()
        .filter(|need| !need.weak && catalog::is_glibc(&catalog::stem(&need.library)));
    of_glibc.filter_map(|need| {
        match str::from_utf8(&need.version).ok()?.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => Version::leading("2.36"),
            number => Version::leading(number),
        }
    })
}

/// Asks the install, whose headers and metadata the bundle will not have.
fn gpu(image: &Image) -> Option<Gpu> {
    let (folder, os) = (
        image.with_stem(Backend::Cuda.facts().library)?.folder(),
        image.platform.os,
    );
    let libtorch = Libtorch::in_folder(Libtorch::root_of(folder), folder, image.platform, false);
    let built_against = libtorch
        .as_ref()
        .and_then(|libtorch| libtorch.built_against.cuda.clone());
    let cuda = built_against.or_else(|| nvidia::cuda_runtime(image)?.version);
    Some(Gpu {
        driver: cuda.and_then(|cuda| catalog::minimum_driver(&cuda, os)),
        kernels: libtorch.as_ref().and_then(Kernels::of),
    })
}
