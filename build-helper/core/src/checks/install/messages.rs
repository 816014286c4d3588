//! Messages for a libtorch that does not suit the target, the environment variables or the project's torch-sys.

use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::platform::{Cpu, Platform};
use torch_link_guard_loader::version::Version;

use crate::catalog;
use crate::project::torch_sys::TorchSys;
use crate::remedy::fix::Fix;
use crate::remedy::replacement::{Replacement, replace, run_setup};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::problem::{Advice, Impact, Problem};
use crate::settings::named_torch::NamedTorch;

/// The chosen install, and what selected it.
#[derive(Clone, Debug)]
pub struct Chosen {
    pub root: PathBuf,
    pub by: &'static str,
}

impl Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, chosen by {}", self.root.display(), self.by)
    }
}

#[derive(Debug, Error)]
#[error("this libtorch is for {own}, but the target is {target}")]
pub(crate) struct WrongPlatform {
    pub libtorch: Chosen,
    pub own: Platform,
    pub target: Platform,
}

impl Problem for WrongPlatform {
    fn advice(&self) -> Advice {
        let fix = format!(
            "set LIBTORCH to a build for {}, or choose the matching --target",
            self.target
        );
        Advice::fault(Code::WrongPlatform, fix).with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("this libtorch needs glibc, but the target uses musl")]
pub(crate) struct NeedsGlibc {
    pub libtorch: Chosen,
    pub cpu: Cpu,
}

impl Problem for NeedsGlibc {
    fn advice(&self) -> Advice {
        let fix = format!(
            "build with --target {}-unknown-linux-gnu",
            self.cpu.in_triple().unwrap_or("CPU")
        );
        Advice::fault(Code::WrongPlatform, fix).with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("the headers are from libtorch {headers}, and the libraries from {libraries}")]
pub(crate) struct ForeignHeaders {
    pub libtorch: Chosen,
    pub include_root: PathBuf,
    pub headers: Version,
    pub libraries: Version,
}

impl Problem for ForeignHeaders {
    fn advice(&self) -> Advice {
        let unset = ["LIBTORCH_INCLUDE", "LIBTORCH_LIB"].map(|name| Script::HOST.unset(name));
        let fix = Fix::run(
            "take the headers and the libraries from one install",
            unset
                .into_iter()
                .chain([Script::HOST.set("LIBTORCH", &self.libtorch.root)]),
        );
        Advice::fault(Code::LibtorchConflict, fix)
            .with("headers", self.include_root.display())
            .with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("{}", if *.by_python {
    "LIBTORCH is ignored, because LIBTORCH_USE_PYTORCH is set (even 0 counts as on)"
} else {
    "torch-sys links a different libtorch from the one that LIBTORCH names"
})]
pub(crate) struct VariableIgnored {
    pub libtorch: Chosen,
    pub value: PathBuf,
    pub by_python: bool,
}

impl Problem for VariableIgnored {
    fn advice(&self) -> Advice {
        let fix = if self.by_python {
            "unset one of the two".into()
        } else {
            Fix::command("cargo clean -p torch-sys".to_owned())
        };
        Advice::risk(Code::LibtorchConflict, fix)
            .with("LIBTORCH", self.value.display())
            .with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("this libtorch has no headers, which torch-sys needs")]
pub(crate) struct NoHeaders {
    pub libtorch: Chosen,
    pub looked_for: PathBuf,
    pub is_certain: bool,
}

impl Problem for NoHeaders {
    fn advice(&self) -> Advice {
        let fix = "install libtorch with its headers, or name their prefix in LIBTORCH_INCLUDE";
        Advice::fault(Code::LibtorchNotFound, fix)
            .lowered_if(!self.is_certain, Impact::Risk)
            .with("looked for", self.looked_for.display())
            .with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("torch-sys {torch_sys} is written for libtorch {wanted}{}, but this is {actual}", if stated_in.is_none() && catalog::predates_table(torch_sys) { " or older" } else { "" })]
pub struct VersionMismatch {
    pub libtorch: Chosen,
    pub torch_sys: Version,
    pub wanted: Version,
    pub actual: Version,
    /// A release from another series of torch-sys that is written for `actual`.
    pub fitting_torch_sys: Option<Version>,
    /// The lock file or manifest that names this torch-sys.
    pub named_in: PathBuf,
    /// The build script of torch-sys, if `wanted` was read from it.
    pub stated_in: Option<PathBuf>,
    pub replacement: Option<Replacement>,
    pub is_bypassed: bool,
    pub is_certain: bool,
}

impl Problem for VersionMismatch {
    fn advice(&self) -> Advice {
        let other_tch = self
            .fitting_torch_sys
            .as_ref()
            .map(|release| format!("depend on tch 0.{}", release.series().1));
        let other_libtorch = replace(
            format!("use libtorch {}", self.wanted),
            self.replacement.as_ref(),
        );
        let fix = match self.wanted.series() == self.actual.series() {
            true => Fix::run(
                "accept this patch release",
                [Script::HOST.set("LIBTORCH_BYPASS_VERSION_CHECK", "1")],
            )
            .or(other_libtorch.text),
            false => other_libtorch.or_any(other_tch),
        };
        let note = self.is_bypassed.then_some("LIBTORCH_BYPASS_VERSION_CHECK silences torch-sys, but its C++ seldom compiles against another release");
        Advice::fault(Code::VersionMismatch, fix)
            .lowered_if(!self.is_certain, Impact::Risk)
            .with("named in", self.named_in.display())
            .with_any(
                "read from",
                self.stated_in.as_ref().map(|path| path.display()),
            )
            .with("libtorch", &self.libtorch)
            .with_any("note", note)
    }
}

#[derive(Debug, Error)]
pub enum VersionUnverified {
    #[error(
        "the release of libtorch was not checked, because no lock file says which torch-sys this project uses"
    )]
    Unresolved,
    #[error(
        "it is not known which libtorch torch-sys {0} needs, because Cargo has not fetched its source"
    )]
    NotFetched(Version),
    #[error(
        "it is not known which libtorch torch-sys {torch_sys} needs, because its build script states no TORCH_VERSION"
    )]
    NotStatedByScript { torch_sys: Version, script: PathBuf },
    #[error(
        "torch-sys is written for libtorch {wanted}, and this libtorch does not state its release"
    )]
    NotStatedByLibtorch { libtorch: Chosen, wanted: Version },
}

impl VersionUnverified {
    /// Says why it is not known which libtorch a torch-sys needs.
    pub fn of(torch_sys: &TorchSys) -> Self {
        match &torch_sys.script {
            None => Self::NotFetched(torch_sys.version.clone()),
            Some(script) => Self::NotStatedByScript {
                torch_sys: torch_sys.version.clone(),
                script: script.path.clone(),
            },
        }
    }
}

impl Problem for VersionUnverified {
    fn advice(&self) -> Advice {
        const SILENCE: &str =
            "and then silence this with TORCH_LINK_GUARD_ALLOW=version-unverified";
        let warning = |fix: Fix| Advice::risk(Code::VersionUnverified, fix);
        match self {
            Self::Unresolved | Self::NotFetched(_) => warning(Fix::run(
                "have Cargo fetch the dependencies",
                ["cargo fetch".to_owned()],
            )),
            Self::NotStatedByScript { script, .. } => warning(
                format!("make sure that libtorch is the release that this tch's README names (`torch-link-guard setup --torch VERSION` installs one),\n{SILENCE}").into(),
            )
            .with("script", script.display()),
            Self::NotStatedByLibtorch { libtorch, wanted } => {
                warning(format!("make sure that it is libtorch {wanted},\n{SILENCE}").into())
                    .with("libtorch", libtorch)
            }
        }
    }
}

#[derive(Debug, Error)]
#[error("this is a debug build of libtorch, but Rust links the release C runtime in every profile")]
pub(crate) struct DebugBuild {
    pub libtorch: Chosen,
}

impl Problem for DebugBuild {
    fn advice(&self) -> Advice {
        Advice::fault(Code::AbiMismatch, "use the release build of libtorch")
            .with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("this libtorch has the {} C++ ABI, but torch-sys would compile for the {} one", abi_name(*.is_new), abi_name(!*.is_new))]
pub(crate) struct WrongCxxAbi {
    pub libtorch: Chosen,
    pub is_new: bool,
    /// Whether the project uses torch-sys or sets `LIBTORCH_CXX11_ABI`. Otherwise the problem is only a remark.
    pub matters: bool,
}

pub fn abi_name(is_new: bool) -> &'static str {
    if is_new { "new" } else { "old" }
}

impl Problem for WrongCxxAbi {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::AbiMismatch,
            Fix::set("LIBTORCH_CXX11_ABI", u8::from(self.is_new).to_string()),
        )
        .lowered_if(!self.matters, Impact::Remark)
        .with("libtorch", &self.libtorch)
    }
}

#[derive(Debug, Error)]
#[error("the project records libtorch {recorded}, but this is a different build")]
pub(crate) struct NotAsRecorded {
    pub recorded: NamedTorch,
    pub libtorch: Chosen,
}

impl Problem for NotAsRecorded {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::VersionMismatch,
            run_setup("install the recorded build", &[]),
        )
        .with("libtorch", &self.libtorch)
        .following(Code::VersionMismatch)
    }
}
