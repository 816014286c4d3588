//! The linker that the user has chosen.

use std::path::{Path, PathBuf};

use torch_link_guard_core::binary::Binary;
use torch_link_guard_core::files;
use torch_link_guard_core::paths;
use torch_link_guard_core::platform::{Os, Platform};

use crate::cargo::{Build, Directive, text};
use crate::shared::{PLAN_FILE, clang};
use crate::{Error, rustc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gcc,
    Clang,
    /// Also any driver that is not recognised, since zig's takes the fewest options.
    Zig,
    /// A linker that rustc runs without a compiler driver.
    Direct,
    Msvc,
}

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
    pub libtorch_search: Directive,
}

impl Linker {
    /// Asks rustc, which alone knows its defaults and how flags and configuration combine.
    pub fn detect(build: &Build, folder: &Path, lib_dir: &Path) -> Result<Self, Error> {
        let libtorch_search = Directive::LinkSearch(text(lib_dir)?.to_owned());
        let probe = rustc::probe(build, folder, &[], std::slice::from_ref(&libtorch_search))?;
        let words = clang::quoted_words(&probe.command);
        let name = words.first().map_or("cc", String::as_str).to_owned();
        let path = match Path::new(&name).parent() {
            Some(folder) if folder.as_os_str().is_empty() => build
                .environment
                .programs(&name)
                .find(|path| !path.with_file_name(PLAN_FILE).exists()),
            _ => build
                .manifest_dir
                .ancestors()
                .map(|folder| folder.join(&name))
                .find(|path| path.exists()),
        };
        let stem = paths::name_of(name.as_ref()).to_string_lossy();
        let is_direct = stem
            .split(['-', '.'])
            .any(|part| matches!(part, "ld" | "ld64" | "lld" | "mold" | "wild"));
        let banner = || {
            path.as_ref()
                .and_then(|path| build.environment.ask(path, &["--version"]).ok())
                .unwrap_or_default()
        };
        let family = match () {
            () if build.target.platform.os == Os::Windows => Family::Msvc,
            () if is_direct && !stem.contains("cc") && !stem.contains("clang") => Family::Direct,
            () => match banner() {
                text if text.contains("Free Software Foundation") => Family::Gcc,
                text if text.contains("clang")
                    && !text.contains("zig")
                    && !stem.contains("zig") =>
                {
                    Family::Clang
                }
                _ => Family::Zig,
            },
        };
        let linkage = probe
            .output
            .as_ref()
            .ok()
            .and_then(|output| Binary::open(output).ok())
            .map(|binary| binary.linkage)
            .unwrap_or_default();
        let rpath = linkage
            .search_path()
            .iter()
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
            .collect();
        Ok(Self {
            name,
            path,
            family,
            selectors: clang::selectors(&words),
            rpath,
            links_alone: probe.output.is_ok(),
            libtorch_search,
        })
    }

    /// Arguments for the linker itself. Unlike `-Wl,`, `-Xlinker` lets a path have commas.
    pub fn pass(&self, words: &[&str]) -> Vec<String> {
        match self.family {
            Family::Direct | Family::Msvc => words.iter().map(|&word| word.to_owned()).collect(),
            _ if words.iter().any(|word| word.contains(',')) => words
                .iter()
                .flat_map(|&word| ["-Xlinker", word])
                .map(str::to_owned)
                .collect(),
            _ => vec![format!("-Wl,{}", words.join(","))],
        }
    }

    pub fn ask(&self, build: &Build, question: &str) -> Option<String> {
        let arguments = [&self.selectors[..], &[question.to_owned()]].concat();
        Some(
            build
                .environment
                .ask(self.path.as_ref()?, &arguments)
                .ok()?
                .lines()
                .last()?
                .trim()
                .to_owned(),
        )
    }

    /// The folder that holds a cross compiler's C library.
    pub fn cross_sysroot(&self, build: &Build) -> Option<PathBuf> {
        if build.target.platform.os != Os::Linux || build.target.platform == Platform::host() {
            return None;
        }
        let libc = Some(PathBuf::from(
            self.ask(build, "-print-file-name=libc.so.6")?,
        ))
        .filter(|path| path.is_absolute())?;
        let libc = files::real(&libc);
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
