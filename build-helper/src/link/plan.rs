//! Turns an install into the directives that link it.

use std::path::{Path, PathBuf};

use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::hook::messages::{NoImportLibrary, NothingToAnchor, OnlyRunpath};
use torch_link_guard_core::install;
use torch_link_guard_core::install::{Anchored, Layout};
use torch_link_guard_core::request::Mode;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::messages::InvalidDirectivePath;
use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::{libraries, paths};

use super::anchor::Anchor;
use super::target_os::Library;
use super::{anchor, late_loader, rpath, stubs};
use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::cargo::rustc;
use crate::error::Failure;
use crate::hook::linker::Linker;
use crate::warnings::Messages;

pub struct Link {
    pub directives: Vec<Directive>,
    /// The libraries that this package cannot keep linked for its dependents. Only the final package can.
    pub not_kept: Vec<PathBuf>,
    /// A symbol of libtorch that a probe can use in place of the user's code.
    pub core_symbol: Option<String>,
}

pub fn link(
    build: &Build,
    linker: &Linker,
    settings: &Settings,
    install: &Install,
    mode: Mode,
    messages: &mut Messages,
) -> Result<Link, Failure> {
    let (system, layout, os) = (build.system(), &install.layout, build.target.platform.os);
    let unlinkable = layout.kept.iter().filter(|library| {
        !layout.stays_out_of_link(library) && system.linker_input(library).is_none()
    });
    messages.report(unlinkable.cloned().map(NoImportLibrary))?;
    let libraries = libraries(build, layout);
    let stubs = if mode == Mode::Dependents {
        stubs::write(build, settings, install, messages)?
    } else {
        stubs::Stubs::default()
    };
    let has_stubs = !stubs.directives.is_empty();
    let anchors = match has_stubs {
        true => stubs.anchors,
        false => Vec::from_iter(
            libraries
                .iter()
                .filter(|library| library.is_kept)
                .filter_map(|library| {
                    Some(Anchor {
                        symbol: library.anchor.clone()?,
                        is_for_backend: library.is_for_backend,
                    })
                }),
        ),
    };
    let late_loader = late_loader::source(build, install, settings, has_stubs)?;
    let archives = anchor::compile(build, &anchors, late_loader, mode, messages)?;
    let mut directives = archives.directives;
    let loader_library = system
        .late_loader_library()
        .filter(|_| layout.load_list.is_some());
    directives.extend(loader_library.map(|name| Directive::LinkLib(format!("dylib={name}"))));
    directives.extend(hide_top_library(build, install)?);
    directives.extend(stubs.directives);
    let files = libraries
        .iter()
        .map(|library| &library.file)
        .chain(install.linked_by_path().filter(|_| has_stubs));
    for folder in [install.libtorch.lib_dir.as_path()]
        .into_iter()
        .chain(files.map(|file| paths::folder_of(file)))
    {
        let search = Directive::LinkSearch(text(folder)?.to_owned());
        if !directives.contains(&search) {
            directives.push(search);
        }
    }
    for library in &libraries {
        // mold decides at the first mention whether to keep a library, so one without an anchor must not come early.
        if !library.is_kept || library.anchor.is_some() {
            directives.push(Directive::LinkLib(link_lib(&library.file, os)?));
        } else if build.is_library || mode == Mode::Dependents {
            messages.report([NothingToAnchor(library.file.clone())])?;
        }
    }

    let mut link = Link {
        directives,
        core_symbol: libraries
            .iter()
            .filter(|library| !library.is_kept)
            .find_map(|library| library.anchor.clone()),
        not_kept: Vec::new(),
    };
    if mode == Mode::Dependents {
        extend_for_dependents(&mut link, build, install, &libraries)?;
        return Ok(link);
    }
    let entries = rpath::entries(settings, &layout.folders, os)?;
    let mut arguments: Vec<String> = entries
        .iter()
        .flat_map(|entry| linker.family.pass(&["-rpath", entry]))
        .collect();
    arguments.extend(system.loader_arguments(
        linker.family,
        !entries.is_empty(),
        &layout.folders,
    )?);
    if !entries.is_empty() && system.may_weaken_rpath(linker.family) {
        messages.report(probe_for_runpath(build, linker, &arguments)?)?;
    }
    for library in libraries.iter().chain(&archives.backend) {
        arguments.extend(system.link_arguments(library, linker.family)?);
    }
    arguments.extend(loader_library.map(|name| format!("-l{name}")));
    link.directives
        .extend(arguments.into_iter().map(Directive::LinkArg));
    Ok(link)
}

/// Puts an empty archive in the way of torch-sys's `-ltorch`. libtorch.so needs the backend, and exports copies of a few
/// C++ library functions, for which a linker may keep it.
fn hide_top_library(build: &Build, install: &Install) -> Result<Option<Directive>, Failure> {
    let top_library = install.libtorch.libraries.library("torch");
    let stays_out = top_library.is_some_and(|library| install.layout.stays_out_of_link(library));
    let Some(archive) = build.system().empty_archive().filter(|_| stays_out) else {
        return Ok(None);
    };
    let folder = build.out_dir.join("torch-link-guard-without-top-library");
    build.write_watched(&folder.join("libtorch.a"), archive)?;
    Ok(Some(Directive::LinkSearch(text(&folder)?.to_owned())))
}

fn extend_for_dependents(
    link: &mut Link,
    build: &Build,
    install: &Install,
    libraries: &[Library],
) -> Result<(), Failure> {
    let (system, os) = (build.system(), build.target.platform.os);
    let not_kept = libraries
        .iter()
        .filter(|library| library.is_kept && library.anchor.is_none());
    link.not_kept
        .extend(not_kept.map(|library| library.file.clone()));
    // An anchor needs the real library if its stub is disabled, as when the final package sets an `origin:` rpath.
    let others = install
        .linked_by_path()
        .filter(|stubbed| libraries.iter().all(|library| library.file != **stubbed));
    for stubbed in others {
        link.directives
            .push(Directive::LinkLib(link_lib(stubbed, os)?));
    }
    // Older wheels use the C++ library without listing it as a dependency, and lld requires it in the link.
    if let Some(name) = system.cxx_library() {
        let with_cxx_library = [
            &link.directives[..],
            &[Directive::LinkLib(link_lib(name.as_ref(), os)?)],
        ]
        .concat();
        let is_named = install
            .libraries_by_path
            .iter()
            .any(|stubbed| stubbed.ends_with(name));
        if !is_named && rustc::probe(build, &[], &with_cxx_library)?.output.is_ok() {
            link.directives = with_cxx_library;
        }
    }
    Ok(())
}

fn libraries(build: &Build, layout: &Layout) -> Vec<Library> {
    let library = |opened: Anchored| {
        Some(Library {
            file: build.system().linker_input(&opened.path)?,
            has_soname: opened.binary.linkage.soname.is_some(),
            anchor: opened.anchor,
            // The late loader finds the backend from libtorch_cpu's folder.
            is_kept: layout.kept.contains(&opened.path)
                || layout.load_list.is_some() && layout.core.first() == Some(&opened.path),
            is_for_backend: layout.is_for_backend(&opened.path),
        })
    };
    let linked = layout
        .kept
        .iter()
        .chain(&layout.core)
        .filter(|path| !layout.stays_out_of_link(path));
    install::anchored(linked, layout.target.cpu)
        .into_iter()
        .filter_map(library)
        .collect()
}

/// Returns the value of a `rustc-link-lib` directive for a library file.
fn link_lib(file: &Path, os: Os) -> Result<String, InvalidDirectivePath> {
    let (name, stem) = (
        text(paths::name_of(file).as_ref())?,
        libraries::stem(file.as_os_str()),
    );
    let is_usual = name == os.system().library_name(&stem) || name == format!("{stem}.lib");
    Ok(if is_usual {
        format!("dylib={stem}")
    } else {
        format!("dylib:+verbatim={name}")
    })
}

/// Links a probe, and returns a problem if the linker wrote a RUNPATH in place of an RPATH.
fn probe_for_runpath(
    build: &Build,
    linker: &Linker,
    arguments: &[String],
) -> Result<Option<OnlyRunpath>, Failure> {
    let arguments = arguments.iter().cloned().map(Directive::LinkArg);
    let directives: Vec<Directive> = arguments.chain(linker.libtorch_search.clone()).collect();
    let output = rustc::probe(build, &[], &directives)?.output.ok();
    let runpath = output.and_then(|output| Binary::open(&output).ok()?.linkage.runpath);
    Ok(runpath.map(|_| OnlyRunpath {
        linker: linker.name.clone(),
    }))
}
