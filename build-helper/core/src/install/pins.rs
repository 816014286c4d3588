//! The libraries that a program without an rpath must name by their paths.

use std::path::PathBuf;

use torch_link_guard_loader::os::Context;
use torch_link_guard_loader::process::{Object, Process, Timing};
use torch_link_guard_loader::{files, libraries};

use super::layout::Layout;
use crate::catalog;
use crate::catalog::ProcessExt;

/// More rounds than libraries can be nested.
const MOST_ROUNDS: usize = 32;

/// Enough of them that the program loads what `with_rpath` does. Every part of libtorch is among
/// them, since a `RUNPATH` between the parts would lose to the library path.
pub fn pins(layout: &Layout, with_rpath: &Process, context: &Context) -> Vec<PathBuf> {
    let mut pins = [&layout.kept[..], &layout.core].concat();
    let add = |pins: &mut Vec<PathBuf>, library: &Object| {
        if !pins.iter().any(|pin| files::same_file(pin, &library.path)) {
            pins.push(library.path.clone());
        }
    };
    for (_, part) in with_rpath
        .libtorch_parts()
        .filter(|(_, part)| part.timing == Timing::Start)
    {
        add(&mut pins, part);
    }
    // conda's libtorch needs conda's C++ library, which is newer than the system's.
    let is_own_runtime = |library: &&Object| {
        libraries::is_language_runtime(&library.stem) && library.found_by.is_built_in()
    };
    for runtime in with_rpath.libraries().iter().filter(is_own_runtime) {
        add(&mut pins, runtime);
    }
    for _ in 0..MOST_ROUNDS {
        let Ok(loader) = layout.simulate_pinned_load(&pins, context) else {
            break;
        };
        let is_loaded = |library: &Object| {
            // The system's own copy of a common library will do.
            let will_do = |other: &Object| {
                other.file == library.file || !catalog::is_gpu_stack(&library.stem)
            };
            loader
                .process()
                .libraries()
                .iter()
                .any(|other| other.stem == library.stem && will_do(other))
        };
        let is_first_lost = |library: &&Object| {
            let parent = library.parent.filter(|&parent| parent > 0);
            let is_needed =
                library.timing != Timing::Optional && !catalog::is_driver(&library.stem);
            is_needed
                && !is_loaded(library)
                && parent.is_some_and(|parent| is_loaded(&with_rpath.objects[parent]))
        };
        let count = pins.len();
        with_rpath
            .libraries()
            .iter()
            .filter(is_first_lost)
            .for_each(|library| add(&mut pins, library));
        if pins.len() == count {
            break;
        }
    }
    pins
}
