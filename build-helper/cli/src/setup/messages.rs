//! The problems that only `setup` reports.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_core::catalog;
use torch_link_guard_core::checks::install::messages::VersionUnverified;
use torch_link_guard_core::remedy::fix::Fix;
use torch_link_guard_core::remedy::replacement::tch_name;
use torch_link_guard_core::remedy::script::Script;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::problem::{Advice, AnyProblem, Impact, Problem};
use torch_link_guard_core::report::text::listed;
use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use crate::cargo::config;

#[derive(Debug, Error)]
#[error("no NVIDIA GPU is found here and none is named, so the newest CUDA build is taken")]
pub struct NoGpuToChooseFor {
    /// What `nvidia-smi` said.
    pub stderr: Option<String>,
}

impl Problem for NoGpuToChooseFor {
    fn advice(&self) -> Advice {
        let fix = "name the machine that will run the program with --gpu and --driver,\n\
                   or take the small build without CUDA with --backend cpu";
        Advice::risk(Code::DriverMissing, fix).with_any("nvidia-smi", self.stderr.as_ref())
    }
}

/// Only one of the GPU and the driver is known. The variant names the unknown one.
#[derive(Debug, Error)]
pub enum MachinePartlyKnown {
    #[error("the driver is not known, so the choice ignores it{}", .0.as_ref().map(|own| format!(", and needs {own} or later")).unwrap_or_default())]
    Driver(Option<Version>),
    #[error("the GPU is not known, so the choice may have no kernels for it")]
    Gpu,
}

impl Problem for MachinePartlyKnown {
    fn advice(&self) -> Advice {
        let fix = "give both --gpu and --driver: once either is given, this machine's GPU and driver are ignored";
        Advice::risk(Code::MachineUnverified, fix)
    }
}

#[derive(Debug, Error)]
#[error(
    "{build} was not checked before its download: it is not in the tables, and its index could not be read"
)]
pub struct BuildAssumed {
    pub build: String,
    pub reason: String,
}

impl Problem for BuildAssumed {
    fn advice(&self) -> Advice {
        let fix = "go ahead: `setup` checks the real files after the download, and keeps them only if they suit the machine";
        Advice::risk(Code::MachineUnverified, fix).with("cause", &self.reason)
    }
}

/// A problem of a trial whose steps on the CPU all passed. It is at most a risk for the install, because the cause
/// may be this machine's GPU or driver.
#[derive(Debug, Error)]
#[error("{}", .0.message)]
pub struct OnlyOnGpu(pub AnyProblem);

impl Problem for OnlyOnGpu {
    fn advice(&self) -> Advice {
        let mut advice = self.0.advice.clone();
        if advice.impact == Impact::Fault {
            advice.impact = Impact::Risk;
        }
        advice
    }
}

/// The release of libtorch that tch needs is unknown. This is a fault here, because `setup` does not download gigabytes
/// on a guess.
#[derive(Debug, Error)]
#[error(transparent)]
pub struct NoReleaseToInstall(pub VersionUnverified);

impl Problem for NoReleaseToInstall {
    fn advice(&self) -> Advice {
        let fix =
            "name the release that this tch's README gives: torch-link-guard setup --torch VERSION";
        Advice {
            impact: Impact::Fault,
            fix: match self.0 {
                VersionUnverified::NotFetched(_) => self.0.advice().fix.or(fix),
                _ => fix.into(),
            },
            ..self.0.advice()
        }
    }
}

#[derive(Debug, Error)]
#[error("--torch names libtorch {named}, and {}", match locked_tch {
    Some((tch, wanted)) => format!("the project's {} is written for {wanted}", tch_name(tch)),
    None => "no release of tch that `setup` offers is written for it".to_owned(),
})]
pub struct NamedReleaseUnsupported {
    pub named: Version,
    /// The version of the project's tch, and the release of libtorch that it needs.
    pub locked_tch: Option<(Version, Version)>,
    /// The build script that names that libtorch.
    pub stated_in: Option<PathBuf>,
    /// The releases of libtorch that have a tch, newest first.
    pub supported: Vec<Version>,
}

impl Problem for NamedReleaseUnsupported {
    fn advice(&self) -> Advice {
        let fix = Fix::from(format!(
            "leave out --torch, or name {}",
            listed(&self.supported, self.supported.len())
        ));
        let other_tch = catalog::torch_sys_for_libtorch(&self.named).map(|tch| {
            format!(
                "have the project depend on the registry's {}",
                tch_name(&tch)
            )
        });
        Advice::fault(Code::VersionMismatch, fix.or_any(other_tch)).with_any(
            "read from",
            self.stated_in.as_ref().map(|path| path.display()),
        )
    }
}

#[derive(Debug, Error)]
#[error("no build supports all of this machine's GPUs, so the choice ignores {}", listed(.0, 8))]
pub struct GpusLeftOut(pub Vec<Capability>);

impl Problem for GpusLeftOut {
    fn advice(&self) -> Advice {
        let fix = "hide those GPUs with CUDA_VISIBLE_DEVICES, or choose a build for one of them with --gpu and --driver";
        Advice::risk(Code::GpuArchUnsupported, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} passes --copy-dt-needed-entries, which lld refuses, and lld is Rust's linker on x86-64 Linux since 1.90", .0.display())]
pub struct ObsoleteLinkArgument(pub PathBuf);

impl Problem for ObsoleteLinkArgument {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::ManualEditNeeded,
            "remove its link arguments for libtorch: the guard does their work",
        )
    }
}

#[derive(Debug, Error)]
#[error("{} would make the build use another libtorch than the one set up", names.join(" and "))]
pub struct LinkOverridden {
    pub names: Vec<&'static str>,
    /// One of the variables, if Cargo's configuration sets it. No shell command can unset it then.
    pub set_by_config: Option<&'static str>,
}

impl Problem for LinkOverridden {
    fn advice(&self) -> Advice {
        let commands = self.names.iter().map(|name| Script::HOST.unset(name));
        let purpose = "unset it here, and in any file that your shell reads at its start";
        let fix = Fix::run(purpose, commands);
        let fix = match self.set_by_config {
            Some(name) => config::fix_in_config(name, &fix.text).into(),
            None => fix,
        };
        Advice::fault(Code::LibtorchConflict, fix)
    }
}

#[derive(Debug, Error)]
#[error("an edit of {} is left to you: {reason}", path.display())]
pub struct EditByHand {
    pub path: PathBuf,
    pub reason: String,
    pub instruction: String,
    /// The code that `doctor` gives until the edit is made, or `manual-edit-needed` if it gives none.
    pub code: Code,
}

impl Problem for EditByHand {
    fn advice(&self) -> Advice {
        match self.code {
            Code::LibtorchNotFound => Advice::fault(self.code, &*self.instruction),
            _ => Advice::risk(self.code, &*self.instruction),
        }
    }
}

#[derive(Debug, Error)]
pub enum EditsUndone {
    #[error("Cargo refuses the project after these edits, so they were undone")]
    Refused { stderr: String },
    #[error("these edits would also change {0}, so they were undone")]
    SideEffect(String),
    #[error("Cargo does not see {name} in {} after these edits, so they were undone", manifest.display())]
    DependencyIgnored {
        name: &'static str,
        manifest: PathBuf,
    },
}

impl Problem for EditsUndone {
    fn advice(&self) -> Advice {
        match self {
            Self::Refused { stderr } => {
                let fix = "correct what Cargo names, and run `setup` again; for vendored sources and `members = [\"*\"]`, see docs/reference/setup.md";
                Advice::fault(Code::SetupUndone, fix).with("Cargo says", stderr)
            }
            Self::SideEffect(_) | Self::DependencyIgnored { .. } => {
                let fix = "edit Cargo.toml by hand as the plan describes, and run `setup` again";
                Advice::fault(Code::SetupUndone, fix)
            }
        }
    }
}

#[derive(Debug, Error)]
#[error(
    "Cargo cannot resolve the dependencies, with or without the edits, so the edits are not verified"
)]
pub struct EditsUnverified {
    pub stderr: String,
}

impl Problem for EditsUnverified {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::FileUnverified,
            "correct what Cargo names, until `cargo tree` passes",
        )
        .with("Cargo says", &self.stderr)
    }
}
