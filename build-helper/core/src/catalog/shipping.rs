//! Decides which libraries a bundle carries, and which the machine that runs it must supply.

use torch_link_guard_loader::process::{Link, Process, Resolution};

use crate::catalog;

/// Returns the object indices of the input file and of the libraries that must be bundled with it.
pub fn carried(process: &Process) -> Vec<usize> {
    let (mut indices, mut next) = (vec![0], 0);
    while let Some(&requester) = indices.get(next) {
        for (_, index) in carried_links(process, requester) {
            if !indices.contains(&index) {
                indices.push(index);
            }
        }
        next += 1;
    }
    indices
}

/// Returns the links of `requester` that must resolve inside the bundle, each with the index of the object it resolves
/// to.
pub fn carried_links(process: &Process, requester: usize) -> impl Iterator<Item = (&Link, usize)> {
    requested_links(process, requester).filter_map(|link| match link.resolution {
        Resolution::Loaded(index) if !belongs_to_machine(process, link, index) => {
            Some((link, index))
        }
        _ => None,
    })
}

/// Returns the links of `requester` that the machine is expected to satisfy.
pub fn machine_links(process: &Process, requester: usize) -> impl Iterator<Item = &Link> {
    requested_links(process, requester).filter(|link| match link.resolution {
        Resolution::Loaded(index) => belongs_to_machine(process, link, index),
        Resolution::System => true,
        Resolution::Unresolved => false,
    })
}

/// Returns the links of `requester`, without the interpreter and preloaded libraries, which the input file never asked
/// for.
fn requested_links(process: &Process, requester: usize) -> impl Iterator<Item = &Link> {
    let object = &process.objects[requester];
    let is_needed = |link: &Link| {
        object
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

fn belongs_to_machine(process: &Process, link: &Link, index: usize) -> bool {
    let library = &process.objects[index];
    // People do drop libtorch and CUDA into System32, and the next machine will not have them.
    catalog::is_driver(&library.stem)
        || !catalog::is_gpu_stack(&library.stem)
            && process
                .platform
                .os
                .system()
                .belongs_to_machine(&link.name, library)
}
