//! Messages for a program that should load its GPU backend only where there is a driver.

use std::fmt::{self, Display};
use std::path::PathBuf;

use thiserror::Error;

use crate::catalog::Backend;
use crate::install::LoadList;
use crate::remedy::fix::Fix;
use crate::report::code::Code;
use crate::report::evidence::{Chain, few, name};
use crate::report::problem::{Advice, Impact, Problem};

#[derive(Debug, Error)]
#[error("the program loads {} even on a machine without a GPU, because {need}", backend.names().title)]
pub(crate) struct AlwaysLoaded {
    pub backend: Backend,
    pub need: Need,
}

/// What makes the backend load at start.
#[derive(Debug)]
pub(crate) enum Need {
    Static,
    Program,
    Library(Chain),
    /// Only libtorch's top library needs the backend. `needed_by` is `None` if the program itself needs that library.
    TopLibrary {
        name: String,
        needed_by: Option<String>,
    },
    /// A compiled model needs the top library, which is loaded with that model.
    Model {
        model: PathBuf,
        top_library: String,
    },
}

impl Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Static => f.write_str("libtorch is linked statically"),
            Self::Program => f.write_str("it is linked with the backend"),
            Self::Library(chain) => write!(f, "{} needs the backend", chain.last()),
            Self::TopLibrary { name, needed_by } => {
                let user = needed_by.as_deref().unwrap_or("it");
                write!(f, "{user} needs {name}, which needs the backend")
            }
            Self::Model { model, top_library } => write!(
                f,
                "{} needs {top_library}, which needs the backend",
                name(model)
            ),
        }
    }
}

fn ship_a_bundle(top_library: &str) -> String {
    format!(
        "ship the program with `torch-link-guard bundle`, whose copy of {top_library} does not need the backend"
    )
}

impl Problem for AlwaysLoaded {
    fn advice(&self) -> Advice {
        let fix = Fix::from(match &self.need {
            Need::Static => "use a shared libtorch, since a static backend is part of the program's own file".to_owned(),
            Need::Program => "call link() with Load::IfGpu in every package that calls the guard, and remove any link argument or C++ code that uses the backend".to_owned(),
            Need::Library(chain) => format!("use a CPU build of {}, which cannot be loaded without the backend", chain.last()),
            Need::TopLibrary { name, needed_by } => {
                let user = needed_by.as_deref().unwrap_or("the program");
                format!("link {user} without -ltorch\nor {}", ship_a_bundle(name))
            }
            Need::Model { top_library, .. } => ship_a_bundle(top_library),
        });
        let chain = match &self.need {
            Need::Library(chain) => Some(chain),
            _ => None,
        };
        Advice::risk(
            Code::BackendAlwaysLoaded,
            fix.or("set TORCH_LINK_GUARD_LOAD=always, to accept this"),
        )
        .with_any("needed by", chain)
    }
}

#[derive(Debug, Error)]
#[error("{program} lacks the code that loads the backend, so {} will not be available", backend.names().title)]
pub(crate) struct LateLoaderDropped {
    pub program: String,
    pub backend: Backend,
}

impl Problem for LateLoaderDropped {
    fn advice(&self) -> Advice {
        let fix = Fix::from(
            "call link() and not verify() in build.rs, and remove any link argument or linker script that discards constructors",
        );
        Advice::fault(
            Code::BackendNotLinked,
            fix.or("set TORCH_LINK_GUARD_LOAD=always, to link the backend"),
        )
        .with(
            "cause",
            "Load::IfGpu needs a constructor, which link() adds",
        )
        .following(Code::LibraryShadowed)
    }
}

#[derive(Debug, Error)]
#[error("the bundle's GPU part is not here, so {program} will {}", if *is_forced_on { "not start" } else { "use only the CPU" })]
pub(crate) struct GpuPartLeftOut {
    pub program: String,
    pub folder: PathBuf,
    /// Whether the user has named a GPU, a driver or a GPU backend.
    pub requires_gpu: bool,
    pub is_forced_on: bool,
    pub has_driver: bool,
}

impl Problem for GpuPartLeftOut {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::BundleFileMissing,
            "to use a GPU, copy that folder from the complete bundle",
        )
        .with("folder", self.folder.display())
        .with_any(
            "cause",
            self.is_forced_on
                .then(|| format!("{} is on", LoadList::SWITCH)),
        )
        .lowered_if(
            !self.requires_gpu && !self.is_forced_on,
            if self.has_driver {
                Impact::Risk
            } else {
                Impact::Remark
            },
        )
    }
}

#[derive(Debug, Error)]
#[error(
    "the program will refuse its GPU backend, because these files are missing or have another size: {}",
    few(names)
)]
pub(crate) struct GpuPartChanged {
    pub folder: PathBuf,
    pub names: Vec<String>,
}

impl Problem for GpuPartChanged {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::BundleFileChanged,
            "copy the files again, from the same bundle as the program",
        )
        .with("folder", self.folder.display())
    }
}
