//! What Cargo tells a build script.

use std::path::{Path, PathBuf};

use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::hook::HOOK_FOLDER;
use torch_link_guard_core::paths;
use torch_link_guard_core::platform::Target;
use torch_link_guard_core::problem::build::CannotWrite;
use torch_link_guard_core::problem::settings::{NotRunByCargo, UnknownTarget};
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::{Project, lockfile};

use crate::directive::text;
use crate::error::Error;
use crate::target_os::{self, TargetSystem};

/// The build that the script is part of.
pub struct Build<'a> {
    pub environment: &'a Environment,
    pub triple: String,
    pub target: Target,
    pub package: String,
    pub manifest_dir: PathBuf,
    pub out_dir: PathBuf,
    /// The package builds nothing that ships by itself.
    pub is_library: bool,
}

impl<'a> Build<'a> {
    pub fn new(environment: &'a Environment) -> Result<Self, Error> {
        let variable = |variable: &'static str| -> Result<String, Error> {
            let value = environment
                .peek(variable)
                .ok_or(NotRunByCargo { variable })?;
            Ok(text(value.as_ref())?.to_owned())
        };
        let triple = variable("TARGET")?;
        let target = triple.parse().map_err(|expected| UnknownTarget {
            triple: triple.clone(),
            expected,
        })?;
        let manifest_dir = PathBuf::from(variable("CARGO_MANIFEST_DIR")?);
        Ok(Self {
            environment,
            triple,
            target,
            package: variable("CARGO_PKG_NAME")?,
            out_dir: variable("OUT_DIR")?.into(),
            is_library: Manifest::read(&manifest_dir).is_some_and(|manifest| !manifest.is_final()),
            manifest_dir,
        })
    }

    pub fn system(&self) -> &'static dyn TargetSystem {
        target_os::system(self.target.platform.os)
    }

    /// Such as `target/debug`.
    pub fn profile_dir(&self) -> Option<&Path> {
        self.out_dir
            .ancestors()
            .skip(2)
            .take(2)
            .find(|folder| folder.ends_with("build"))?
            .parent()
    }

    pub fn hook_folder(&self) -> PathBuf {
        self.out_dir.join(HOOK_FOLDER)
    }

    pub fn project(&self) -> Project {
        Project {
            folder: self.manifest_dir.clone(),
            torch_sys: self
                .manifest_dir
                .ancestors()
                .map(|folder| folder.join("Cargo.lock"))
                .find(|path| path.is_file())
                .and_then(|path| lockfile::torch_sys(&path, Some(&self.package))),
            build_folders: self
                .profile_dir()
                .map(|folder| folder.join("build"))
                .into_iter()
                .collect(),
            packages: Vec::new(),
        }
    }
}

/// Replaces a file by renaming, so that a program which is running from it is not disturbed.
pub fn write_file(path: &Path, contents: &[u8]) -> Result<(), CannotWrite> {
    let write = || {
        let draft = path.with_extension("draft");
        std::fs::create_dir_all(paths::folder_of(path))?;
        std::fs::write(&draft, contents)?;
        std::fs::rename(&draft, path)
    };
    write().map_err(|cause| CannotWrite {
        path: path.to_owned(),
        cause,
    })
}
