//! The workspace that is being built. For a dependency that is not its own, and Cargo does not say.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::hook::ancestors::ancestors;
use torch_link_guard_core::paths;
use torch_link_guard_core::project::lockfile;

pub struct Workspace {
    pub root: PathBuf,
    /// `cargo install` may pick other versions than the lock file holds.
    pub is_lock_advisory: bool,
}

impl Workspace {
    /// None if no lock file that Cargo might be using lists the package.
    pub fn find(
        environment: &Environment,
        package: &str,
        manifest_dir: &Path,
        out_dir: &Path,
    ) -> Option<Self> {
        let cargo = ancestors()
            .next()
            .filter(|parent| parent.name().is_some_and(|name| name.starts_with("cargo")));
        let invocation = cargo.and_then(|cargo| {
            Some(Invocation::parse(
                &cargo.arguments()?,
                &cargo.working_folder()?,
            ))
        });
        let folders = match &invocation {
            Some(invocation) => vec![invocation.folder.as_path()],
            // Where Cargo's own command cannot be seen, the likeliest places stand in.
            None => environment
                .peek("PWD")
                .map(Path::new)
                .into_iter()
                .chain([out_dir, manifest_dir])
                .collect(),
        };
        let version = environment.peek("CARGO_PKG_VERSION")?.to_str()?;
        let mut roots = folders
            .into_iter()
            .filter_map(|folder| root_above(folder, environment));
        Some(Self {
            root: roots.find(|root| lockfile::lists(&root.join("Cargo.lock"), package, version))?,
            is_lock_advisory: invocation.is_some_and(|invocation| invocation.is_lock_advisory),
        })
    }
}

fn root_above(folder: &Path, environment: &Environment) -> Option<PathBuf> {
    let manifest = folder
        .ancestors()
        .map(|folder| folder.join("Cargo.toml"))
        .find(|path| path.is_file())?;
    let question = [
        "locate-project",
        "--workspace",
        "--offline",
        "--message-format=plain",
    ];
    let answer = environment
        .ask_in(
            paths::folder_of(&manifest),
            environment.peek("CARGO")?.as_ref(),
            &question,
        )
        .ok()?;
    Some(paths::folder_of(answer.lines().last()?.as_ref()).to_owned())
}

#[derive(Debug, PartialEq)]
struct Invocation {
    /// Where Cargo starts to look for a manifest.
    folder: PathBuf,
    is_lock_advisory: bool,
}

impl Invocation {
    fn parse(arguments: &[OsString], working_folder: &Path) -> Self {
        let words: Vec<&str> = arguments
            .iter()
            .filter_map(|word| word.to_str())
            .take_while(|&word| word != "--")
            .collect();
        let value = |option: &str| {
            words
                .iter()
                .enumerate()
                .find_map(|(index, word)| match word.strip_prefix(option)? {
                    "" => words.get(index + 1).map(Path::new),
                    rest => rest.strip_prefix('=').map(Path::new),
                })
        };
        let named = value("--manifest-path")
            .map(paths::folder_of)
            .or_else(|| value("--path"));
        let subcommand = words
            .iter()
            .skip(1)
            .find(|word| !word.starts_with(['-', '+']));
        Self {
            folder: named.map_or_else(
                || working_folder.to_owned(),
                |folder| working_folder.join(folder),
            ),
            is_lock_advisory: subcommand == Some(&"install")
                && !words.contains(&"--locked")
                && !words.contains(&"--frozen"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargos_command_names_the_project() {
        for (line, folder, is_lock_advisory) in [
            ("cargo run -- --path elsewhere", "/here", false),
            (
                "cargo build --manifest-path=app/Cargo.toml",
                "/here/app",
                false,
            ),
            ("cargo -q install --path /app", "/app", true),
            ("cargo install --locked --path=/app", "/app", false),
        ] {
            let arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
            assert_eq!(
                Invocation::parse(&arguments, Path::new("/here")),
                Invocation {
                    folder: folder.into(),
                    is_lock_advisory
                }
            );
        }
    }
}
