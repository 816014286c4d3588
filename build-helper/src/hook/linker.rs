//! The linker that the user has chosen.

use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::{PLAN_FILE, clang};
use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::{files, paths};

use super::linker_family::Family;
use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::cargo::rustc;
use crate::error::Failure;

pub struct Linker {
    /// The name by which rustc runs the linker, with or without a folder.
    pub name: String,
    pub path: Option<PathBuf>,
    pub family: Family,
    /// The arguments that decide which linker a driver runs.
    pub selectors: Vec<String>,
    /// The search path that the user's own flags give every program.
    pub rpath: Vec<PathBuf>,
    /// Whether the linker can link an empty program with only the user's flags.
    pub links_empty_program: bool,
    /// The directive that adds libtorch's folder to a probe link. The user's flags may rely on that folder, since
    /// torch-sys adds it.
    pub libtorch_search: Vec<Directive>,
}

impl Linker {
    /// Detects the linker with a probe link, since only rustc knows its defaults and how flags and configuration
    /// combine.
    pub fn detect(build: &Build, lib_dir: Option<&Path>) -> Result<Self, Failure> {
        let folder = lib_dir.map(text).transpose()?;
        let libtorch_search =
            Vec::from_iter(folder.map(|folder| Directive::LinkSearch(folder.to_owned())));
        let probe = rustc::probe(build, &[], &libtorch_search)?;
        let words = clang::quoted_words(&probe.command);
        let name = words.first().map_or("cc", String::as_str).to_owned();
        let path = if Path::new(&name).parent() == Some(Path::new("")) {
            let is_hook = |path: &PathBuf| path.with_file_name(PLAN_FILE).exists();
            build
                .environment
                .programs(&name)
                .into_iter()
                .find(|path| !is_hook(path))
        } else {
            Some(build.compiler_dir().join(&name)).filter(|path| path.exists())
        };
        let output = probe
            .output
            .as_ref()
            .ok()
            .and_then(|output| Binary::open(output).ok());
        let search_path = output
            .iter()
            .flat_map(|binary| binary.linkage.search_path());
        Ok(Self {
            family: build
                .system()
                .only_family()
                .unwrap_or_else(|| family(build, &words, path.as_deref())),
            name,
            path,
            selectors: clang::linker_selectors(&words),
            rpath: search_path
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute())
                .collect(),
            links_empty_program: probe.output.is_ok(),
            libtorch_search,
        })
    }

    /// Runs the compiler driver with an option such as `-print-prog-name=ld`, and returns the last line of its
    /// output.
    pub fn ask(&self, build: &Build, option: &str) -> Option<String> {
        let arguments = [&self.selectors[..], &[option.to_owned()]].concat();
        let answer = build
            .environment
            .ask(self.path.as_ref()?, &arguments)
            .ok()?;
        Some(answer.lines().last()?.trim().to_owned())
    }

    /// Returns the sysroot of a cross compiler, judging by where its C library is.
    pub fn cross_sysroot(&self, build: &Build) -> Option<PathBuf> {
        let name = build
            .system()
            .c_library()
            .filter(|_| build.target.platform != Platform::host())?;
        let libc = Some(PathBuf::from(
            self.ask(build, &format!("-print-file-name={name}"))?,
        ));
        let libc = files::real(&libc.filter(|path| path.is_absolute())?);
        let prefix = libc
            .ancestors()
            .find(|folder| folder.ends_with("lib") || folder.ends_with("lib64"))?
            .parent()?;
        let root = if prefix.ends_with("usr") {
            prefix.parent()?
        } else {
            prefix
        };
        root.parent().map(|_| root.to_owned())
    }
}

/// Classifies the linker from rustc's link `command`. A wrapper's name says nothing about its kind, but the wrapper
/// must accept the arguments that rustc passes.
fn family(build: &Build, command: &[String], path: Option<&Path>) -> Family {
    let [name, arguments @ ..] = command else {
        return Family::Zig;
    };
    if !arguments
        .iter()
        .any(|argument| argument.starts_with("-Wl,") || argument == "-nodefaultlibs")
    {
        return Family::Direct;
    }
    let name = paths::name_of(name.as_ref()).to_string_lossy();
    let Some(path) = path else { return Family::Zig };
    // The `cc` crate takes zig for clang, and any unknown compiler for gcc.
    let banner = build
        .environment
        .ask(path, &["--version"])
        .unwrap_or_default();
    match compiler(build, path) {
        Some(tool) if tool.is_like_clang() && !banner.contains("zig") && !name.contains("zig") => {
            Family::Clang
        }
        Some(tool) if tool.is_like_gnu() && banner.contains("Free Software Foundation") => {
            Family::Gcc
        }
        _ => Family::Zig,
    }
}

/// Identifies a compiler by its predefined macros. It is queried as a host tool, so that `cc` looks for no SDK.
fn compiler(build: &Build, path: &Path) -> Option<cc::Tool> {
    cc::Build::new()
        .compiler(path)
        .target(build.environment.get_untracked("HOST")?.to_str()?)
        .no_default_flags(true)
        .cargo_metadata(false)
        .cargo_warnings(false)
        .emit_rerun_if_env_changed(false)
        .try_get_compiler()
        .ok()
}
