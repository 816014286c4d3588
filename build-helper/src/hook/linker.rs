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
    /// As rustc names it, with or without a folder.
    pub name: String,
    pub path: Option<PathBuf>,
    pub family: Family,
    /// The arguments that decide which linker a driver runs.
    pub selectors: Vec<String>,
    /// The search path that the user's own flags give every program.
    pub rpath: Vec<PathBuf>,
    /// Whether it links an empty program with nothing but the user's flags.
    pub links_alone: bool,
    /// For probes, since those flags may count on the folder that torch-sys adds.
    pub libtorch_search: Vec<Directive>,
}

impl Linker {
    /// Asks rustc, which alone knows its defaults and how flags and configuration combine.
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
            selectors: clang::selectors(&words),
            rpath: search_path
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute())
                .collect(),
            links_alone: probe.output.is_ok(),
            libtorch_search,
        })
    }

    pub fn ask(&self, build: &Build, question: &str) -> Option<String> {
        let arguments = [&self.selectors[..], &[question.to_owned()]].concat();
        let answer = build
            .environment
            .ask(self.path.as_ref()?, &arguments)
            .ok()?;
        Some(answer.lines().last()?.trim().to_owned())
    }

    /// The folder that holds a cross compiler's C library.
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

/// `command` is rustc's. A wrapper's name says nothing about it, but it must take what rustc passes.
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
    // To `cc`, zig is a clang, and whatever it does not know is a gcc.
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

/// Identified by its predefined macros. It is asked as a host tool, so that no SDK is looked for.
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
