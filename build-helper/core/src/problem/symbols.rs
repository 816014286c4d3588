//! Symbols and symbol versions that no loaded library has.

use std::path::PathBuf;

use thiserror::Error;

use super::evidence::{Chain, Provenance, Reinstall, few, reinstall_or};
use super::{Advice, Problem};
use crate::catalog;
use crate::code::Code;
use crate::diagnostic::Severity;

/// The library that is likely too old for its user.
#[derive(Debug)]
pub struct Culprit {
    pub library: Provenance,
    pub stem: String,
    /// The search would have found another copy after it.
    pub hides_another: bool,
    pub is_needed_by_libtorch: bool,
    pub reinstall: Option<Reinstall>,
}

impl Culprit {
    fn advice(&self, code: Code, user: &Chain) -> Advice {
        let (name, user_name) = (self.library.name(), user.last());
        let fix = if self.hides_another {
            format!("{}: the {name} there hides another", self.library.removal())
        } else if catalog::is_glibc(&self.stem) {
            format!("run on a newer system, or use a build of {user_name} for this one")
        } else {
            let rebuild = format!(
                "use the {name} that {user_name} was built against, or rebuild {user_name} against this one"
            );
            reinstall_or(&self.reinstall, rebuild)
        };
        let is_libtorchs = self.is_needed_by_libtorch || user.passes_through_libtorch;
        Advice::error(code, fix)
            .with("loaded", &self.library)
            .with("needed by", user)
            .following_if(is_libtorchs, Code::LibraryShadowed)
            .following_if(catalog::is_cudnn(&self.stem), Code::CudnnVersionMismatch)
    }
}

#[derive(Debug, Error)]
#[error("{} is too old for {}: it lacks version {}", culprit.library.name(), user.last(), few(versions))]
pub struct VersionsMissing {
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
#[error("{} lacks {}, which {} needs", culprit.library.name(), few(names), user.last())]
pub struct SymbolsMissing {
    pub culprit: Culprit,
    pub user: Chain,
    pub names: Vec<String>,
}

impl Problem for SymbolsMissing {
    fn advice(&self) -> Advice {
        self.culprit.advice(Code::SymbolMissing, &self.user)
    }
}

#[derive(Debug, Error)]
#[error("no library defines {}, which {} needs{}", few(names), user.last(),
    if *.host_may_define { "; that is fine if the program that loads it does" } else { "" })]
pub struct SymbolsUndefined {
    pub suspect: Option<Culprit>,
    pub user: Chain,
    pub names: Vec<String>,
    pub host_may_define: bool,
}

impl Problem for SymbolsUndefined {
    fn advice(&self) -> Advice {
        let without_suspect = || {
            let user = self.user.last();
            let fix = format!(
                "restore the libraries that {user} was linked with, or rebuild {user} against the present ones"
            );
            // libtorch also exports what it has vendored, so any symbol may have been its own.
            Advice::error(Code::SymbolMissing, fix)
                .with("needed by", &self.user)
                .following(Code::LibraryShadowed)
        };
        let with_suspect = |suspect: &Culprit| suspect.advice(Code::SymbolMissing, &self.user);
        self.suspect
            .as_ref()
            .map_or_else(without_suspect, with_suspect)
            .lowered_if(self.host_may_define, Severity::Warning)
    }
}

#[derive(Debug, Error)]
#[error("{} cannot be loaded: {reason}", library.last())]
pub struct TablesDamaged {
    pub library: Chain,
    pub path: PathBuf,
    pub reason: String,
    pub reinstall: Option<Reinstall>,
}

impl Problem for TablesDamaged {
    fn advice(&self) -> Advice {
        Advice::error(
            Code::LibraryInvalid,
            reinstall_or(&self.reinstall, "replace that file with a whole copy"),
        )
        .with("file", self.path.display())
        .with("needed by", &self.library)
        .following_if(self.library.passes_through_libtorch, Code::LibraryShadowed)
    }
}
