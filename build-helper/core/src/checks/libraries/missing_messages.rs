//! Libraries that are in none of the places searched.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::FoundBy;

use super::messages::Needed;
use crate::remedy::fix::Fix;
use crate::remedy::installer::{Reinstall, add_new, supply};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::problem::{Advice, Problem};
use crate::report::text::listed;

/// One rule of a search that found nothing.
#[derive(Clone, Debug)]
pub(crate) struct Searched {
    pub rule: FoundBy,
    pub owner: Option<String>,
    pub folders: std::rc::Rc<[PathBuf]>,
}

/// The way to a library that is missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// It is asked for by its whole path.
    RestorePath(String),
    /// Each of these files is one of the libraries, which is asked for under that name.
    Link(Vec<(PathBuf, OsString)>),
    /// libtorch has a copy in this folder, which it loads too late.
    LoadLibtorchFirst(PathBuf, ByHand),
    Reinstall(Reinstall),
    /// They are in these folders.
    PointTo(Vec<PathBuf>, ByHand),
    /// NVIDIA's wheels, for the folder of a libtorch that no package manager owns.
    Supply(PathBuf, Vec<String>),
    /// The product in this folder lacks a part.
    Complete(&'static str, PathBuf),
    /// A relocatable program looks for libtorch in this folder.
    ShipLibtorch(String),
    /// The program's folder is gone. With the one that holds libtorch, where that is known.
    Moved(PathBuf, Option<PathBuf>),
    /// With the folder that holds libtorch, where that is known.
    CallGuard(Option<PathBuf>, ByHand),
    InstallNvidia {
        is_cudnn: bool,
        /// Where a relocatable program looks, so that no variable of the build helps.
        folder: Option<String>,
    },
    InstallPackage(&'static str),
    InstallRedistributable,
    NameSearchFolder(ByHand),
    Install(ByHand),
}

impl Remedy {
    /// Extends this one to do the other's work too. False if it cannot.
    pub(crate) fn absorb(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Link(links), Self::Link(more)) => add_new(links, more),
            (Self::Reinstall(reinstall), Self::Reinstall(more)) => reinstall.add(more),
            (Self::PointTo(folders, _), Self::PointTo(more, _)) => add_new(folders, more),
            (Self::Supply(_, packages), Self::Supply(_, more)) => add_new(packages, more),
            (own, _) => return own == other,
        }
        true
    }
}

/// How a user makes the loader look in a library's folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ByHand {
    CopyBeside(String),
    Rpath {
        flag: &'static str,
        folder: Option<PathBuf>,
    },
    RunpathOf(String),
}

impl Display for ByHand {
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
    pub needed: Needed,
    pub os: Os,
    pub searched: Vec<Searched>,
    /// The sources of the folders that the guard tried beyond the loader's own.
    pub also_searched: Vec<String>,
    pub remedy: Remedy,
    /// A build must work with an empty environment, so the library path is no fix there.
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
            Remedy::Link(links) => Fix::run("it is there under another name; add this one", links.iter().map(|(file, name)| Script::HOST.link(file, name))),
            Remedy::LoadLibtorchFirst(folder, by_hand) => {
                or_on_path(format!("load libtorch first (in Python: import torch), which brings the copy in {},\nor {by_hand}", folder.display()), std::slice::from_ref(folder))
            }
            Remedy::Reinstall(reinstall) => reinstall.fix(),
            Remedy::PointTo(folders, by_hand) => or_on_path(format!("it is in {}: {by_hand}", listed(folders.iter().map(|folder| folder.display()), 12)), folders),
            Remedy::Supply(folder, packages) => Fix::run("fetch NVIDIA's wheels for this libtorch", supply(folder, packages))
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

    fn with_places(&self, advice: Advice) -> Advice {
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
        let advice = self.with_places(self.needed.advice(code, self.fix()));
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
            .with_places(advice.with("found", self.other.display()))
    }
}
