//! Messages for a program that lacks the GPU backend, a kept library or libtorch itself.

use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_loader::paths;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_model::Capability;

use crate::catalog::{Backend, OsExt};
use crate::checks::install::messages::Chosen;
use crate::remedy::fix::Fix;
use crate::remedy::replacement::{Replacement, replace, run_setup};
use crate::remedy::script::Script;
use crate::report::code::Code;
use crate::report::evidence::{Provenance, name};
use crate::report::problem::{Advice, Impact, Problem};
use crate::report::text::listed;
use crate::settings::choices::BackendChoice;
use crate::settings::origin::Origin;

#[derive(Debug, Error)]
#[error("{program} does not load {}, so {}", name(library), match backend {
    Some(backend) => format!("{} will not be available", backend.names().title),
    None => "its operators will be missing".to_owned(),
})]
pub(crate) struct LibraryDropped {
    pub program: String,
    pub library: PathBuf,
    /// The backend that the library belongs to, or `None` for a library that the user asked to keep.
    pub backend: Option<Backend>,
    pub anchor: Option<String>,
    /// Whether the inspected file is a shared library, whose purpose and host program are unknown.
    pub is_plug_in: bool,
    pub os: Os,
}

impl Problem for LibraryDropped {
    fn advice(&self) -> Advice {
        let system = self.os.system();
        let mut arguments = system.keep_arguments(&self.library, self.anchor.as_deref());
        let call = match self.backend {
            Some(_) => "link()".to_owned(),
            None => format!("Guard::new().keep({:?}).link()", self.library),
        };
        // A backend is in libtorch's folder, which the linker and the loader search already.
        if self.backend.is_none() && self.os.has_rpath() {
            let folder = Script::HOST.quote(paths::folder_of(&self.library));
            arguments.push_str(&format!(" -L {folder} -Xlinker -rpath -Xlinker {folder}"));
        }
        let mut fix = format!(
            "call torch_link_guard::{call} in build.rs, or add this to your own link arguments:\n{arguments}"
        );
        if self.is_plug_in && self.backend.is_some() {
            fix.push_str(
                "\nif it needs no GPU, or its host loads the backend, check it with --backend cpu",
            );
        }
        Advice::fault(Code::BackendNotLinked, fix)
            .with("library", self.library.display())
            .with("cause", "no symbol refers to it, so the linker left it out")
            .following_if(self.backend.is_some(), Code::LibraryShadowed)
    }
}

/// Returns the fix that stops the setting from `origin` from leaving the backend out.
fn ask_for_gpu(origin: &Origin) -> Fix {
    match origin {
        Origin::Variable => Fix::unset("TORCH_LINK_GUARD_BACKEND"),
        Origin::Local(_) => run_setup(
            "remove this machine's local choice of backend",
            &["--backend", "gpu"].map(String::from),
        ),
        Origin::Flag => "leave out --backend".into(),
        Origin::Default => {
            "use a libtorch with CUDA, which `torch-link-guard setup` installs".into()
        }
        _ => format!("remove the backend from {origin}").into(),
    }
}

fn setting_name(origin: &Origin) -> String {
    match origin {
        Origin::Variable => "TORCH_LINK_GUARD_BACKEND".to_owned(),
        Origin::Flag => "--backend".to_owned(),
        _ => origin.to_string(),
    }
}

#[derive(Debug, Error)]
#[error(
    "the program is meant for a GPU ({}), but has no GPU backend",
    listed(gpus, 4)
)]
pub(crate) struct GpuWithoutBackend {
    pub gpus: Vec<Capability>,
    pub gpu_origin: Origin,
    pub backend: BackendChoice,
    pub backend_origin: Origin,
    /// Whether this machine's choice of backend overrides the project's, as on a laptop.
    pub is_overridden: bool,
}

impl Problem for GpuWithoutBackend {
    fn advice(&self) -> Advice {
        let mut fix = ask_for_gpu(&self.backend_origin);
        if self.backend == BackendChoice::Auto && self.backend_origin != Origin::Default {
            fix.text += "\nand use a libtorch with CUDA";
        }
        let fix = match self.is_overridden {
            true => fix.or("ignore this, if the build is only for this machine"),
            false => fix.or("name no GPU, if the program is for the CPU (in a package's Cargo.toml, set gpu = [])"),
        };
        Advice::fault(Code::BackendNotLinked, fix)
            .lowered_if(self.is_overridden, Impact::Risk)
            .with(
                "backend",
                format!(
                    "{}, from {}",
                    self.backend,
                    setting_name(&self.backend_origin)
                ),
            )
            .with("GPU", format!("from {}", self.gpu_origin))
    }
}

#[derive(Debug, Error)]
#[error(
    "{program} has no GPU backend, because {} left it out",
    setting_name(origin)
)]
pub(crate) struct BackendLeftOut {
    pub program: String,
    pub origin: Origin,
}

impl Problem for BackendLeftOut {
    fn advice(&self) -> Advice {
        let fix = format!(
            "{}\nand build the program again",
            ask_for_gpu(&self.origin).text
        );
        let fix = Fix::from(fix).or("pass --backend cpu, if this program is for the CPU");
        Advice::fault(Code::BackendNotLinked, fix).following(Code::LibraryShadowed)
    }
}

#[derive(Debug, Error)]
#[error("{}", match present {
    Some(backend) => format!("this libtorch is built for {}, but the backend asked for is {wanted}", backend.names().title),
    None => "this libtorch has no GPU backend".to_owned(),
})]
pub(crate) struct WrongBackend {
    pub libtorch: LibtorchLocation,
    pub present: Option<Backend>,
    pub wanted: BackendChoice,
    pub replacement: Option<Replacement>,
    /// Whether the settings name a GPU. If they do, the fix does not suggest going without a backend.
    pub names_gpu: bool,
    pub os: Os,
}

#[derive(Debug)]
pub(crate) enum LibtorchLocation {
    Chosen(Chosen),
    Loaded(Provenance),
    Folder(PathBuf),
}

impl Display for LibtorchLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chosen(install) => install.fmt(f),
            Self::Loaded(library) => library.fmt(f),
            Self::Folder(folder) => folder.display().fmt(f),
        }
    }
}

impl Problem for WrongBackend {
    fn advice(&self) -> Advice {
        let fix = replace(
            "use a libtorch built for your GPU",
            self.replacement.as_ref(),
        )
        .or_any((!self.names_gpu).then_some("accept this one with TORCH_LINK_GUARD_BACKEND=auto"));
        let was_loaded = !matches!(self.libtorch, LibtorchLocation::Chosen(_));
        Advice::fault(Code::LibtorchCpuOnly, fix)
            .with("libtorch", &self.libtorch)
            .with_any("note", self.os.torch().cpu_only_hint)
            .following_if(was_loaded, Code::LibraryShadowed)
    }
}

#[derive(Debug, Error)]
#[error("{program} does not use libtorch")]
pub(crate) struct LibtorchUnused {
    pub program: String,
}

impl Problem for LibtorchUnused {
    fn advice(&self) -> Advice {
        let fix = "check the file that uses libtorch, or pass --backend auto to check only that this file loads";
        Advice::fault(Code::LibtorchNotLinked, fix)
    }
}

#[derive(Debug, Error)]
#[error("{program} contains a static libtorch without the code of {}", backend.names().library)]
pub(crate) struct StaticBackendDropped {
    pub program: String,
    pub backend: Backend,
}

impl Problem for StaticBackendDropped {
    fn advice(&self) -> Advice {
        Advice::fault(Code::BackendNotLinked, link_whole_archive(self.backend))
    }
}

#[derive(Debug, Error)]
#[error(
    "{} may be missing from {program}: none of the symbols sampled from it was found, but it has no marker that always survives linking",
    name(archive)
)]
pub(crate) struct StaticBackendUnverified {
    pub program: String,
    pub backend: Backend,
    pub archive: PathBuf,
}

impl Problem for StaticBackendUnverified {
    fn advice(&self) -> Advice {
        Advice::risk(
            Code::StaticBackendUnverified,
            link_whole_archive(self.backend),
        )
    }
}

fn link_whole_archive(backend: Backend) -> String {
    format!(
        "link the whole archive, and then the GPU libraries that it needs:\n\
         cargo:rustc-link-lib=static:+whole-archive,-bundle={}",
        backend.names().library
    )
}

#[derive(Debug, Error)]
#[error("{program} uses the {} C runtime, and libtorch the {} one", runtime_name(*.is_debug), runtime_name(!*.is_debug))]
pub(crate) struct MixedRuntimes {
    pub program: String,
    /// Whether the program uses the debug runtime.
    pub is_debug: bool,
    pub libtorch: PathBuf,
}

fn runtime_name(is_debug: bool) -> &'static str {
    if is_debug { "debug" } else { "release" }
}

impl Problem for MixedRuntimes {
    fn advice(&self) -> Advice {
        let fix = format!(
            "use the {} build of libtorch; Rust links the release runtime in every profile",
            runtime_name(self.is_debug)
        );
        Advice::fault(Code::AbiMismatch, fix)
            .with("libtorch", self.libtorch.display())
            .following(Code::LibraryShadowed)
    }
}
