//! Finds the libtorch that torch-sys will use, by torch-sys's own rules.

use std::path::{Path, PathBuf};

use super::Libtorch;
use super::discover::{how_to_use, installs_at_hand, near_miss};
use super::lockfile::TorchSys;
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::environment::Environment;
use crate::files;
use crate::platform::{Os, Platform};

/// Finds the package without importing it, which would take seconds.
const FIND_TORCH: &str = "import importlib.util as u, os, sys; s = u.find_spec('torch'); \
    sys.exit('torch is not installed') if not (s and s.origin) else None; \
    sys.stdout.buffer.write(b'torch at ' + os.path.dirname(s.origin).encode() + b'\\n')";

/// The Rust project that is being built or examined.
#[derive(Clone, Debug, Default)]
pub struct Project {
    pub folder: PathBuf,
    pub torch_sys: Option<TorchSys>,
    /// Folders that hold the output of build scripts, such as `target/debug/build`.
    pub build_folders: Vec<PathBuf>,
}

impl Project {
    /// What torch-sys's `download-libtorch` feature has unpacked, newest first.
    pub(super) fn downloads(&self) -> Vec<PathBuf> {
        let unpacked =
            |folder: &PathBuf| files::expand(folder, "torch-sys-*/out/libtorch/libtorch");
        let mut roots: Vec<PathBuf> = self.build_folders.iter().flat_map(unpacked).collect();
        roots.sort_by_key(|root| {
            std::cmp::Reverse(
                root.metadata()
                    .and_then(|metadata| metadata.modified())
                    .ok(),
            )
        });
        roots
    }
}

struct Locator<'a> {
    environment: &'a Environment,
    project: &'a Project,
    target: Platform,
    is_static: bool,
}

pub fn locate(
    environment: &Environment,
    project: &Project,
    target: Platform,
) -> Result<Libtorch, Diagnostic> {
    let is_static = environment
        .get("LIBTORCH_STATIC")
        .is_some_and(|value| !matches!(value.to_str(), Some("0" | "false" | "FALSE")));
    Locator {
        environment,
        project,
        target,
        is_static,
    }
    .locate()
}

impl Locator<'_> {
    fn locate(&self) -> Result<Libtorch, Diagnostic> {
        let published = self.environment.peek("DEP_TCH_LIBTORCH_LIB").map(Path::new);
        let [use_python, root, lib, include] = [
            "LIBTORCH_USE_PYTORCH",
            "LIBTORCH",
            "LIBTORCH_LIB",
            "LIBTORCH_INCLUDE",
        ]
        .map(|name| self.environment.get(name).map(Path::new));
        let chosen = |libtorch: Libtorch, why: &str| Libtorch {
            chosen_by: why.to_owned(),
            ..libtorch
        };
        let as_published = published
            .filter(|folder| folder.is_absolute())
            .and_then(|folder| self.published(folder));
        let mut libtorch = match (as_published, use_python, root, lib) {
            (Some(libtorch), ..) => chosen(libtorch, "torch-sys"),
            (None, Some(_), ..) => chosen(self.of_python()?, "LIBTORCH_USE_PYTORCH"),
            (None, None, _, Some(lib)) => {
                chosen(self.named_by("LIBTORCH_LIB", lib)?, "LIBTORCH_LIB")
            }
            (None, None, Some(root), None) => chosen(self.named_by("LIBTORCH", root)?, "LIBTORCH"),
            (None, None, None, None) => match published {
                Some(folder) => {
                    return Err(self.not_found(format!(
                        "torch-sys links from {}, which holds no libtorch",
                        folder.display()
                    )));
                }
                None => self.by_default()?,
            },
        };
        if let Some(headers) = include
            .or(root.filter(|_| lib.is_some()))
            .filter(|_| use_python.is_none())
        {
            let variable = if include.is_some() {
                "LIBTORCH_INCLUDE"
            } else {
                "LIBTORCH"
            };
            if !headers.is_absolute() || !headers.join("include").is_dir() {
                let problem = format!(
                    "{variable} is {headers:?}, which is not an absolute path with an include folder below it"
                );
                let suggestion = near_miss(headers, self.environment, self.project, self.target)
                    .unwrap_or(libtorch);
                return Err(Diagnostic::error(
                    Code::LibtorchNotFound,
                    problem,
                    how_to_use(variable, &suggestion.root),
                ));
            }
            libtorch.include_root = headers.to_owned();
        }
        Ok(libtorch)
    }

    fn at(&self, root: &Path) -> Option<Libtorch> {
        Libtorch::at(root, self.target, self.is_static)
    }

    fn published(&self, lib_dir: &Path) -> Option<Libtorch> {
        let root = Libtorch::root_of(lib_dir);
        Libtorch::in_folder(root, lib_dir, self.target, self.is_static).or_else(|| self.at(root))
    }

    fn named_by(&self, variable: &str, value: &Path) -> Result<Libtorch, Diagnostic> {
        if let Some(libtorch) = self.at(value).filter(|_| value.is_absolute()) {
            return Ok(libtorch);
        }
        let other_kind =
            value.is_absolute() && Libtorch::at(value, self.target, !self.is_static).is_some();
        if other_kind {
            let (has, fix) = if self.is_static {
                ("shared", "unset LIBTORCH_STATIC")
            } else {
                ("static", "set LIBTORCH_STATIC=1")
            };
            return Err(Diagnostic::error(
                Code::LibtorchNotFound,
                format!("{variable} is {value:?}, which holds only {has} libraries"),
                fix,
            ));
        }
        let fault = match value.to_string_lossy() {
            text if text.is_empty() => "but an empty value still counts as set",
            text if text.trim() != text || text.starts_with(['"', '\'']) => {
                "with quotes or spaces that count as part of the path"
            }
            text if text.starts_with(['~', '$', '%']) => "which only a shell would expand",
            _ if !value.is_absolute() => {
                "but each build script runs in its own folder, so the path must be absolute"
            }
            _ if !value.exists() => "which does not exist",
            _ => "which has no libtorch in a lib folder below it",
        };
        let mut problem = self.not_found(format!("{variable} is {value:?}, {fault}"));
        problem = problem.with(
            "looked for",
            value
                .join("lib")
                .join(self.target.os.library_name("torch_cpu"))
                .display(),
        );
        if let Some(meant) = near_miss(value, self.environment, self.project, self.target) {
            problem.fix = how_to_use(variable, &meant.root);
        }
        Err(problem)
    }

    fn of_python(&self) -> Result<Libtorch, Diagnostic> {
        let name =
            if self.target.os == Os::Windows || self.environment.peek("VIRTUAL_ENV").is_some() {
                "python"
            } else {
                "python3"
            };
        let failed = |cause: String| {
            let fix = "activate the Python environment that has torch, or unset LIBTORCH_USE_PYTORCH (even 0 counts as on)";
            Diagnostic::error(
                Code::LibtorchNotFound,
                format!("LIBTORCH_USE_PYTORCH is set, but {cause}"),
                fix,
            )
        };
        let python = self
            .environment
            .program(name)
            .ok_or_else(|| failed(format!("there is no {name} on PATH")))?;
        let answer = self.environment.ask(&python, &["-c", FIND_TORCH]);
        let answer =
            answer.map_err(|cause| failed(format!("{} says: {cause}", python.display())))?;
        let root = answer
            .lines()
            .find_map(|line| line.strip_prefix("torch at "))
            .unwrap_or_default();
        let found = Some(Path::new(root))
            .filter(|root| root.is_absolute())
            .and_then(|root| self.at(root));
        found.ok_or_else(|| {
            failed(format!(
                "the torch of {} has no libraries in {root}/lib",
                python.display()
            ))
        })
    }

    fn by_default(&self) -> Result<Libtorch, Diagnostic> {
        // torch-sys looks for this one file, and so overlooks Debian's multiarch folder.
        let visible =
            self.project.torch_sys.is_none() || Path::new("/usr/lib/libtorch.so").exists();
        let system = self
            .at(Path::new("/usr"))
            .filter(|_| visible && self.target.os == Os::Linux);
        let downloaded = || {
            self.project
                .downloads()
                .iter()
                .find_map(|root| self.at(root))
        };
        system
            .map(|libtorch| Libtorch { chosen_by: "the system".to_owned(), ..libtorch })
            .or_else(|| Some(Libtorch { chosen_by: "torch-sys's download".to_owned(), ..downloaded()? }))
            .ok_or_else(|| {
                self.not_found("no libtorch is set".to_owned())
                    .with("looked at", "LIBTORCH_USE_PYTORCH, LIBTORCH, /usr/lib, torch-sys's download")
                    .with("note", "with tch's download-libtorch feature, add torch-sys as a direct dependency, so that it runs first")
            })
    }

    fn not_found(&self, message: String) -> Diagnostic {
        let installs = installs_at_hand(self.environment, self.project, self.target);
        let wanted = self
            .project
            .torch_sys
            .as_ref()
            .and_then(|torch_sys| crate::catalog::libtorch_for_torch_sys(&torch_sys.version));
        let best = installs.iter().min_by_key(|found| {
            (
                wanted.is_some() && found.version != wanted,
                found.backend.is_none(),
            )
        });
        let Some(best) = best else {
            let pin = wanted
                .map(|version| format!("=={version}"))
                .unwrap_or_default();
            let fix = format!(
                "pip install --target DIR torch{pin} and set LIBTORCH=DIR/torch,\nor set LIBTORCH to an unpacked libtorch zip"
            );
            return Diagnostic::error(Code::LibtorchNotFound, message, fix);
        };
        let seen = installs
            .iter()
            .map(|found| format!("{} in {}", found.title(), found.root.display()));
        Diagnostic::error(
            Code::LibtorchNotFound,
            message,
            how_to_use("LIBTORCH", &best.root),
        )
        .with("at hand", listed(seen, 5))
    }
}
