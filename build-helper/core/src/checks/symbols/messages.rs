//! Messages for symbols and symbol versions that no loaded library defines.

use std::ffi::OsString;
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::process::FoundBy;
use torch_link_guard_loader::{libraries, paths};

use crate::catalog;
use crate::checks::install::messages::abi_name;
use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, reinstall_or};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::{Chain, Provenance, few, few_symbols, mangled};
use crate::report::problem::{Advice, Impact, Problem};

/// The library that is probably too old for the file that imports from it.
#[derive(Debug)]
pub(crate) struct Culprit {
    pub library: Provenance,
    pub stem: String,
    /// The library's release, and the package that it came with.
    pub origin: Option<String>,
    pub is_needed_by_libtorch: bool,
    pub upgrade: Upgrade,
}

/// How to get a copy of the library that has the missing symbols or versions.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Upgrade {
    /// Stop the loaded copy from hiding another one, which the search would find next.
    StopHiding,
    /// Link this file, which is the right copy, to the name under which it is requested.
    Link(PathBuf, OsString),
    /// Load this copy first. The flag says whether setting a variable in the current shell can do that.
    Preload(PathBuf, bool),
    NewerSystem,
    Reinstall(Reinstall),
    Rebuild,
}

impl Culprit {
    fn advice(&self, code: Code, user: &Chain) -> Advice {
        let (name, user_name) = (self.library.name(), user.last());
        let fix: Fix = match &self.upgrade {
            Upgrade::StopHiding => self.library.removal(),
            Upgrade::Link(file, name) => Fix::run("the right copy is there under another name; add a link with the expected name", [Script::HOST.link(file, name)]),
            Upgrade::Preload(file, is_this_shell) => {
                let variable = self.library.os.system().rule_name(FoundBy::Preload);
                let purpose = format!("{} has what is missing: link that copy first, or name it in {variable}", file.display());
                Fix::run(purpose, Script::HOST.append(variable, &[file]).filter(|_| *is_this_shell))
            }
            Upgrade::NewerSystem => format!("run on a newer system, or use a build of {user_name} for this one").into(),
            Upgrade::Reinstall(reinstall) => reinstall.fix(),
            Upgrade::Rebuild => format!("use the {name} that {user_name} was built against, or rebuild {user_name} against this one").into(),
        };
        let belongs_to_libtorch = self.is_needed_by_libtorch || user.passes_through_libtorch;
        Advice::fault(code, fix)
            .with("loaded", &self.library)
            .with_any("version", self.origin.as_ref())
            .with_any(
                "cause",
                (self.upgrade == Upgrade::StopHiding)
                    .then(|| format!("that {name} hides another copy")),
            )
            .with("needed by", user)
            .following_if(belongs_to_libtorch, Code::LibraryShadowed)
            .following_if(catalog::is_cudnn(&self.stem), Code::CudnnVersionMismatch)
    }
}

#[derive(Debug, Error)]
#[error("{} is too old for {}: it lacks version {}", culprit.library.name(), user.last(), few(versions))]
pub(crate) struct VersionsMissing {
    pub culprit: Culprit,
    pub user: Chain,
    pub versions: Vec<String>,
}

impl Problem for VersionsMissing {
    fn advice(&self) -> Advice {
        self.culprit.advice(Code::SymbolVersionMissing, &self.user)
    }
}

#[derive(Debug, Error)]
#[error("{} lacks {}, which {} needs", culprit.library.name(), few_symbols(names), user.last())]
pub(crate) struct SymbolsMissing {
    pub culprit: Culprit,
    pub user: Chain,
    pub names: Vec<String>,
}

impl Problem for SymbolsMissing {
    fn advice(&self) -> Advice {
        self.culprit
            .advice(Code::SymbolMissing, &self.user)
            .with_any("symbol", mangled(&self.names))
    }
}

#[derive(Debug, Error)]
#[error("no library defines {}, which {} needs{}", few_symbols(names), user.last(),
    if *.host_may_define { "; that is fine if the program that loads it has the definition" } else { "" })]
pub(crate) struct SymbolsUndefined {
    pub suspect: Option<Culprit>,
    pub user: Chain,
    pub names: Vec<String>,
    pub host_may_define: bool,
    /// How to install an earlier release of a library that still had these symbols.
    pub downgrade: Option<Reinstall>,
}

impl Problem for SymbolsUndefined {
    fn advice(&self) -> Advice {
        let without_suspect = || {
            let user = self.user.last();
            let fix = match self.names[0].as_str() {
                name if catalog::was_dropped_by_mkl(name) => reinstall_or(&self.downgrade, "use an MKL older than 2024.1, which dropped these functions"),
                name if libraries::is_python_symbol(name) => format!("{user} is meant to run inside Python: link the program with libpython (python3-config --embed --ldflags),\nor without {user}").into(),
                _ => format!("restore the libraries that {user} was linked with, or rebuild {user} against the present ones").into(),
            };
            // libtorch also exports what it has vendored, so any symbol may have been its own.
            Advice::fault(Code::SymbolMissing, fix)
                .with("needed by", &self.user)
                .following(Code::LibraryShadowed)
        };
        let with_suspect = |suspect: &Culprit| suspect.advice(Code::SymbolMissing, &self.user);
        self.suspect
            .as_ref()
            .map_or_else(without_suspect, with_suspect)
            .lowered_if(self.host_may_define, Impact::Risk)
            .with_any("symbol", mangled(&self.names))
    }
}

#[derive(Debug, Error)]
#[error("{} was compiled for the {} C++ ABI, and this libtorch has the {} one", user.last(), abi_name(!*.libtorch_is_new), abi_name(*.libtorch_is_new))]
pub(crate) struct OtherCxxAbi {
    pub user: Chain,
    pub names: Vec<String>,
    pub libtorch: Provenance,
    pub libtorch_is_new: bool,
}

impl Problem for OtherCxxAbi {
    fn advice(&self) -> Advice {
        let (user, value) = (self.user.last(), u8::from(self.libtorch_is_new));
        let fix = format!(
            "compile {user} with -D_GLIBCXX_USE_CXX11_ABI={value} (for torch-sys: LIBTORCH_CXX11_ABI={value})"
        );
        Advice::fault(Code::AbiMismatch, fix)
            .with("lacking", few_symbols(&self.names))
            .with("libtorch", &self.libtorch)
            .with("needed by", &self.user)
            .following(Code::LibraryShadowed)
    }
}

#[derive(Debug, Error)]
#[error("{} is a part of another glibc, and does not work with this system's", parts[0].name())]
pub(crate) struct StrayGlibcParts {
    /// The stray glibc libraries. The list is never empty.
    pub parts: Vec<Provenance>,
    /// Whether the program has to search their folder for other libraries.
    pub is_folder_needed: bool,
    pub user: Chain,
    /// The versions or symbols that `user` lacks.
    pub names: Vec<String>,
    pub lacks_versions: bool,
}

impl Problem for StrayGlibcParts {
    fn advice(&self) -> Advice {
        let move_away = |part: &Provenance| {
            Script::HOST.rename(&part.path, &paths::with_suffix(&part.path, ".stray"))
        };
        let fix = match self.is_folder_needed {
            true => Fix::run(
                "move it away, so that the system's own is loaded",
                self.parts.iter().map(move_away),
            ),
            false => self.parts[0].removal(),
        };
        let code = match self.lacks_versions {
            true => Code::SymbolVersionMissing,
            false => Code::SymbolMissing,
        };
        let loaded = self.parts.iter();
        loaded
            .fold(Advice::fault(code, fix), |advice, part| {
                advice.with("loaded", part)
            })
            .with("lacking", few_symbols(&self.names))
            .with("needed by", &self.user)
    }
}

#[derive(Debug, Error)]
#[error("{} cannot be loaded: {reason}", library.last())]
pub(crate) struct TablesDamaged {
    pub library: Chain,
    pub path: PathBuf,
    pub reason: String,
    pub reinstall: Option<Reinstall>,
}

impl Problem for TablesDamaged {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::LibraryInvalid,
            reinstall_or(&self.reinstall, "replace that file with an intact copy"),
        )
        .with("file", self.path.display())
        .with("needed by", &self.library)
        .following_if(self.library.passes_through_libtorch, Code::LibraryShadowed)
    }
}
