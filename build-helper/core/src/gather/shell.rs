//! Loads a program that must work with an empty environment once more, in the current shell.

use std::ffi::OsString;

use super::load;
use crate::facts::{Facts, InShell};
use crate::install::nvidia;
use crate::os::Shell;
use crate::process::{Object, Process};
use crate::request::{Request, Subject};
use crate::{catalog, files};

/// Whether a comparison could find a swap. Cargo's own folders are always on the library path.
pub fn may_swap(shell: &Shell) -> bool {
    let holds_any = |folder: &OsString| {
        let names = files::names_in(folder.as_ref());
        names
            .iter()
            .any(|name| catalog::is_gpu_stack(&catalog::stem(name)))
    };
    !shell.preload.is_empty() || shell.library_path.iter().any(holds_any)
}

pub(super) fn compare(request: &Request, facts: &Facts, clean: &Process) -> Option<InShell> {
    let mut context = load::shell_context(request, clean.platform.os);
    if !context.shell.names_libraries() {
        return None;
    }
    let loader = match &request.subject {
        Subject::Install { .. } => facts.install.as_ref()?.layout.simulate_load(&context),
        Subject::LinkedFile { path, .. } => load::with_companions(path, None, |_, linkage| {
            // Only a relative DT_RPATH would bring the assumed folders in before the library path.
            if !linkage.rpath.iter().any(load::is_relative) {
                context
                    .shell
                    .library_path
                    .extend(context.assumed_folders.drain(..).map(OsString::from));
            }
            context
        }),
        Subject::File { .. } | Subject::BundledFile { .. } => return None,
    };
    let loader = loader.ok()?;
    let is_swapped = |library: &Object| {
        let differs = |usual: &Object| !files::same_content(&usual.file, &library.file);
        library.found_by.is_environment()
            && catalog::is_gpu_stack(&library.stem)
            && clean.with_stem(&library.stem).is_some_and(differs)
    };
    let libraries = loader.process().indexed_libraries();
    Some(InShell {
        swapped: libraries
            .filter(|(_, library)| is_swapped(library))
            .map(|(index, _)| index)
            .collect(),
        stub_driver: nvidia::stub_driver(&loader),
        process: loader.finish(),
    })
}
