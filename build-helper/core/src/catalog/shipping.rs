//! The line between what a bundle carries and what the machine that runs it supplies.

use torch_link_guard_loader::process::{Link, Process, Resolution};

use crate::catalog;

/// The input and the libraries that must travel with it, as indices of objects.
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

/// The links of `requester` that must end inside the bundle, each with the object it leads to.
pub fn carried_links(process: &Process, requester: usize) -> impl Iterator<Item = (&Link, usize)> {
    own_links(process, requester).filter_map(|link| match link.resolution {
        Resolution::Loaded(index) if !belongs_to_machine(process, link, index) => {
            Some((link, index))
        }
        _ => None,
    })
}

/// The links of `requester` that the machine is expected to satisfy.
pub fn machine_links(process: &Process, requester: usize) -> impl Iterator<Item = &Link> {
    own_links(process, requester).filter(|link| match link.resolution {
        Resolution::Loaded(index) => belongs_to_machine(process, link, index),
        Resolution::System => true,
        Resolution::Unresolved => false,
    })
}

/// Leaves out the interpreter and preloaded libraries, which the input never asked for.
fn own_links(process: &Process, requester: usize) -> impl Iterator<Item = &Link> {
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
