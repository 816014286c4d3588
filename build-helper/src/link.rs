//! Turns an install into the directives that link it.

use std::path::{Path, PathBuf};

use torch_link_guard_core::binary::Binary;
use torch_link_guard_core::choices::Rpath;
use torch_link_guard_core::facts::Install;
use torch_link_guard_core::install::{self, Layout};
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::problem::build::{NoImportLibrary, NothingToAnchor, OnlyRunpath};
use torch_link_guard_core::problem::settings::{UnfitForCargo, UnfitForRpath};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::{catalog, paths};

use crate::cargo::Build;
use crate::directive::{Directive, text};
use crate::error::Error;
use crate::linker::Linker;
use crate::messages::Messages;
use crate::target_os::Library;
use crate::{anchor, rustc};

#[derive(Default)]
pub struct Link {
    pub directives: Vec<Directive>,
    /// A symbol of libtorch that a probe can use in place of the user's code.
    pub core_symbol: Option<String>,
}

pub fn link(
    build: &Build,
    linker: &Linker,
    settings: &Settings,
    install: &Install,
    messages: &mut Messages,
) -> Result<Link, Error> {
    let (system, layout, os) = (build.system(), &install.layout, build.target.platform.os);
    let unlinkable = layout
        .kept
        .iter()
        .filter(|library| system.linker_input(library).is_none());
    messages.report(unlinkable.cloned().map(NoImportLibrary))?;
    let libraries = libraries(build, layout);
    let anchors = |is_kept: bool| {
        let chosen = libraries
            .iter()
            .filter(move |library| library.is_kept == is_kept);
        chosen.filter_map(|library| library.anchor.clone())
    };

    let mut directives = anchor::compile(build, &anchors(true).collect::<Vec<_>>(), messages)?;
    let folders = libraries
        .iter()
        .map(|library| paths::folder_of(&library.file));
    for folder in [install.libtorch.lib_dir.as_path()]
        .into_iter()
        .chain(folders)
    {
        let search = Directive::LinkSearch(text(folder)?.to_owned());
        if !directives.contains(&search) {
            directives.push(search);
        }
    }

    let entries = rpath_entries(settings, &layout.folders, os)?;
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
        messages.report(weaker_rpath(build, linker, &arguments)?)?;
    }
    for library in &libraries {
        // mold goes by a library's first mention, so one without an anchor must not come early.
        if !library.is_kept || library.anchor.is_some() {
            directives.push(Directive::LinkLib(link_lib(&library.file, os)?));
        } else if build.is_library {
            messages.report([NothingToAnchor(library.file.clone())])?;
        }
        arguments.extend(system.mention(library, linker.family)?);
    }
    directives.extend(arguments.into_iter().map(Directive::LinkArg));
    Ok(Link {
        directives,
        core_symbol: anchors(false).next(),
    })
}

fn libraries(build: &Build, layout: &Layout) -> Vec<Library> {
    let open = |path| {
        Some((
            path,
            Binary::open_for(path as &PathBuf, layout.target.cpu).ok()?,
        ))
    };
    let opened: Vec<(&PathBuf, Binary)> = layout
        .kept
        .iter()
        .chain(&layout.core)
        .filter_map(open)
        .collect();
    let library = |(path, binary): &(&PathBuf, Binary)| {
        let others: Vec<&Binary> = opened
            .iter()
            .filter(|other| other.0 != *path)
            .map(|other| &other.1)
            .collect();
        Some(Library {
            file: build.system().linker_input(path)?,
            has_soname: binary.linkage.soname.is_some(),
            anchor: install::anchor(binary, &others),
            is_kept: layout.kept.contains(path),
        })
    };
    opened.iter().filter_map(library).collect()
}

fn link_lib(file: &Path, os: Os) -> Result<String, UnfitForCargo> {
    let (name, stem) = (
        text(paths::name_of(file).as_ref())?,
        catalog::stem(file.as_os_str()),
    );
    let is_usual = name == os.system().library_name(&stem) || name == format!("{stem}.lib");
    Ok(if is_usual {
        format!("dylib={stem}")
    } else {
        format!("dylib:+verbatim={name}")
    })
}

fn rpath_entries(settings: &Settings, folders: &[PathBuf], os: Os) -> Result<Vec<String>, Error> {
    let Some(style) = &os.conventions().rpath else {
        return Ok(Vec::new());
    };
    match &settings.rpath {
        Rpath::Absolute => folders
            .iter()
            .map(|folder| absolute_entry(folder, settings))
            .collect(),
        Rpath::Origin(folder) => {
            let entry = format!("{}/{folder}", style.origin_token);
            Ok(vec![text(entry.trim_end_matches('/').as_ref())?.to_owned()])
        }
        _ => Ok(Vec::new()),
    }
}

fn absolute_entry(folder: &Path, settings: &Settings) -> Result<String, Error> {
    let entry = match settings
        .sysroot
        .as_ref()
        .and_then(|sysroot| folder.strip_prefix(sysroot).ok())
    {
        Some(on_target) => format!("/{}", text(on_target)?),
        None => text(folder)?.to_owned(),
    };
    if [":", "$ORIGIN", "$LIB", "$PLATFORM", "${"]
        .iter()
        .any(|token| entry.contains(token))
    {
        return Err(UnfitForRpath(entry).into());
    }
    Ok(entry)
}

fn weaker_rpath(
    build: &Build,
    linker: &Linker,
    arguments: &[String],
) -> Result<Option<OnlyRunpath>, Error> {
    let arguments = arguments.iter().cloned().map(Directive::LinkArg);
    let directives: Vec<Directive> = arguments.chain([linker.libtorch_search.clone()]).collect();
    let output = rustc::probe(build, &[], &directives)?.output.ok();
    let runpath = output.and_then(|output| Binary::open(&output).ok()?.linkage.runpath);
    Ok(runpath.map(|_| OnlyRunpath {
        linker: linker.name.clone(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_rpath_names_folders_as_the_target_will_see_them() {
        let entries = |rpath, os| {
            let settings = Settings {
                rpath,
                sysroot: Some("/board".into()),
                ..Settings::default()
            };
            rpath_entries(
                &settings,
                &["/board/opt/lib".into(), "/host/lib".into()],
                os,
            )
            .unwrap()
        };
        assert_eq!(
            entries(Rpath::Absolute, Os::Linux),
            ["/opt/lib", "/host/lib"]
        );
        assert_eq!(
            entries(Rpath::Origin("../lib/".into()), Os::Macos),
            ["@loader_path/../lib"]
        );
        assert!(
            entries(Rpath::None, Os::Linux).is_empty()
                && entries(Rpath::Absolute, Os::Windows).is_empty()
        );
        assert!(rpath_entries(&Settings::default(), &["/a:b".into()], Os::Linux).is_err());
    }
}
