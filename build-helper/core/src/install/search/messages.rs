//! The messages that explain why no libtorch was found.

use std::path::{Path, PathBuf};

use thiserror::Error;
use torch_link_guard_loader::platform::Cpu;
use torch_link_guard_loader::version::Version;

use crate::remedy::fix::Fix;
use crate::remedy::replacement::{Replacement, replace, run_setup};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::problem::{Advice, Impact, Problem};
use crate::report::text::{listed, quoted};

#[derive(Clone, Debug, Error)]
pub enum NoLibtorch {
    #[error(
        "windows-gnu targets cannot use libtorch: it is built with MSVC, whose C++ ABI MinGW does not share"
    )]
    MingwTarget(Cpu),
    #[error("no libtorch is set")]
    NotSet(DiscoveredInstalls),
    #[error(
        "torch-sys's download of libtorch is unfinished, and it never downloads again while the partial download exists"
    )]
    DownloadUnfinished {
        folders: Vec<PathBuf>,
        discovered: DiscoveredInstalls,
    },
    #[error("{} is not PyTorch's libtorch, but torch-sys mistakes it for libtorch", file.display())]
    OtherLibrary {
        file: PathBuf,
        /// Whether a variable names the library's prefix.
        is_named: bool,
        discovered: DiscoveredInstalls,
    },
    #[error("LIBTORCH names {}, a link that `setup` makes on each machine, but there is no libtorch behind it", link.display())]
    NotSetUp {
        link: PathBuf,
        discovered: DiscoveredInstalls,
    },
    #[error("{variable} is {}, {fault}", quoted(value))]
    WrongPath {
        variable: &'static str,
        value: PathBuf,
        fault: PathFault,
        looked_for: PathBuf,
        /// The install that the path was probably meant to name.
        meant: Option<PathBuf>,
        discovered: DiscoveredInstalls,
    },
    #[error("{variable} is {}, which holds only {} libraries", quoted(value), if *.is_static { "static" } else { "shared" })]
    WrongLibraryKind {
        variable: &'static str,
        value: PathBuf,
        is_static: bool,
    },
    #[error(
        "{variable} is {}, which is not an absolute path with an include folder below it",
        quoted(value)
    )]
    WrongHeaderPath {
        variable: &'static str,
        value: PathBuf,
        meant: PathBuf,
    },
    #[error("torch-sys links from {}, which holds no libtorch", folder.display())]
    EmptyLinkFolder {
        folder: PathBuf,
        discovered: DiscoveredInstalls,
    },
    #[error("LIBTORCH_USE_PYTORCH is set, but {fault}")]
    Python {
        fault: PythonFault,
        /// The Python that the project's `.python-version` asks for, if torch-sys does not see that file.
        pyenv_version: Option<String>,
    },
}

#[derive(Clone, Debug, Error, PartialEq, Eq)]
pub enum PathFault {
    #[error("but an empty value still counts as set")]
    Empty,
    #[error("with quotes or spaces that count as part of the path")]
    Quoted,
    #[error("which only a shell would expand")]
    Unexpanded,
    #[error("but each build script runs in its own folder, so the path must be absolute")]
    Relative,
    #[error("which cannot be read: {0}")]
    Unreadable(String),
    #[error("which does not exist")]
    Absent,
    #[error("which has no libtorch in a lib folder below it")]
    NoLibraries,
}

#[derive(Clone, Debug, Error)]
pub enum PythonFault {
    #[error("there is no {0} on PATH")]
    NotOnPath(&'static str),
    #[error("{} says: {stderr}", python.display())]
    Failed { python: PathBuf, stderr: String },
    #[error("the torch of {} has no libraries in {root}/lib", python.display())]
    NoLibraries { python: PathBuf, root: String },
}

/// The installs that were found on this machine although no setting names them.
#[derive(Clone, Debug, Default)]
pub struct DiscoveredInstalls {
    /// The title and root folder of each install.
    pub installs: Vec<(String, PathBuf)>,
    /// The root of the install that suits the project best.
    pub best: Option<PathBuf>,
    /// The libtorch that the project's torch-sys needs.
    pub wanted: Option<Version>,
    /// The build to offer for download.
    pub download: Option<Box<Replacement>>,
}

impl DiscoveredInstalls {
    fn advice(&self) -> Advice {
        let libtorch = match &self.wanted {
            Some(version) => format!("libtorch {version}"),
            None => "a libtorch".to_owned(),
        };
        let fix = match &self.best {
            Some(best) => how_to_set("LIBTORCH", best),
            None => replace(
                format!("download {libtorch}, and name it in LIBTORCH"),
                self.download.as_deref(),
            )
            .or("set LIBTORCH to an unpacked libtorch zip"),
        };
        let installs = self
            .installs
            .iter()
            .map(|(title, root)| format!("{title} in {}", root.display()));
        not_found(fix).with_any(
            "installs",
            (!self.installs.is_empty()).then(|| listed(installs, 5)),
        )
    }
}

impl NoLibtorch {
    /// Whether libtorch is merely not installed yet, which matters only once something is linked.
    pub fn is_unset(&self) -> bool {
        matches!(
            self,
            Self::NotSet(_)
                | Self::NotSetUp { .. }
                | Self::DownloadUnfinished { .. }
                | Self::OtherLibrary {
                    is_named: false,
                    ..
                }
        )
    }

    pub(crate) fn discovered(&mut self) -> Option<&mut DiscoveredInstalls> {
        match self {
            Self::NotSet(discovered)
            | Self::DownloadUnfinished { discovered, .. }
            | Self::OtherLibrary { discovered, .. }
            | Self::NotSetUp { discovered, .. }
            | Self::WrongPath { discovered, .. }
            | Self::EmptyLinkFolder { discovered, .. } => Some(discovered),
            _ => None,
        }
    }
}

impl Problem for NoLibtorch {
    fn advice(&self) -> Advice {
        match self {
            Self::MingwTarget(cpu) => {
                let triple = format!("{}-pc-windows-msvc", cpu.in_triple().unwrap_or("CPU"));
                let commands = [Script::HOST.line(["rustup", "target", "add", &triple]).into(), Script::HOST.set("CARGO_BUILD_TARGET", &triple)];
                Advice::fault(Code::WrongPlatform, Fix::run(format!("build with --target {triple}"), commands))
            }
            Self::NotSet(discovered) => discovered
                .advice()
                .with("looked at", "LIBTORCH_USE_PYTORCH, LIBTORCH, /usr/lib on Linux, torch-sys's download")
                .with("note", "with tch's download-libtorch feature, add torch-sys as a direct dependency, so that it runs first"),
            Self::DownloadUnfinished { folders, .. } => not_found(
                Fix::run("unless a build is downloading now, remove the partial download, and build again", folders.iter().map(|folder| Script::HOST.remove_folder(folder)))
                    .or("have `torch-link-guard setup` install libtorch, if the download fails again"),
            ),
            Self::OtherLibrary { discovered, .. } => discovered
                .advice()
                .with("cause", "it exports none of libtorch's functions; Debian's libtorch3 packages hold Torch3, an unrelated library"),
            Self::NotSetUp { discovered, .. } => not_found(discovered.download.as_ref().map_or_else(|| run_setup("create the link", &[]), |download| download.fix())),
            Self::WrongPath { variable, fault, looked_for, meant, discovered, .. } => {
                let mut advice = discovered.advice().with("looked for", looked_for.display());
                if let Some(root) = meant {
                    advice.fix = how_to_set(variable, root);
                } else if matches!(fault, PathFault::Unreadable(_)) {
                    advice.fix = "as its owner, let this user read that folder and those above it".into();
                } else if discovered.best.is_none() {
                    advice.fix.text.insert_str(0, "correct the path if it is mistyped or libtorch has moved,\nor ");
                }
                advice
            }
            Self::WrongLibraryKind { is_static: true, .. } => not_found(Fix::set("LIBTORCH_STATIC", "1")),
            Self::WrongLibraryKind { .. } => not_found(Fix::unset("LIBTORCH_STATIC")),
            Self::WrongHeaderPath { variable, meant, .. } => not_found(how_to_set(variable, meant)),
            Self::EmptyLinkFolder { discovered, .. } => discovered.advice(),
            Self::Python { pyenv_version: Some(version), .. } => not_found(Fix::set("PYENV_VERSION", version))
                .with("cause", "torch-sys runs Python outside the project, where its .python-version has no effect"),
            Self::Python { .. } => not_found(
                "activate the Python environment that has torch, or unset LIBTORCH_USE_PYTORCH (even 0 counts as on)",
            ),
        }
    }
}

/// A missing libtorch that does not stop the build yet because nothing is being linked, as under `cargo check`.
#[derive(Debug, Error)]
#[error("{}, so a program that uses it will not link", match .0 {
    NoLibtorch::DownloadUnfinished { .. } => "torch-sys has not finished its download of libtorch",
    NoLibtorch::NotSetUp { .. } => "`torch-link-guard setup` has not installed libtorch here",
    _ => "no libtorch is set",
})]
pub struct LibtorchDeferred(pub NoLibtorch);

impl Problem for LibtorchDeferred {
    fn advice(&self) -> Advice {
        let advice = match &self.0 {
            NoLibtorch::NotSet(discovered) => discovered.advice(),
            other => other.advice(),
        };
        advice.lowered_if(true, Impact::Risk)
    }
}

fn not_found(fix: impl Into<Fix>) -> Advice {
    Advice::fault(Code::LibtorchNotFound, fix)
}

/// Returns a fix that sets `variable` to an install's root, either in the shell or in Cargo's configuration.
pub(crate) fn how_to_set(variable: &str, root: &Path) -> Fix {
    let for_toml = root
        .display()
        .to_string()
        .replace('\\', r"\\")
        .replace('"', "\\\"");
    Fix::set(variable, root).or(format!(
        "unset it, and put this in .cargo/config.toml:\n  [env]\n  {variable} = \"{for_toml}\""
    ))
}
