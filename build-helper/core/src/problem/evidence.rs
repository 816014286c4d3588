//! Pieces that several problems show or advise.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::paths;
use crate::platform::Os;
use crate::process::{FoundBy, Object, Process};
use crate::text::listed;

/// A loaded library and how it was found: `/opt/lib/libc10.so, found through RPATH of app`.
#[derive(Clone, Debug)]
pub struct Provenance {
    pub path: PathBuf,
    pub found_by: FoundBy,
    pub os: Os,
    /// The file whose search path led to it.
    pub owner: Option<String>,
}

impl Provenance {
    pub fn of(process: &Process, object: &Object) -> Self {
        Self {
            path: object.path.clone(),
            found_by: object.found_by,
            os: process.platform.os,
            owner: object
                .search_path_owner
                .map(|owner| process.objects[owner].file_name()),
        }
    }

    pub(super) fn name(&self) -> impl Display {
        name(&self.path)
    }

    pub(super) fn folder(&self) -> &Path {
        paths::folder_of(&self.path)
    }

    pub(super) fn rule(&self) -> &'static str {
        self.os.system().rule_name(self.found_by)
    }

    /// How to keep the search from finding it this way.
    pub(super) fn removal(&self) -> String {
        let entry = if self.found_by == FoundBy::Preload {
            &self.path
        } else {
            self.folder()
        };
        format!("remove {} from {}", entry.display(), self.rule())
    }
}

impl Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, found through {}", self.path.display(), self.rule())?;
        self.owner
            .iter()
            .try_for_each(|owner| write!(f, " of {owner}"))
    }
}

/// From the program down to an object: `app -> libtorch_cuda.so`.
#[derive(Clone, Debug)]
pub struct Chain {
    names: Vec<String>,
    /// Another libtorch would have asked for other things.
    pub(super) passes_through_libtorch: bool,
}

impl Chain {
    pub fn to(process: &Process, index: usize) -> Self {
        let mut names: Vec<String> = process.ancestry(index).map(Object::file_name).collect();
        names.reverse();
        if names.len() > 8 {
            names.splice(3..names.len() - 3, ["...".to_owned()]);
        }
        let passes_through_libtorch = process
            .ancestry(index)
            .any(|object| crate::catalog::is_torch(&object.stem));
        Self {
            names,
            passes_through_libtorch,
        }
    }

    pub(super) fn last(&self) -> &str {
        self.names.last().map_or("", String::as_str)
    }
}

impl Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names.join(" -> "))
    }
}

/// How the package manager that owns an install brings one of its libraries back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reinstall {
    PipEnvironment {
        site: PathBuf,
        requirement: String,
    },
    /// Upgrading one NVIDIA wheel in a `--target` folder would delete all the others.
    PipTarget {
        site: PathBuf,
        torch: String,
        brings: Option<String>,
    },
    Conda {
        prefix: PathBuf,
        package: &'static str,
    },
}

impl Display for Reinstall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PipEnvironment { site, requirement } => {
                // Without the first flag, pip trusts its records and does nothing.
                let alone = if requirement.contains('[') {
                    ""
                } else {
                    " --no-deps"
                };
                write!(
                    f,
                    "pip install --force-reinstall{alone} \"{requirement}\"\nwith the pip that owns {}",
                    site.display()
                )
            }
            Self::PipTarget {
                site,
                torch,
                brings,
            } => {
                write!(
                    f,
                    "pip install --upgrade --target \"{}\" {torch}",
                    site.display()
                )?;
                brings
                    .iter()
                    .try_for_each(|wheel| write!(f, "\nwhich brings {wheel}"))
            }
            Self::Conda { prefix, package } => {
                write!(
                    f,
                    "conda install --force-reinstall -p \"{}\" {package}",
                    prefix.display()
                )
            }
        }
    }
}

pub(super) fn reinstall_or(reinstall: &Option<Reinstall>, otherwise: impl Into<String>) -> String {
    reinstall
        .as_ref()
        .map_or_else(|| otherwise.into(), Reinstall::to_string)
}

pub(super) fn name(path: &Path) -> impl Display {
    paths::name_of(path).display()
}

pub(super) fn few(names: &[String]) -> String {
    listed(names, 3)
}
