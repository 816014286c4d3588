//! Messages for a copy of a library that is loaded in place of the intended one.

use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::process::FoundBy;
use torch_link_guard_loader::version::Version;

use crate::catalog::Backend;
use crate::remedy::fix::Fix;
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::{Provenance, few};
use crate::report::problem::{Advice, Impact, Problem};

/// A summary of the libtorch in a folder, shown as `2.15.0, CUDA`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct InstallSummary {
    pub version: Option<Version>,
    pub backend: Option<Backend>,
    pub is_whole: bool,
}

impl Display for InstallSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.version
            .iter()
            .try_for_each(|version| write!(f, "{version}, "))?;
        f.write_str(match self.backend {
            Some(backend) => backend.names().title,
            None if self.is_whole => "CPU only",
            None => "incomplete install",
        })
    }
}

/// One of libtorch's loaded libraries, with the install that it comes from.
#[derive(Debug)]
pub(crate) struct LoadedPart {
    pub library: Provenance,
    pub install: InstallSummary,
}

impl Display for LoadedPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.library, self.install)
    }
}

#[derive(Debug, Error)]
#[error("another libtorch is loaded first, through {}", winner.library.rule())]
pub(crate) struct LibtorchShadowed {
    pub winner: LoadedPart,
    pub intended: PathBuf,
    pub intended_summary: InstallSummary,
    /// Whether the intended libtorch is known from the build, rather than inferred.
    pub was_linked: bool,
    pub is_identical_copy: bool,
    pub program_has_rpath: bool,
}

impl Problem for LibtorchShadowed {
    fn advice(&self) -> Advice {
        let label = if self.was_linked {
            "linked"
        } else {
            "instead of"
        };
        Advice::fault(
            Code::LibraryShadowed,
            stop_shadowing(&self.winner.library, self.program_has_rpath),
        )
        .lowered_if(self.is_identical_copy, Impact::Risk)
        .with("loaded", &self.winner)
        .with(
            label,
            format!("{} ({})", self.intended.display(), self.intended_summary),
        )
    }
}

#[derive(Debug, Error)]
#[error("libtorch is loaded from two installs at once: {} does not belong with {}", unintended.library.name(), intended.library.name())]
pub(crate) struct InstallsMixed {
    pub unintended: LoadedPart,
    pub intended: LoadedPart,
    pub program_has_rpath: bool,
}

impl Problem for InstallsMixed {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::LibraryShadowed,
            stop_shadowing(&self.unintended.library, self.program_has_rpath),
        )
        .with("loaded", &self.unintended)
        .with("and", &self.intended)
    }
}

/// Returns the fix that stops `winner` from being loaded first.
fn stop_shadowing(winner: &Provenance, program_has_rpath: bool) -> Fix {
    const BUILD: &str = "build with torch_link_guard::link()";
    let remove = winner.removal();
    match (winner.found_by, &winner.os.conventions().rpath) {
        (FoundBy::LibraryPath, Some(rpath)) if rpath.beats_library_path && !program_has_rpath => {
            remove.or(format!(
                "{BUILD}, whose DT_RPATH is searched before that variable"
            ))
        }
        (FoundBy::LibraryPath, None) => {
            remove.or(format!("{BUILD}, which puts the DLLs beside the program"))
        }
        (FoundBy::Preload | FoundBy::LibraryPath | FoundBy::Rpath | FoundBy::Runpath, _) => remove,
        (FoundBy::Cache | FoundBy::SystemFolder, Some(_)) => {
            format!("{BUILD}, which sets an rpath").into()
        }
        _ => format!(
            "remove the libtorch files from {}",
            winner.folder().display()
        )
        .into(),
    }
}

#[derive(Debug, Error)]
#[error("the current {} swaps in another copy of {}", first.rule(), few(names))]
pub(crate) struct SwappedByShell {
    pub names: Vec<String>,
    pub first: Provenance,
    pub instead_of: PathBuf,
}

impl Problem for SwappedByShell {
    fn advice(&self) -> Advice {
        Advice::risk(Code::LibraryShadowed, self.first.removal())
            .with("loaded", self.first.path.display())
            .with("instead of", self.instead_of.display())
    }
}

#[derive(Debug, Error)]
#[error("{} would be loaded from outside the bundle", .0.name())]
pub(crate) struct OutsideBundle(pub Provenance);

impl Problem for OutsideBundle {
    fn advice(&self) -> Advice {
        let loaded = Provenance {
            owner: None,
            ..self.0.clone()
        };
        Advice::fault(
            Code::LibraryShadowed,
            "link it by a plain name, or remove that copy, and bundle again",
        )
        .with("loaded", loaded)
    }
}

#[derive(Debug, Error)]
#[error("{} would be loaded instead of libtorch's own, and the guard did not put it there", file.display())]
pub struct UnmanagedFileBlocksStaging {
    pub file: PathBuf,
    pub source_file: PathBuf,
}

impl Problem for UnmanagedFileBlocksStaging {
    fn advice(&self) -> Advice {
        let aside = self.file.with_extension("replaced");
        Advice::fault(
            Code::LibraryShadowed,
            Fix::run(
                "rename that file",
                [Script::HOST.rename(&self.file, &aside)],
            ),
        )
        .with("instead of", self.source_file.display())
    }
}
