//! The problems that only a bundle can have.

use std::path::PathBuf;

use thiserror::Error;
use torch_link_guard_core::catalog;
use torch_link_guard_core::catalog::{Backend, Data, ProcessExt};
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::evidence::{few, name};
use torch_link_guard_core::report::problem::{Advice, Problem};
use torch_link_guard_core::report::text::listed;
use torch_link_guard_loader::binary::Need;
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::process::{Object, Process};

const RESTORE: &str = "copy the whole folder again with a tool that keeps links and modes, such as tar, or run bundle again";

#[derive(Debug, Error)]
#[error("the bundle has lost {}", few(.0))]
pub struct FilesMissing(pub Vec<String>);

impl Problem for FilesMissing {
    fn advice(&self) -> Advice {
        Advice::fault(Code::BundleFileMissing, RESTORE)
    }
}

/// The files that differ from the manifest, each with a description of the difference.
#[derive(Debug, Error)]
#[error("the bundle has a damaged or changed copy of {}", listed(.0.iter().map(|(name, _)| name), 3))]
pub struct FilesChanged(pub Vec<(String, String)>);

impl Problem for FilesChanged {
    fn advice(&self) -> Advice {
        let fix = format!(
            "{RESTORE}\nif you made the change yourself, as with strip or codesign, pass --allow bundle-file-changed"
        );
        let advice = Advice::fault(Code::BundleFileChanged, fix);
        let shown = self.0.iter().take(10);
        shown.fold(advice, |advice, (name, how)| {
            advice.with("file", format!("{name}: {how}"))
        })
    }
}

/// The files that cannot be read, each with the system's error.
#[derive(Debug, Error)]
#[error("this user cannot read {} of the bundle", listed(.0.iter().map(|(name, _)| name), 3))]
pub struct FilesUnreadable(pub Vec<(String, String)>);

impl Problem for FilesUnreadable {
    fn advice(&self) -> Advice {
        let fix = "check as the user who runs the program; if you are that user, get permission to read those files";
        Advice::fault(Code::BundleFileMissing, fix)
            .with_any("cause", self.0.first().map(|(_, cause)| cause))
    }
}

#[derive(Debug, Error)]
#[error("an update of {} is unfinished, so its files may be a mix of two releases", .0.display())]
pub struct UpdateUnfinished(pub PathBuf);

impl Problem for UpdateUnfinished {
    fn advice(&self) -> Advice {
        Advice::fault(
            Code::BundleUnfinished,
            "unless the update is still running, run bundle again, which finishes the update",
        )
    }
}

#[derive(Debug, Error)]
#[error("the manifest of this bundle has no digests, so damage to its files would go unnoticed")]
pub struct NoDigests;

impl Problem for NoDigests {
    fn advice(&self) -> Advice {
        Advice::risk(Code::FileUnverified, "run bundle again, which records them")
    }
}

#[derive(Debug, Error)]
#[error("{program} loads {}, so the bundle includes that backend's libraries despite --backend cpu", backend.names().title)]
pub struct BackendStillLinked {
    program: String,
    backend: Backend,
    /// The libraries from outside libtorch that need the backend too.
    other_users: Vec<String>,
}

impl BackendStillLinked {
    pub fn of(process: &Process) -> Option<Self> {
        let backend = process.backend()?;
        let is_backend = |need: &Need| libraries::stem(&need.name) == backend.names().library;
        let users = process.libraries().iter().filter(|library| {
            !catalog::is_torch(&library.stem) && library.linkage.needs.iter().any(is_backend)
        });
        Some(Self {
            program: process.program().file_name(),
            backend,
            other_users: users.map(Object::file_name).collect(),
        })
    }
}

impl Problem for BackendStillLinked {
    fn advice(&self) -> Advice {
        let mut fix = "set TORCH_LINK_GUARD_BACKEND=cpu for `cargo build`, build the program again, and bundle that".to_owned();
        if !self.other_users.is_empty() {
            fix += &format!(
                "\nalso use a CPU build of {}, which needs the backend too",
                few(&self.other_users)
            );
        }
        Advice::risk(Code::BackendStillLinked, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} reads its kernels from {}, which is not beside it, so the bundle lacks them", name(reader), data.pattern)]
pub struct DataMissing {
    pub reader: PathBuf,
    pub data: &'static Data,
}

impl Problem for DataMissing {
    fn advice(&self) -> Advice {
        let fix = format!(
            "restore it in the install, and bundle again,\nor copy it into the bundle, and name it in {} where the program runs",
            self.data.variable.unwrap_or_default()
        );
        Advice::risk(Code::CompanionMissing, fix).with("library", self.reader.display())
    }
}

#[derive(Debug, Error)]
#[error("{} is copied, but its library looks for it at {}, which is outside a flat bundle", place.display(), data.pattern)]
pub struct DataOutOfReach {
    pub place: PathBuf,
    pub data: &'static Data,
}

impl Problem for DataOutOfReach {
    fn advice(&self) -> Advice {
        let fix = format!(
            "bundle with --lib-dir lib,\nor name the copy in {} where the program runs",
            self.data.variable.unwrap_or_default()
        );
        Advice::risk(Code::CompanionMissing, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} may open more files at run time, which the guard does not know and so cannot bundle", .0.names().title)]
pub struct PartsUnknown(pub Backend);

impl Problem for PartsUnknown {
    fn advice(&self) -> Advice {
        let fix = "run the bundle once on a GPU machine without the install, and copy in any file that is missing; later runs of bundle keep those files";
        Advice::risk(Code::FileUnverified, fix)
    }
}

#[derive(Debug, Error)]
#[error(
    "{} is left out, so a plug-in that needs it will not load: {reason}",
    name(path)
)]
pub struct TopLibraryLeftOut {
    pub path: PathBuf,
    pub reason: String,
}

impl Problem for TopLibraryLeftOut {
    fn advice(&self) -> Advice {
        let fix =
            "if the program opens such a plug-in, pass the plug-in to bundle as another input";
        Advice::risk(Code::CompanionMissing, fix).with("file", self.path.display())
    }
}
