//! Makes a program name libtorch by its path, using only what Cargo passes on to dependents.
//!
//! Link arguments, and so the rpath, do not reach a library crate's dependents, but its native libraries do. So the
//! guard adds stub libraries. Each stub has a real library's path as its SONAME or install name, and the linker
//! records that name.

use std::path::{Path, PathBuf};

use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::hook::command::STUB_PREFIX;
use torch_link_guard_core::hook::messages::{CannotWrite, NothingToAnchor};
use torch_link_guard_core::install;
use torch_link_guard_core::install::Anchored;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_loader::libraries;

use super::anchor::Anchor;
use super::rpath;
use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::error::Failure;
use crate::warnings::Messages;

#[derive(Default)]
pub struct Stubs {
    /// The directives that link the stubs. They must come before those of the real libraries.
    pub directives: Vec<Directive>,
    /// One symbol of each stub. A reference to it keeps the stub in the link.
    pub anchors: Vec<Anchor>,
}

fn stub_name(library: &Path) -> String {
    let stem = libraries::stem(library.as_os_str());
    format!(
        "{STUB_PREFIX}{}",
        stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}

/// Writes the stubs for `link_for_dependents()`, which cannot pass an rpath on.
pub fn write(
    build: &Build,
    settings: &Settings,
    install: &Install,
    messages: &mut Messages,
) -> Result<Stubs, Failure> {
    let opened = install::anchored(install.linked_by_path(), build.target.platform.cpu);
    let (folder, mut stubs) = (
        build.out_dir.join("torch-link-guard-stubs"),
        Stubs::default(),
    );
    let _ = std::fs::remove_dir_all(&folder);
    if !opened.is_empty() {
        stubs
            .directives
            .push(Directive::LinkSearch(text(&folder)?.to_owned()));
    }
    for Anchored {
        path,
        binary,
        anchor,
    } in &opened
    {
        // The stubs come first in the link, so a symbol that other libraries also export still binds to the stub.
        let shared = || {
            install::anchor(binary, &[])
                .filter(|symbol| stubs.anchors.iter().all(|taken| taken.symbol != *symbol))
        };
        let anchor = anchor.clone().or_else(shared);
        if anchor.is_none() && !install.layout.core.contains(path) {
            messages.report([NothingToAnchor(path.clone())])?;
        }
        let (name, recorded) = (stub_name(path), rpath::on_target(path, settings)?);
        let Some((suffix, contents)) = build.system().stub(binary, &recorded, anchor.as_slice())
        else {
            continue;
        };
        build.write_watched(&folder.join(format!("lib{name}{suffix}")), &contents)?;
        stubs
            .directives
            .push(Directive::LinkLib(format!("dylib={name}")));
        let is_for_backend = install.layout.is_for_backend(path);
        stubs.anchors.extend(anchor.map(|symbol| Anchor {
            symbol,
            is_for_backend,
        }));
        if let Some((file, script)) = build.system().divert_to_stub(path, &name) {
            build.write_watched(&folder.join(file), script.as_bytes())?;
        }
    }
    Ok(stubs)
}

/// Disables the stubs of this package's dependencies. A package's own search folders come before those of its
/// dependencies, so files with the stubs' names replace the stubs, and the real libraries are linked by their plain
/// names.
pub fn disable(build: &Build, install: &Install) -> Result<Vec<Directive>, Failure> {
    if install.libraries_by_path.is_empty() {
        return Ok(Vec::new());
    }
    let folder = build.out_dir.join("torch-link-guard-unpinned");
    let _ = std::fs::remove_dir_all(&folder);
    // A dependency may keep a backend that this package does not ask for.
    for library in install
        .libraries_by_path
        .iter()
        .map(PathBuf::as_path)
        .chain(install.libtorch.libraries.all())
    {
        let place = folder.join(format!("lib{}", stub_name(library)));
        let write = || {
            std::fs::create_dir_all(&folder)
                .and_then(|()| build.system().replace_stub(library, &place))
        };
        write().map_err(|cause| CannotWrite {
            path: place.clone(),
            cause,
        })?;
    }
    Ok(vec![Directive::LinkSearch(text(&folder)?.to_owned())])
}
