//! What Cargo tells a build script, and what the script tells Cargo.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::files;
use torch_link_guard_core::install::{Project, lockfile};
use torch_link_guard_core::paths;
use torch_link_guard_core::platform::Target;
use torch_link_guard_core::settings::parse_setting;

use crate::Error;

/// The build that the script is part of.
pub struct Build<'a> {
    pub environment: &'a Environment,
    pub triple: String,
    pub target: Target,
    pub package: String,
    pub manifest_dir: PathBuf,
    pub out_dir: PathBuf,
}

impl<'a> Build<'a> {
    pub fn new(environment: &'a Environment) -> Result<Self, Diagnostic> {
        let variable = |name: &str| {
            let value = environment.peek(name).ok_or_else(|| {
                Diagnostic::error(
                    Code::InvalidSetting,
                    format!("{name} is not set"),
                    "call the guard from build.rs, run by Cargo",
                )
            })?;
            text(value.as_ref()).map(str::to_owned)
        };
        let triple = variable("TARGET")?;
        let target = parse_setting("the target", &triple, str::parse);
        Ok(Self {
            environment,
            target: target.map_err(|problem| Diagnostic {
                code: Code::WrongPlatform,
                ..problem
            })?,
            triple,
            package: variable("CARGO_PKG_NAME")?,
            manifest_dir: variable("CARGO_MANIFEST_DIR")?.into(),
            out_dir: variable("OUT_DIR")?.into(),
        })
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

    pub fn project(&self) -> Project {
        Project {
            folder: self.manifest_dir.clone(),
            torch_sys: lockfile::torch_sys(&self.manifest_dir, Some(&self.package)),
            build_folders: self
                .profile_dir()
                .map(|folder| folder.join("build"))
                .into_iter()
                .collect(),
        }
    }

    /// Whether the package builds nothing that ships by itself. Cargo does not say, so this reads
    /// the signs that Cargo itself goes by.
    pub fn is_library_only(&self) -> bool {
        let manifest = files::read_text(&self.manifest_dir.join("Cargo.toml")).unwrap_or_default();
        let declares = manifest
            .lines()
            .filter_map(|line| line.split('#').next())
            .any(|line| line.contains("[[bin]]") || line.contains("cdylib"));
        !declares
            && !["src/main.rs", "src/bin"]
                .iter()
                .any(|path| self.manifest_dir.join(path).exists())
    }
}

/// A path as text that is safe in a directive. A line break would start another directive.
pub fn text(path: &Path) -> Result<&str, Diagnostic> {
    path.to_str().filter(|text| !text.contains(['\n', '\r']) && text.trim() == *text).ok_or_else(|| {
        let message =
            format!("{path:?} cannot be passed to Cargo: it is not UTF-8, has a line break, or ends in a space");
        Diagnostic::error(Code::InvalidSetting, message, "rename it, or use a symbolic link with a plain name")
    })
}

/// Replaces a file by renaming, so that a program which is running from it is not disturbed.
pub fn write_file(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let write = || {
        let draft = path.with_extension("draft");
        std::fs::create_dir_all(paths::folder_of(path))?;
        std::fs::write(&draft, contents)?;
        std::fs::rename(&draft, path)
    };
    write().map_err(|cause| Error::cannot_write(path, &cause))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive {
    LinkSearch(String),
    LinkLib(String),
    LinkArg(String),
    Env(String, String),
    RerunIfChanged(String),
    RerunIfEnvChanged(String),
    Warning(Diagnostic),
}

impl Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LinkSearch(folder) => writeln!(f, "cargo:rustc-link-search=native={folder}"),
            Self::LinkLib(library) => writeln!(f, "cargo:rustc-link-lib={library}"),
            Self::LinkArg(argument) => writeln!(f, "cargo:rustc-link-arg={argument}"),
            Self::Env(name, value) => writeln!(f, "cargo:rustc-env={name}={value}"),
            Self::RerunIfChanged(path) => writeln!(f, "cargo:rerun-if-changed={path}"),
            Self::RerunIfEnvChanged(name) => writeln!(f, "cargo:rerun-if-env-changed={name}"),
            Self::Warning(found) => {
                let text = format!("[{}]{}", found.code, found.body());
                text.lines()
                    .try_for_each(|line| writeln!(f, "cargo:warning={line}"))
            }
        }
    }
}

pub fn print(directives: &[Directive]) {
    // The caller may have left a line unfinished.
    print!(
        "\n{}",
        directives
            .iter()
            .map(Directive::to_string)
            .collect::<String>()
    );
}
