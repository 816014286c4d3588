//! Messages for symbols and libraries that are in a process twice.

use std::ffi::OsString;
use std::path::PathBuf;

use thiserror::Error;

use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::evidence::{Provenance, edit_mach_o, few_symbols, name};
use crate::report::problem::{Advice, Problem};

/// Calls reach the wrong one of two definitions. This is only a risk, because the two may behave alike and the calls
/// may never be made.
#[derive(Debug, Error)]
#[error(
    "{first} and {} both define {}, and the calls of {caller} go to {first}",
    name(loser),
    few_symbols(names),
    first = name(winner)
)]
pub struct SymbolClash {
    pub winner: PathBuf,
    pub loser: PathBuf,
    pub caller: String,
    pub names: Vec<String>,
    pub fix_kind: ClashFix,
}

/// How to resolve a clash. The winner is the file whose definition is called, and the loser the one that was meant.
#[derive(Debug)]
pub enum ClashFix {
    /// Stop preloading the winner.
    StopPreloading(Provenance),
    /// Hide the symbols in the winner, which is the linked file itself.
    HideInProgram,
    LinkLoserFirst,
    /// Keep this library's symbols private, because either link order misdirects one side's calls.
    Isolate {
        library: String,
    },
}

impl Problem for SymbolClash {
    fn advice(&self) -> Advice {
        let (winner, loser) = (name(&self.winner), name(&self.loser));
        let fix: Fix = match &self.fix_kind {
            ClashFix::StopPreloading(library) => library.removal(),
ClashFix::LinkLoserFirst => format!(
                "link {loser} before {winner}: start the libraries with -Wl,--no-as-needed,-l:{loser}"
            ).into(),
            ClashFix::HideInProgram => format!(
                "keep these names private to {winner}: link it with -Wl,--exclude-libs,ALL if they come from\n\
                 a static library, and otherwise compile them with -fvisibility=hidden"
            ).into(),
            ClashFix::Isolate { library } => format!(
                "no link order works for both: link {library} statically with -Wl,--exclude-libs,ALL,\n\
                 or, if only it calls these names, rebuild it with -Wl,-Bsymbolic and link it after libtorch"
            ).into(),
        };
        Advice::risk(Code::SymbolClash, fix)
            .with("called", self.winner.display())
            .with("meant", self.loser.display())
            .following(Code::LibraryShadowed)
    }
}

#[derive(Debug, Error)]
#[error(
    "two OpenMP runtimes are loaded, and the second to start will abort the program (OMP: Error #15)"
)]
pub(crate) struct TwoOpenMpRuntimes {
    /// The runtime to keep, which is libtorch's if it has one.
    pub kept: Provenance,
    pub other: Provenance,
    /// The files that can be edited to use `kept`, each with the name by which it requests `other`.
    pub users: Vec<(PathBuf, OsString)>,
}

impl Problem for TwoOpenMpRuntimes {
    fn advice(&self) -> Advice {
        let redirect = |(user, old): &(PathBuf, OsString)| {
            edit_mach_o(
                user,
                &["-change".as_ref(), old, self.kept.path.as_os_str()],
                1,
            )
        };
        let fix = Fix::run(
            format!("have every file use {}", self.kept.path.display()),
            self.users.iter().flat_map(redirect),
        );
        Advice::risk(Code::SymbolClash, fix)
            .with("loaded", &self.kept)
            .with("and", &self.other)
    }
}

#[derive(Debug, Error)]
#[error("{} is loaded twice, and libtorch will refuse to register its operators again", first.name())]
pub(crate) struct LoadedTwice {
    pub first: Provenance,
    pub second: Provenance,
}

impl Problem for LoadedTwice {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::SymbolClash,
            "link everything against one of the two files, or make the other a symbolic link to it",
        )
        .with("loaded", &self.first)
        .with("and", &self.second)
    }
}

#[derive(Debug, Error)]
#[error("two copies of libtorch are loaded, and the second will end the program as it starts")]
pub(crate) struct TwoLibtorchs(pub [Provenance; 2]);

impl Problem for TwoLibtorchs {
    fn advice(&self) -> Advice {
        let fix = "link every library with one libtorch; `torch-link-guard check --tree` shows which one brings in the other copy";
        Advice::fault(Code::SymbolClash, fix)
            .with("loaded", &self.0[0])
            .with("and", &self.0[1])
            .following(Code::LibraryShadowed)
    }
}
