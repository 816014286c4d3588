//! Turns a layout into the directives that link it.

use std::path::{Path, PathBuf};

use torch_link_guard_core::analysis::Survey;
use torch_link_guard_core::binary::Binary;
use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::paths;
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::settings::{Rpath, Settings};
use torch_link_guard_core::{catalog, install};

use crate::cargo::{Build, Directive, text};
use crate::linker::{Family, Linker};
use crate::shared::HOOK_FOLDER;
use crate::{Error, anchor, rustc};

#[derive(Default)]
pub struct Flags {
    pub directives: Vec<Directive>,
    pub warnings: Vec<Diagnostic>,
    /// A symbol of libtorch that a probe can use in place of the user's code.
    pub core_symbol: Option<String>,
}

struct Library {
    /// What the linker reads: the library itself, or its import library on Windows.
    file: PathBuf,
    has_soname: bool,
    anchor: Option<String>,
    is_kept: bool,
}

pub fn new(
    build: &Build,
    linker: &Linker,
    settings: &Settings,
    survey: &Survey,
) -> Result<Flags, Error> {
    let os = build.target.platform.os;
    let libraries = libraries(survey, os);
    let mut flags = Flags {
        core_symbol: libraries
            .iter()
            .filter(|library| !library.is_kept)
            .find_map(|library| library.anchor.clone()),
        ..Flags::default()
    };
    let lacks_import_library = |dll: &&PathBuf| os == Os::Windows && import_library(dll).is_none();
    flags.warnings.extend(
        survey
            .layout
            .kept
            .iter()
            .filter(lacks_import_library)
            .map(|dll| {
                let message = format!(
                    "{} cannot be linked without its import library",
                    paths::name_of(dll).display()
                );
                Diagnostic::error(
                    Code::BackendNotLinked,
                    message,
                    "install the .lib file that was built with this DLL",
                )
                .with("looked for", dll.with_extension("lib").display())
            }),
    );
    let anchors: Vec<String> = libraries
        .iter()
        .filter(|library| library.is_kept)
        .filter_map(|library| library.anchor.clone())
        .collect();
    if !anchors.is_empty() {
        match anchor::compile(build, &anchors)? {
            Ok(directives) => flags.directives = directives,
            Err(warning) => flags.warnings.push(warning),
        }
    }
    for folder in [survey.libtorch.lib_dir.as_path()].into_iter().chain(
        libraries
            .iter()
            .map(|library| paths::folder_of(&library.file)),
    ) {
        let search = Directive::LinkSearch(text(folder)?.to_owned());
        if !flags.directives.contains(&search) {
            flags.directives.push(search);
        }
    }
    let mut arguments = rpath(linker, settings, survey, os)?;
    if os == Os::Linux && linker.family == Family::Zig && !arguments.is_empty() {
        flags
            .warnings
            .extend(weaker_rpath(build, linker, &arguments)?);
    }
    for library in &libraries {
        // mold goes by a library's first mention, so one without an anchor must not come early.
        if !library.is_kept || library.anchor.is_some() {
            flags
                .directives
                .push(Directive::LinkLib(link_lib(&library.file, os)?));
        } else if build.is_library_only() {
            let message = format!(
                "{} exports nothing, so only the final package can keep it linked",
                library.file.display()
            );
            flags.warnings.push(Diagnostic::warning(
                Code::BackendNotLinked,
                message,
                "keep it in that package's build.rs too",
            ));
        }
        arguments.extend(mention(library, linker, os)?);
    }
    flags
        .directives
        .extend(arguments.into_iter().map(Directive::LinkArg));
    Ok(flags)
}

fn libraries(survey: &Survey, os: Os) -> Vec<Library> {
    let paths = survey.layout.kept.iter().chain(&survey.layout.core);
    let opened: Vec<(&PathBuf, Binary)> = paths
        .filter_map(|path| Some((path, Binary::open(path).ok()?)))
        .collect();
    let library = |(path, binary): &(&PathBuf, Binary)| {
        let others: Vec<&Binary> = opened
            .iter()
            .filter(|other| other.0 != *path)
            .map(|other| &other.1)
            .collect();
        let file = if os == Os::Windows {
            import_library(path)?
        } else {
            (*path).clone()
        };
        let is_kept = survey.layout.kept.contains(path);
        Some(Library {
            file,
            has_soname: binary.linkage.soname.is_some(),
            anchor: install::anchor(binary, &others),
            is_kept,
        })
    };
    opened.iter().filter_map(library).collect()
}

/// Beside the DLL, or in the `lib` folder beside its `bin`.
fn import_library(dll: &Path) -> Option<PathBuf> {
    let beside = dll.with_extension("lib");
    let in_lib = paths::folder_of(dll)
        .with_file_name("lib")
        .join(paths::name_of(&beside));
    [beside, in_lib].into_iter().find(|path| path.exists())
}

fn link_lib(file: &Path, os: Os) -> Result<String, Diagnostic> {
    let (name, stem) = (
        text(paths::name_of(file).as_ref())?,
        catalog::stem(file.as_os_str()),
    );
    let is_usual = name == os.library_name(&stem) || name == format!("{stem}.lib");
    Ok(if is_usual {
        format!("dylib={stem}")
    } else {
        format!("dylib:+verbatim={name}")
    })
}

/// These come last in the link, so they also serve C++ that the build script compiles later, and
/// binaries that never name their own package's library.
fn mention(library: &Library, linker: &Linker, os: Os) -> Result<Vec<String>, Diagnostic> {
    let path = text(&library.file)?;
    // Named by its path, a library without a SONAME would be looked for at that path for ever.
    let named = if library.has_soname || os != Os::Linux {
        path.to_owned()
    } else {
        format!("-l:{}", text(paths::name_of(&library.file).as_ref())?)
    };
    if !library.is_kept {
        return Ok(vec![named]);
    }
    let anchor = library.anchor.iter();
    Ok(match os {
        Os::Windows => anchor
            .map(|symbol| format!("/INCLUDE:{symbol}"))
            .chain([named])
            .collect(),
        Os::Macos => linker.pass(&["-needed_library", path]),
        // zig knows neither `-u SYMBOL` nor `--push-state`.
        Os::Linux if linker.family == Family::Zig => [
            linker.pass(&["--no-as-needed"]),
            vec![named],
            linker.pass(&["--as-needed"]),
        ]
        .concat(),
        Os::Linux => {
            let undefined = anchor
                .flat_map(|symbol| ["-u".to_owned(), symbol.clone()])
                .collect();
            let (open, close) = (
                linker.pass(&["--push-state", "--no-as-needed"]),
                linker.pass(&["--pop-state"]),
            );
            [undefined, open, vec![named], close].concat()
        }
    })
}

fn rpath(
    linker: &Linker,
    settings: &Settings,
    survey: &Survey,
    os: Os,
) -> Result<Vec<String>, Diagnostic> {
    let folders = &survey.layout.folders;
    let entries: Vec<String> = match &settings.rpath {
        _ if os == Os::Windows => return Ok(Vec::new()),
        Rpath::Absolute => folders
            .iter()
            .map(|folder| absolute_entry(folder, settings))
            .collect::<Result<_, _>>()?,
        Rpath::Origin(folder) => {
            vec![
                text(
                    format!("{}/{folder}", os.origin_token())
                        .trim_end_matches('/')
                        .as_ref(),
                )?
                .to_owned(),
            ]
        }
        _ => Vec::new(),
    };
    let mut arguments: Vec<String> = entries
        .iter()
        .flat_map(|entry| linker.pass(&["-rpath", entry]))
        .collect();
    if os == Os::Linux && !entries.is_empty() {
        // DT_RPATH beats LD_LIBRARY_PATH and is inherited; DT_RUNPATH does neither.
        arguments.extend(linker.pass(&["--disable-new-dtags"]));
    }
    if os == Os::Linux && linker.family != Family::Zig {
        // Linkers refuse some sound installs, such as 2.5.1, whose libtorch.so relies on its
        // siblings for libstdc++. The guard binds these symbols as the loader will.
        arguments.extend(linker.pass(&["--allow-shlib-undefined"]));
        // GNU ld reads the libraries' own dependencies, and must be told where they are now.
        for folder in folders {
            arguments.extend(linker.pass(&["-rpath-link", text(folder)?]));
        }
    }
    Ok(arguments)
}

/// zig accepts `--disable-new-dtags` and then ignores it.
fn weaker_rpath(
    build: &Build,
    linker: &Linker,
    arguments: &[String],
) -> Result<Option<Diagnostic>, Error> {
    let directives: Vec<Directive> = arguments
        .iter()
        .cloned()
        .map(Directive::LinkArg)
        .chain([linker.libtorch_search.clone()])
        .collect();
    let probe = rustc::probe(build, &build.out_dir.join(HOOK_FOLDER), &[], &directives)?;
    let runpath = probe
        .output
        .ok()
        .and_then(|output| Binary::open(&output).ok()?.linkage.runpath);
    Ok(runpath.map(|_| {
        let message = format!("{} writes only a RUNPATH, so LD_LIBRARY_PATH can swap in another libtorch", linker.name);
        let fix = "run `patchelf --force-rpath --set-rpath \"$(patchelf --print-rpath FILE)\" FILE`,\nor link through gcc or clang";
        Diagnostic::warning(Code::VerificationUnavailable, message, fix)
    }))
}

fn absolute_entry(folder: &Path, settings: &Settings) -> Result<String, Diagnostic> {
    let on_target = settings
        .sysroot
        .as_ref()
        .and_then(|sysroot| folder.strip_prefix(sysroot).ok());
    let entry = match on_target {
        Some(relative) => format!("/{}", text(relative)?),
        None => text(folder)?.to_owned(),
    };
    if entry.contains(':')
        || ["$ORIGIN", "$LIB", "$PLATFORM", "${"]
            .iter()
            .any(|token| entry.contains(token))
    {
        let message = format!("{entry} cannot go into an rpath, where `:` and `$` have a meaning");
        return Err(Diagnostic::error(
            Code::InvalidSetting,
            message,
            "rename that folder, or use a symbolic link with a plain name",
        ));
    }
    Ok(entry)
}
