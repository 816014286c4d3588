//! Messages for libraries that the loader cannot find.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::FoundBy;

use super::messages::NeededLibraries;
use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, add_new, supply};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::problem::{Advice, Problem};
use crate::report::text::listed;

/// One step of the loader's search that found nothing.
#[derive(Clone, Debug)]
pub(crate) struct Searched {
    pub rule: FoundBy,
    pub owner: Option<String>,
    pub folders: std::rc::Rc<[PathBuf]>,
}

/// How to make a missing library available.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Put the library back at the absolute path by which the named file requests it.
    RestorePath(String),
    /// Link each of these files to the name under which it is requested.
    Link(Vec<(PathBuf, OsString)>),
    /// Load libtorch first. It has a copy in this folder, but loads it too late.
    LoadLibtorchFirst(PathBuf, ManualFix),
    Reinstall(Reinstall),
    /// Make the loader search these folders, which contain the libraries.
    AddSearchFolders(Vec<PathBuf>, ManualFix),
    /// Fetch these NVIDIA wheels for the folder of a libtorch that no package manager owns.
    FetchNvidiaWheels(PathBuf, Vec<String>),
    /// Reinstall the named product, whose copy in this folder is incomplete.
    Complete(&'static str, PathBuf),
    /// Copy libtorch to this folder, where a relocatable program looks for it.
    ShipLibtorch(String),
    /// Build again, because the first folder, which the program searches, is gone. The second holds libtorch, if known.
    Moved(PathBuf, Option<PathBuf>),
    /// Call the guard in build.rs. The folder is libtorch's, if known.
    CallGuard(Option<PathBuf>, ManualFix),
    InstallNvidia {
        is_cudnn: bool,
        /// The folder that a relocatable program searches. For such a program, no build variable helps.
        folder: Option<String>,
    },
    InstallPackage(&'static str),
    InstallRedistributable,
    NameSearchFolder(ManualFix),
    Install(ManualFix),
}

impl Remedy {
    /// Extends this remedy to cover `other` too. Returns false if it cannot.
    pub(crate) fn absorb(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Link(links), Self::Link(more)) => add_new(links, more),
            (Self::Reinstall(reinstall), Self::Reinstall(more)) => reinstall.add(more),
            (Self::AddSearchFolders(folders, _), Self::AddSearchFolders(more, _)) => {
                add_new(folders, more)
            }
            (Self::FetchNvidiaWheels(_, packages), Self::FetchNvidiaWheels(_, more)) => {
                add_new(packages, more)
            }
            (own, _) => return own == other,
        }
        true
    }
}

/// How a user makes the loader look in a library's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ManualFix {
    CopyBeside(String),
    Rpath {
        flag: &'static str,
        folder: Option<PathBuf>,
    },
    RunpathOf(String),
}

impl Display for ManualFix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CopyBeside(program) => write!(f, "copy it beside {program}"),
            Self::Rpath {
                flag,
                folder: Some(folder),
            } => write!(
                f,
                "link with {}",
                Script::HOST.quote(format!("{flag},{}", folder.display()))
            ),
            Self::Rpath { flag, folder: None } => write!(f, "link with {flag},FOLDER"),
            Self::RunpathOf(library) => write!(
                f,
                "put it in the RUNPATH of {library}, which ignores the program's rpath"
            ),
        }
    }
}

#[derive(Clone, Debug, Error)]
#[error("{needed} cannot be loaded{}", if needed.is_at_start { "" } else { ", so the program will start and then fail in use" })]
pub(crate) struct LibraryMissing {
    pub needed: NeededLibraries,
    pub os: Os,
    pub searched: Vec<Searched>,
    /// What named each folder that the guard tried in addition to the loader's own.
    pub also_searched: Vec<String>,
    pub remedy: Remedy,
    /// Whether the fix may use the library path. In a build it may not: the program must work with an empty
    /// environment.
    pub may_use_library_path: bool,
    pub starts_in_this_shell: bool,
    /// The code under which another release of this library is reported.
    pub other_release: Option<Code>,
}

impl LibraryMissing {
    fn fix(&self) -> Fix {
        let variable = self.os.conventions().library_path.0;
        let at_run_time = self
            .may_use_library_path
            .then(|| format!("put its folder on {variable}"));
        let or_at_run_time = |text: String| Fix::from(text).or_any(at_run_time.as_ref());
        let or_on_path = |text: String, folders: &[PathBuf]| match self.starts_in_this_shell
            && self.may_use_library_path
        {
            true => Fix::run(
                format!("{text},\nor extend {variable}"),
                Script::HOST.append(variable, folders),
            ),
            false => or_at_run_time(text),
        };
        let or_on_known_path = |text: String, folder: &Option<PathBuf>| match folder {
            Some(folder) => or_on_path(text, std::slice::from_ref(folder)),
            None => or_at_run_time(text),
        };
        match &self.remedy {
            Remedy::RestorePath(user) => format!("put the library back at that path, or give it a SONAME and link {user} again").into(),
            Remedy::Link(links) => Fix::run("the library is there under another name; add a link with the expected name", links.iter().map(|(file, name)| Script::HOST.link(file, name))),
            Remedy::LoadLibtorchFirst(folder, by_hand) => {
                or_on_path(format!("load libtorch first (in Python: import torch), which brings the copy in {},\nor {by_hand}", folder.display()), std::slice::from_ref(folder))
            }
            Remedy::Reinstall(reinstall) => reinstall.fix(),
            Remedy::AddSearchFolders(folders, by_hand) => or_on_path(format!("it is in {}: {by_hand}", listed(folders.iter().map(|folder| folder.display()), 12)), folders),
            Remedy::FetchNvidiaWheels(folder, packages) => Fix::run("fetch NVIDIA's wheels for this libtorch", supply(folder, packages))
                .or("install CUDA, cuDNN and the rest, and name their prefixes in TORCH_LINK_GUARD_SEARCH"),
            Remedy::Complete(product, folder) => format!("reinstall {product}: the copy in {} is incomplete", folder.display()).into(),
            Remedy::ShipLibtorch(folder) => or_at_run_time(format!("put libtorch's libraries in {folder}, where this program looks for them")),
            Remedy::Moved(gone, folder) => {
                let text = format!("the program looks in {}, which is gone: set LIBTORCH to where libtorch is, and build again", gone.display());
                or_on_known_path(text, folder)
            }
            Remedy::CallGuard(folder, by_hand) => or_on_known_path(format!("call torch_link_guard::link() in build.rs,\nor {by_hand}"), folder),
            Remedy::InstallNvidia { is_cudnn, folder } => {
                let (what, variable) = if *is_cudnn { ("cuDNN", "CUDNN_HOME") } else { ("the CUDA library", "CUDA_HOME") };
                let then = match folder {
                    Some(folder) => format!("copy its libraries (in a wheel: nvidia/*/lib) to {folder}"),
                    None => format!("build with {variable} set to its prefix"),
                };
                or_at_run_time(format!("install {what} that has {}, and {then}", self.needed))
            }
            Remedy::InstallPackage(package) => format!("install it from your distribution (on Debian and Ubuntu: apt install {package})").into(),
            Remedy::InstallRedistributable => "install the Microsoft Visual C++ Redistributable; the debug runtime comes only with Visual Studio".into(),
            Remedy::NameSearchFolder(by_hand) => Fix::from("install it and name its folder in TORCH_LINK_GUARD_SEARCH").or(by_hand),
            Remedy::Install(by_hand) => or_at_run_time(format!("install it, or {by_hand}")),
        }
    }

    fn with_searched_folders(&self, advice: Advice) -> Advice {
        let place = |step: &Searched| {
            let rule = self.os.system().rule_name(step.rule);
            let owner = step
                .owner
                .as_ref()
                .map(|owner| format!(" of {owner}"))
                .unwrap_or_default();
            match (step.rule, &step.folders[..]) {
                (FoundBy::Path | FoundBy::Interpreter, [folder]) => folder.display().to_string(),
                (FoundBy::Cache | FoundBy::SystemFolder, _) => rule.to_owned(),
                (_, [folder]) => format!("{rule}{owner} ({})", folder.display()),
                (_, folders) => format!("{rule}{owner} ({} folders)", folders.len()),
            }
        };
        let searched = match self.searched.is_empty() {
            true => "nowhere: no rpath is set".to_owned(),
            false => listed(self.searched.iter().map(place), 8),
        };
        let also = Some(self.also_searched.join(", ")).filter(|sources| !sources.is_empty());
        advice.with("searched", searched).with_any("also", also)
    }
}

impl Problem for LibraryMissing {
    fn advice(&self) -> Advice {
        let code = if self.needed.is_at_start {
            Code::LibraryNotFound
        } else {
            Code::CompanionMissing
        };
        let advice = self.with_searched_folders(self.needed.advice(code, self.fix()));
        self.other_release
            .into_iter()
            .fold(advice, Advice::following)
    }
}

#[derive(Debug, Error)]
#[error("{} is needed, but another major version is installed", missing.needed)]
pub(crate) struct OtherReleaseInstalled {
    pub missing: LibraryMissing,
    pub code: Code,
    pub other: PathBuf,
}

impl Problem for OtherReleaseInstalled {
    fn advice(&self) -> Advice {
        let advice = self.missing.needed.advice(self.code, self.missing.fix());
        self.missing
            .with_searched_folders(advice.with("found", self.other.display()))
    }
}
