//! Makes a program name libtorch by its path, using only what Cargo passes on to dependents.
//!
//! Link arguments, and so an rpath, stop at a library crate, but its native libraries travel on.
//! Each pin is a stub that bears a real library's path as its name, and the linker records that.

use std::path::{Path, PathBuf};

use torch_link_guard_core::facts::Install;
use torch_link_guard_core::hook::command::PIN_PREFIX;
use torch_link_guard_core::hook::messages::{CannotWrite, NothingToAnchor};
use torch_link_guard_core::install;
use torch_link_guard_core::install::Anchored;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_loader::libraries;

use super::rpath;
use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::error::Failure;
use crate::warnings::Messages;

#[derive(Default)]
pub struct Pins {
    /// They must come before those of the real libraries.
    pub directives: Vec<Directive>,
    /// A reference to each keeps its stub in the link.
    pub anchors: Vec<String>,
}

fn stub_name(library: &Path) -> String {
    let stem = libraries::stem(library.as_os_str());
    format!(
        "{PIN_PREFIX}{}",
        stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}

pub fn pin(
    build: &Build,
    settings: &Settings,
    install: &Install,
    messages: &mut Messages,
) -> Result<Pins, Failure> {
    let opened = install::anchored(&install.pins, build.target.platform.cpu);
    let (folder, mut pins) = (build.out_dir.join("torch-link-guard-pins"), Pins::default());
    let _ = std::fs::remove_dir_all(&folder);
    if !opened.is_empty() {
        pins.directives
            .push(Directive::LinkSearch(text(&folder)?.to_owned()));
    }
    for Anchored {
        path,
        binary,
        anchor,
    } in &opened
    {
        // The stubs come first in the link, so a symbol that other libraries share will do as well.
        let shared =
            || install::anchor(binary, &[]).filter(|symbol| !pins.anchors.contains(symbol));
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
        pins.directives
            .push(Directive::LinkLib(format!("dylib={name}")));
        pins.anchors.extend(anchor);
        if let Some((file, script)) = build.system().divert_to_stub(path, &name) {
            build.write_watched(&folder.join(file), script.as_bytes())?;
        }
    }
    Ok(pins)
}

/// A package's own search folders come before those of its dependencies. So files with the stubs'
/// names take their place there, and the real libraries are linked by their plain names.
pub fn undo(build: &Build, install: &Install) -> Result<Vec<Directive>, Failure> {
    if install.pins.is_empty() {
        return Ok(Vec::new());
    }
    let folder = build.out_dir.join("torch-link-guard-unpinned");
    let _ = std::fs::remove_dir_all(&folder);
    // A dependency may keep a backend that this package does not ask for.
    for library in install
        .pins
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
