//! What Cargo tells a build script.

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use torch_link_guard_core::hook::HOOK_FOLDER;
use torch_link_guard_core::hook::messages::CannotWrite;
use torch_link_guard_core::project::Project;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::settings::messages::{NotRunByCargo, UnknownTarget};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::paths;
use torch_link_guard_loader::platform::{Os, Target};

use super::directive::text;
use super::workspace::Workspace;
use crate::error::Failure;
use crate::link::target_os;
use crate::link::target_os::TargetSystem;

/// An offset from the Unix epoch that gives about 1990, which is old but valid on every file system.
pub const LONG_AGO: Duration = Duration::from_secs(20 * 365 * 24 * 3600);

/// The build that the script is part of.
pub struct Build<'a> {
    pub environment: &'a Environment,
    pub triple: String,
    pub target: Target,
    pub package: String,
    pub manifest_dir: PathBuf,
    pub out_dir: PathBuf,
    /// Whether the package is only a library for other crates, and builds nothing that ships by itself.
    pub is_library: bool,
    pub workspace: Option<Workspace>,
    /// The guard's own files and the tools that it uses. The script must run again if one changes or disappears.
    watched: RefCell<Vec<PathBuf>>,
}

impl<'a> Build<'a> {
    pub fn new(
        environment: &'a Environment,
        workspace: Option<Workspace>,
    ) -> Result<Self, Failure> {
        let variable = |variable: &'static str| -> Result<String, Failure> {
            let value = environment
                .get_untracked(variable)
                .ok_or(NotRunByCargo { variable })?;
            Ok(text(value.as_ref())?.to_owned())
        };
        let triple = variable("TARGET")?;
        let target = triple.parse().map_err(|expected| UnknownTarget {
            triple: triple.clone(),
            expected,
        })?;
        let manifest_dir = PathBuf::from(variable("CARGO_MANIFEST_DIR")?);
        let (package, out_dir) = (
            variable("CARGO_PKG_NAME")?,
            PathBuf::from(variable("OUT_DIR")?),
        );
        Ok(Self {
            environment,
            triple,
            target,
            workspace,
            watched: RefCell::default(),
            package,
            out_dir,
            is_library: Manifest::read(&manifest_dir).is_some_and(|manifest| !manifest.is_final()),
            manifest_dir,
        })
    }

    pub fn system(&self) -> &'static dyn TargetSystem {
        target_os::system(self.target.platform.os)
    }

    /// Returns the profile's folder, such as `target/debug`.
    pub fn profile_dir(&self) -> Option<&Path> {
        self.out_dir
            .ancestors()
            .skip(2)
            .take(2)
            .find(|folder| folder.ends_with("build"))?
            .parent()
    }

    /// Returns the folder for finished programs. It differs from the profile's folder if `build.build-dir` is set.
    /// Cargo reveals it only in a build script's library path, which names the folder for the host.
    pub fn artifact_dir(&self) -> Option<PathBuf> {
        let profile_dir = self.profile_dir()?;
        let list = self
            .environment
            .get_untracked(target_os::system(Os::HOST).cargo_library_path())?;
        let profile = paths::name_of(profile_dir);
        let host_folder = std::env::split_paths(list).find(|folder| folder.ends_with(profile))?;
        let is_cross = paths::folder_of(profile_dir).ends_with(&self.triple);
        Some(if is_cross {
            host_folder.with_file_name(&self.triple).join(profile)
        } else {
            host_folder
        })
    }

    /// Returns the start of this run. Cargo compares the modification times of watched files with it.
    pub fn started(&self) -> SystemTime {
        let stamps = ["invoked.timestamp", "run/invoked.timestamp"]
            .map(|name| paths::folder_of(&self.out_dir).join(name));
        let time = stamps
            .iter()
            .find_map(|stamp| stamp.metadata().and_then(|file| file.modified()).ok());
        time.unwrap_or_else(SystemTime::now)
    }

    /// Writes a file and watches it. The file gets an old date, or Cargo would count this write as a change.
    pub fn write_watched(&self, path: &Path, contents: &[u8]) -> Result<(), CannotWrite> {
        write_file(path, contents)?;
        let dated = File::options()
            .write(true)
            .open(path)
            .and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH + LONG_AGO));
        dated.map_err(|cause| CannotWrite {
            path: path.to_owned(),
            cause,
        })?;
        self.watch([path.to_owned()]);
        Ok(())
    }

    pub fn watch(&self, paths: impl IntoIterator<Item = PathBuf>) {
        self.watched.borrow_mut().extend(paths);
    }

    pub fn watched(&self) -> Vec<PathBuf> {
        self.watched.borrow().clone()
    }

    /// Returns the folder in which Cargo runs the compiler. Relative paths in flags start there.
    pub fn compiler_dir(&self) -> &Path {
        let root = self
            .workspace
            .as_ref()
            .map(|workspace| workspace.root.as_path());
        root.filter(|root| self.manifest_dir.starts_with(root))
            .unwrap_or(&self.manifest_dir)
    }

    pub fn hook_folder(&self) -> PathBuf {
        self.out_dir.join(HOOK_FOLDER)
    }

    pub fn project(&self) -> Project {
        let workspace = self.workspace.as_ref();
        Project {
            is_tch_unresolved: false,
            folder: self.manifest_dir.clone(),
            torch_sys: workspace.and_then(|workspace| workspace.torch_sys.clone()),
            is_lock_advisory: workspace.is_some_and(|workspace| workspace.is_lock_advisory),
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
