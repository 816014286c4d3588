//! Runs Cargo, and finds the cause when it refuses.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{Metadata, MetadataCommand};
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::settings::messages::BadManifest;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::paths;

use crate::output;

pub struct Cargo<'a> {
    program: Option<PathBuf>,
    /// The folder to run Cargo in, which decides the configuration and the toolchain.
    working_folder: &'a Path,
}

impl<'a> Cargo<'a> {
    pub fn new(working_folder: &'a Path, environment: &Environment) -> Self {
        Self {
            program: environment.cargo(),
            working_folder,
        }
    }

    /// Describes the workspace of the package in `folder`. Returns `None` if Cargo cannot be run.
    pub fn describe(&self, folder: &Path) -> Result<Option<Metadata>, BadManifest> {
        let stderr = match self
            .program
            .as_ref()
            .map(|program| self.ask(program, folder))
        {
            Some(Ok(metadata)) => return Ok(Some(metadata)),
            Some(Err(cargo_metadata::Error::CargoMetadata { stderr })) => Some(stderr),
            _ => None,
        };
        let named = stderr.iter().flat_map(|text| named_folders(text));
        let mut suspects = [folder.to_owned(), Manifest::workspace_root(folder)]
            .into_iter()
            .chain(named.map(|named| self.working_folder.join(named)));
        let not_toml = suspects.find_map(|folder| Manifest::try_read(&folder)?.err());
        let refused = stderr.as_deref().map(|text| BadManifest::Refused {
            path: folder.join("Cargo.toml"),
            stderr: in_one_line(text),
        });
        not_toml.or(refused).map_or(Ok(None), Err)
    }

    /// Runs a Cargo command. The error is Cargo's message, on one line.
    pub fn run<'w>(&self, arguments: impl Iterator<Item = &'w OsStr>) -> Result<(), String> {
        let output = Command::new(self.program.as_ref().ok_or("there is no cargo")?)
            .args(arguments)
            .arg("--color=never")
            .current_dir(self.working_folder)
            .output()
            .map_err(|error| error.to_string())?;
        match output.status.success() {
            true => Ok(()),
            false => Err(in_one_line(&String::from_utf8_lossy(&output.stderr))),
        }
    }

    /// Runs `cargo metadata --no-deps`, which resolves nothing, and so needs no network and writes no file.
    fn ask(&self, program: &Path, folder: &Path) -> cargo_metadata::Result<Metadata> {
        MetadataCommand::new()
            .cargo_path(program)
            .current_dir(self.working_folder)
            .manifest_path(folder.join("Cargo.toml"))
            .no_deps()
            .other_options(["--offline", "--color=never"].map(str::to_owned))
            .env("RUSTUP_AUTO_INSTALL", "0")
            .exec()
    }
}

/// Returns the folders of the manifests that Cargo's error points to, as in `--> app/Cargo.toml:3:1`.
fn named_folders(stderr: &str) -> impl Iterator<Item = &Path> {
    stderr.lines().filter_map(|line| {
        let file = line.trim().strip_prefix("--> ")?.rsplitn(3, ':').nth(2)?;
        Some(paths::folder_of(Path::new(file)))
    })
}

/// Joins Cargo's error and its causes into one line, without earlier warnings, excerpts of files or passwords.
fn in_one_line(stderr: &str) -> String {
    let error = &stderr[stderr.find("error: ").unwrap_or(0)..];
    let is_excerpt = |line: &str| {
        line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')
            .starts_with('|')
    };
    let causes = error
        .trim_start_matches("error: ")
        .split("Caused by:")
        .map(|cause| {
            let lines = cause.lines().filter(|line| !is_excerpt(line));
            lines
                .flat_map(str::split_whitespace)
                .map(output::without_password)
                .collect::<Vec<_>>()
                .join(" ")
        });
    causes.collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_its_causes_and_its_manifests() {
        let stderr = "warning: unused\nerror: bad value\n --> a:b/Cargo.toml:3:1\n  |\n3 | x\n  | ^\n\n\
                         Caused by:\n  one\n  two\n";
        assert_eq!(
            in_one_line(stderr),
            "bad value --> a:b/Cargo.toml:3:1: one two"
        );
        assert_eq!(
            named_folders(stderr).collect::<Vec<_>>(),
            [Path::new("a:b")]
        );
    }
}
