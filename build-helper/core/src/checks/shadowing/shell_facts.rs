//! Simulates a second load of the program with the current shell's variables, to compare it with the load in an empty
//! environment.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use torch_link_guard_loader::os::Shell;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::{FoundBy, Object, Process, ShellEntry};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, paths};

use crate::catalog;
use crate::catalog::OsExt;
use crate::facts::{Facts, load};
use crate::install::nvidia;
use crate::request::{Request, Stage, Subject};

/// The program as the current shell would start it. Numbers are indices into this process.
#[derive(Debug)]
pub struct InShell {
    pub process: Process,
    /// Libraries of the GPU stack that come from the environment, and differ from the usual ones.
    pub swapped: Vec<usize>,
    pub driver_library: Option<(usize, Version)>,
    pub stub_driver: Option<usize>,
}

/// Whether the shell's variables could swap in a GPU library. This spares most links the second load, even though
/// Cargo's own folders are always on the library path.
fn may_swap(shell: &Shell, clean: &Process) -> bool {
    let driver = OsStr::new(clean.platform.os.torch().nvidia.driver_library);
    let watched = clean
        .libraries()
        .iter()
        .filter(|library| catalog::is_gpu_stack(&library.stem));
    let names = watched.flat_map(|library| {
        [
            library.name.as_os_str(),
            library.linkage.soname.as_deref().unwrap_or(&library.name),
        ]
    });
    let mut names: Vec<&OsStr> = names
        .map(|name| paths::name_of(name.as_ref()))
        .chain([driver])
        .collect();
    names.dedup();
    let contains_any = |folder: &OsString| {
        names
            .iter()
            .any(|name| Path::new(folder).join(name).exists())
    };
    !shell.preload.is_empty() || shell.library_path.iter().any(contains_any)
}

/// Returns the entries of the shell's library path and preload list. Returns `None` unless a command is examining a
/// program that would start in this shell.
pub fn entries(request: &Request, process: &Process) -> Option<Vec<ShellEntry>> {
    let (shell, is_elsewhere) = (
        &request.surroundings.shell,
        process.platform.os != Os::HOST || request.settings.sysroot.is_some(),
    );
    let is_this_shell =
        shell.working_folder.is_some() && request.surroundings.library_path.is_empty();
    let entry = |rule: FoundBy, text: &OsString| ShellEntry {
        rule,
        text: text.clone(),
        real: files::real(&Path::new(".").join(text)),
    };
    let entries = shell
        .library_path
        .iter()
        .map(|text| entry(FoundBy::LibraryPath, text))
        .chain(
            shell
                .preload
                .iter()
                .map(|text| entry(FoundBy::Preload, text)),
        );
    (matches!(request.stage, Stage::Inspection) && is_this_shell && !is_elsewhere)
        .then(|| entries.collect())
}

/// Loads the program with the shell's variables, and lists the libraries that differ from those in `clean`.
pub fn compare(request: &Request, facts: &Facts, clean: &Process) -> Option<InShell> {
    let mut context = load::shell_context(request, clean.platform.os);
    // On a system without rpaths, a build stages the libraries, and the staged copies come before the library path.
    let is_staged = clean.platform.os == Os::Windows && !matches!(request.stage, Stage::Inspection);
    let is_in_shell_already = matches!(
        request.subject,
        Subject::File { .. } | Subject::BundledFile { .. }
    );
    if is_staged || is_in_shell_already || !may_swap(&context.shell, clean) {
        return None;
    }
    let loader = match &request.subject {
        Subject::Install { .. } => facts.install()?.layout.simulate_load(&context),
        Subject::LinkedFile { path, .. } => {
            load::with_companions(path, None, None, |_, linkage| {
                // Only a relative DT_RPATH would bring the assumed folders in before the library path.
                if !linkage.rpath.iter().any(load::is_relative) {
                    context
                        .shell
                        .library_path
                        .extend(context.assumed_folders.drain(..).map(OsString::from));
                }
                context
            })
        }
        Subject::File { .. } | Subject::BundledFile { .. } => return None,
    };
    let loader = loader.ok()?;
    let is_swapped = |library: &Object| {
        let differs = |usual: &Object| !files::same_content(&usual.file, &library.file);
        library.found_by.is_environment()
            && catalog::is_gpu_stack(&library.stem)
            && clean.same_stem(library).is_some_and(differs)
    };
    let libraries = loader.process().indexed_libraries();
    Some(InShell {
        swapped: libraries
            .filter(|(_, library)| is_swapped(library))
            .map(|(index, _)| index)
            .collect(),
        stub_driver: nvidia::stub_driver(&loader),
        driver_library: nvidia::driver_library(loader.process()),
        process: Process {
            shell_entries: entries(request, clean),
            ..loader.finish()
        },
    })
}
