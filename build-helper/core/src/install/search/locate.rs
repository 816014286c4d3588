//! Finds the libtorch that torch-sys will use, by torch-sys's own rules.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::{Os, Platform, Target, Toolchain};
use torch_link_guard_loader::{files, paths};

use super::discover::{discover_installs, intended_install};
use super::messages::{DiscoveredInstalls, NoLibtorch, PathFault, PythonFault};
use crate::catalog;
use crate::catalog::OsExt;
use crate::install::folder::is_other_torch;
use crate::install::libtorch::Libtorch;
use crate::project::{Project, setup_folder};

/// A Python script that finds the torch package without importing it, which would take seconds.
const FIND_TORCH: &str = "import importlib.util as u, os, sys; s = u.find_spec('torch'); \
    sys.exit('torch is not installed') if not (s and s.origin) else None; \
    sys.stdout.buffer.write(b'torch at ' + os.path.dirname(s.origin).encode() + b'\\n')";

type Located = Result<Libtorch, Box<NoLibtorch>>;

struct Locator<'a> {
    environment: &'a Environment,
    project: &'a Project,
    target: Platform,
    is_static: bool,
}

pub fn locate(environment: &Environment, project: &Project, target: Target) -> Located {
    if target.toolchain == Toolchain::Mingw {
        return Err(NoLibtorch::MingwTarget(target.platform.cpu).into());
    }
    let is_static = environment
        .get("LIBTORCH_STATIC")
        .is_some_and(|value| !matches!(value.to_str(), Some("0" | "false" | "FALSE")));
    Locator {
        environment,
        project,
        target: target.platform,
        is_static,
    }
    .locate()
}

/// Returns the Python that torch-sys runs.
pub fn python(environment: &Environment, target: Platform) -> Result<PathBuf, PythonFault> {
    let name = match environment.get_untracked("VIRTUAL_ENV") {
        Some(_) => "python",
        None => target.os.torch().python,
    };
    environment
        .program(name)
        .ok_or(PythonFault::NotOnPath(name))
}

/// Resolves `root` if it is the link that `setup` makes. The program then keeps working without the project's folder,
/// and the packages beside a wheel can be found.
fn resolve_setup_link(root: &Path) -> PathBuf {
    match setup_folder::is_link(root) {
        true => files::real(root),
        false => root.to_owned(),
    }
}

fn chosen(libtorch: Libtorch, chosen_by: &'static str) -> Libtorch {
    Libtorch {
        chosen_by,
        ..libtorch
    }
}

impl Locator<'_> {
    fn locate(&self) -> Located {
        let published = self
            .environment
            .get_untracked("DEP_TCH_LIBTORCH_LIB")
            .map(Path::new);
        let [use_python, root, lib, include] = [
            "LIBTORCH_USE_PYTORCH",
            "LIBTORCH",
            "LIBTORCH_LIB",
            "LIBTORCH_INCLUDE",
        ]
        .map(|name| self.environment.get(name).map(Path::new));
        let as_published = published
            .filter(|folder| folder.is_absolute())
            .and_then(|folder| self.published(folder));
        let mut libtorch = match (as_published, use_python, lib, root, published) {
            (Some(libtorch), ..) => chosen(libtorch, "torch-sys"),
            (_, Some(_), ..) => chosen(
                self.find_with_python()
                    .map_err(|fault| NoLibtorch::Python {
                        fault,
                        pyenv_version: self.ignored_pyenv_version(),
                    })?,
                "LIBTORCH_USE_PYTORCH",
            ),
            (_, _, Some(lib), ..) => self.named_by("LIBTORCH_LIB", lib)?,
            (.., Some(root), _) => self.named_by("LIBTORCH", root)?,
            (.., Some(folder)) => {
                Err(self
                    .why_no_default()
                    .unwrap_or_else(|| NoLibtorch::EmptyLinkFolder {
                        folder: folder.to_owned(),
                        discovered: self.discovered(),
                    }))?
            }
            _ => self.by_default().ok_or_else(|| {
                self.why_no_default()
                    .unwrap_or_else(|| NoLibtorch::NotSet(self.discovered()))
            })?,
        };
        if let Some(headers) = include
            .or(root.filter(|_| lib.is_some()))
            .filter(|_| use_python.is_none())
        {
            if !headers.is_absolute() || !headers.join("include").is_dir() {
                Err(NoLibtorch::WrongHeaderPath {
                    variable: if include.is_some() {
                        "LIBTORCH_INCLUDE"
                    } else {
                        "LIBTORCH"
                    },
                    value: headers.to_owned(),
                    meant: self
                        .intended_root(headers)
                        .unwrap_or_else(|| libtorch.root.clone()),
                })?;
            }
            libtorch.include_root = headers.to_owned();
        }
        Ok(libtorch)
    }

    fn at(&self, root: &Path) -> Option<Libtorch> {
        root.is_absolute()
            .then(|| Libtorch::at(&resolve_setup_link(root), self.target, self.is_static))?
    }

    /// Reads the install whose library folder torch-sys's build script published as `DEP_TCH_LIBTORCH_LIB`.
    fn published(&self, lib_dir: &Path) -> Option<Libtorch> {
        let root = paths::prefix_of(lib_dir);
        if setup_folder::is_link(root) {
            return self.at(root);
        }
        Libtorch::in_folder(root, lib_dir, self.target, self.is_static).or_else(|| self.at(root))
    }

    fn named_by(&self, variable: &'static str, path: &Path) -> Located {
        if let Some(libtorch) = self.at(path) {
            return Ok(chosen(libtorch, variable));
        }
        if setup_folder::is_link(path) && path.is_absolute() {
            return Err(NoLibtorch::NotSetUp {
                link: path.to_owned(),
                discovered: self.discovered(),
            }
            .into());
        }
        let (value, is_static) = (path.to_owned(), !self.is_static);
        if path.is_absolute() && Libtorch::at(path, self.target, is_static).is_some() {
            return Err(NoLibtorch::WrongLibraryKind {
                variable,
                value,
                is_static,
            }
            .into());
        }
        let named = path
            .join("lib")
            .join(self.target.os.system().library_name("torch"));
        if let Some(problem) = self.other_library(&named, true) {
            return Err(problem.into());
        }
        Err(Box::new(NoLibtorch::WrongPath {
            variable,
            value,
            fault: path_fault(path),
            looked_for: path
                .join("lib")
                .join(self.target.os.system().library_name("torch_cpu")),
            meant: self.intended_root(path),
            discovered: self.discovered(),
        }))
    }

    fn intended_root(&self, typed: &Path) -> Option<PathBuf> {
        intended_install(typed, self.environment, self.project, self.target)
            .map(|libtorch| libtorch.root)
    }

    fn find_with_python(&self) -> Result<Libtorch, PythonFault> {
        let python = python(self.environment, self.target)?;
        let answer =
            match self
                .environment
                .ask_in(&self.folder_of_torch_sys(), &python, &["-c", FIND_TORCH])
            {
                Ok(answer) => answer,
                Err(stderr) => return Err(PythonFault::Failed { python, stderr }),
            };
        let root = answer
            .lines()
            .find_map(|line| line.strip_prefix("torch at "))
            .unwrap_or_default();
        self.at(Path::new(root))
            .ok_or_else(|| PythonFault::NoLibraries {
                python,
                root: root.to_owned(),
            })
    }

    /// Returns a folder in which pyenv picks the same Python as it does for torch-sys. Cargo runs a build script in its
    /// package's folder, and pyenv picks a Python by that folder.
    fn folder_of_torch_sys(&self) -> PathBuf {
        let is_downloaded = self
            .project
            .torch_sys
            .as_ref()
            .is_some_and(|torch_sys| !torch_sys.is_local);
        let cargo_home = || {
            self.environment
                .get_untracked("CARGO_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(self.environment.home()?.join(".cargo")))
        };
        let folder = is_downloaded
            .then(cargo_home)
            .flatten()
            .filter(|folder| folder.is_dir());
        folder.unwrap_or_else(|| self.project.folder.clone())
    }

    /// Returns the version in a `.python-version` that applies to the project but not to torch-sys.
    fn ignored_pyenv_version(&self) -> Option<String> {
        let used = self.folder_of_torch_sys();
        let mut project_only_folders = self
            .project
            .folder
            .ancestors()
            .take_while(|folder| !used.starts_with(folder));
        let text = project_only_folders
            .find_map(|folder| files::read_text(&folder.join(".python-version")))?;
        let version = text.split_whitespace().next()?;
        self.environment
            .get_untracked("PYENV_VERSION")
            .is_none()
            .then(|| version.to_owned())
    }

    fn by_default(&self) -> Option<Libtorch> {
        let is_visible =
            self.project.torch_sys.is_none() || Path::new(catalog::SYSTEM_LIBTORCH).exists();
        let prefix = self
            .target
            .os
            .conventions()
            .package_prefix
            .filter(|_| is_visible);
        if let Some(libtorch) = prefix.and_then(|prefix| self.at(Path::new(prefix))) {
            return Some(chosen(libtorch, "the system"));
        }
        let downloads = self.project.downloads();
        let downloaded = downloads
            .iter()
            .find_map(|root| Libtorch::at(root, self.target, self.is_static))?;
        Some(chosen(downloaded, "torch-sys's download"))
    }

    fn other_library(&self, file: &Path, is_named: bool) -> Option<NoLibtorch> {
        (file.is_absolute() && is_other_torch(file)).then(|| NoLibtorch::OtherLibrary {
            file: file.to_owned(),
            is_named,
            discovered: self.discovered(),
        })
    }

    /// Explains what misleads torch-sys when no variable names a libtorch.
    fn why_no_default(&self) -> Option<NoLibtorch> {
        let has_system_folder = self.target.os == Os::Linux;
        let in_system_folder =
            has_system_folder.then(|| self.other_library(catalog::SYSTEM_LIBTORCH.as_ref(), false));
        in_system_folder.flatten().or_else(|| {
            let folders = self.project.unfinished_downloads();
            (!folders.is_empty()).then(|| NoLibtorch::DownloadUnfinished {
                folders,
                discovered: self.discovered(),
            })
        })
    }

    fn discovered(&self) -> DiscoveredInstalls {
        let installs = discover_installs(self.environment, self.project, self.target);
        let wanted = self.project.libtorch();
        let drawbacks = |install: &&Libtorch| {
            (
                wanted.is_some() && install.version != wanted,
                install.backend.is_none(),
            )
        };
        DiscoveredInstalls {
            best: installs
                .iter()
                .min_by_key(drawbacks)
                .map(|best| best.root.clone()),
            installs: installs
                .iter()
                .map(|install| (install.title(), install.root.clone()))
                .collect(),
            download: None,
            wanted,
        }
    }
}

fn path_fault(value: &Path) -> PathFault {
    let is_worth_reporting = |error: &std::io::Error| {
        !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
    };
    let text = value.to_string_lossy();
    // Quotes are checked before the folder is read, because Windows would only report an invalid name.
    if text.trim() != text || text.starts_with(['"', '\'']) {
        return PathFault::Quoted;
    } else if let Some(error) = value
        .join("lib")
        .read_dir()
        .err()
        .filter(is_worth_reporting)
    {
        return PathFault::Unreadable(error.to_string());
    }
    match text {
        text if text.is_empty() => PathFault::Empty,
        text if text.starts_with(['~', '$', '%']) => PathFault::Unexpanded,
        _ if !value.is_absolute() => PathFault::Relative,
        _ if !value.exists() => PathFault::Absent,
        _ => PathFault::NoLibraries,
    }
}
