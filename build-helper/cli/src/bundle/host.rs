//! The line between what a bundle carries and what the machine that runs it supplies.

use torch_link_guard_core::catalog;
use torch_link_guard_core::loader::{FoundBy, Image, Link, Object, Resolution};
use torch_link_guard_core::platform::Os;

/// The input and the libraries that must travel with it, as indices of objects.
pub fn carried(image: &Image) -> Vec<usize> {
    let (mut indices, mut next) = (vec![0], 0);
    while let Some(&requester) = indices.get(next) {
        for (_, index) in carried_links(image, requester) {
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        next += 1;
    }
    indices
}

/// The links of `requester` that must end inside the bundle, each with the object it leads to.
pub fn carried_links(image: &Image, requester: usize) -> impl Iterator<Item = (&Link, usize)> {
    own_links(image, requester).filter_map(|link| match link.resolution {
        Resolution::Loaded(index) if !is_host_library(link, &image.objects[index]) => {
            Some((link, index))
        }
        _ => None,
    })
}

/// The links of `requester` that the machine is expected to satisfy.
pub fn host_links(image: &Image, requester: usize) -> impl Iterator<Item = &Link> {
    own_links(image, requester).filter(|link| match link.resolution {
        Resolution::Loaded(index) => is_host_library(link, &image.objects[index]),
        Resolution::System => true,
        Resolution::Unresolved => false,
    })
}

/// Leaves out the interpreter and preloaded libraries, which the input never asked for.
fn own_links(image: &Image, requester: usize) -> impl Iterator<Item = &Link> {
    let object = &image.objects[requester];
    let is_needed = |link: &Link| {
        object
            .binary
            .linkage
            .needs
            .iter()
            .any(|need| need.name == link.name)
    };
    object
        .links
        .iter()
        .filter(move |link| requester != 0 || link.opened || is_needed(link))
}

fn is_host_library(link: &Link, library: &Object) -> bool {
    let stem = library.stem.as_str();
    catalog::is_driver(stem)
        || match library.binary.platform.os {
            Os::Linux => catalog::is_glibc(stem),
            Os::Macos => catalog::is_in_dyld_cache(&link.name.to_string_lossy()),
            // People do drop libtorch and CUDA into System32, and the next machine will not have them.
            Os::Windows => {
                library.found_by == FoundBy::SystemFolder
                    && !catalog::is_torch(stem)
                    && catalog::nvidia_component(stem).is_none()
            }
        }
}
