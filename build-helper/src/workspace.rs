//! The workspace that is being built. For a dependency that is not its own, and Cargo does not say.

use std::path::{Path, PathBuf};

use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::hook::ancestors::ancestors;
use torch_link_guard_core::paths;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::config::ConfigFiles;
use torch_link_guard_core::project::lockfile::Lockfile;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::version::Version;

use crate::invocation::Invocation;

pub struct Workspace {
    pub root: PathBuf,
    /// The one that the package depends on.
    pub torch_sys: Option<TorchSys>,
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
        let seen = cargo.and_then(|cargo| {
            Some(Invocation::parse(
                &cargo.arguments()?,
                &cargo.working_folder()?,
            ))
        });
        // Where Cargo's own command cannot be seen, the likeliest places stand in.
        let guessed = || {
            let shell_folder = environment.peek("PWD").map(Path::new);
            let folders = shell_folder.into_iter().chain([out_dir, manifest_dir]);
            folders
                .map(|folder| Invocation::parse(&[], folder))
                .collect()
        };
        let invocations: Vec<Invocation> = seen.map_or_else(guessed, |seen| vec![seen]);
        (invocations.iter()).find_map(|invocation| Self::of(invocation, package, environment))
    }

    fn of(invocation: &Invocation, package: &str, environment: &Environment) -> Option<Self> {
        let root = root_above(&invocation.project_folder, environment)?;
        let working_folder = &invocation.config_folder;
        let config = ConfigFiles::read(working_folder, &invocation.config_values, environment);
        let files = CargoFiles {
            workspace_root: &root,
            working_folder,
            options: &invocation.options(),
            config: &config.unwrap_or_default(),
            environment,
        };
        // `cargo install` ignores `resolver.lockfile-path`.
        let lockfile = Lockfile::read(&match invocation.is_install {
            true => root.join("Cargo.lock"),
            false => files.lockfile_path(),
        })?;
        let version = environment.peek("CARGO_PKG_VERSION")?.to_str()?;
        lockfile.lists(package, version).then(|| Self {
            torch_sys: files.torch_sys(&lockfile, Some(package)),
            is_lock_advisory: invocation.is_install
                && !invocation.is_locked
                && !install_follows_lockfile(environment),
            root: root.clone(),
        })
    }
}

/// From Cargo 1.100 it does so without `--locked`.
fn install_follows_lockfile(environment: &Environment) -> bool {
    let answer =
        (environment.cargo()).and_then(|cargo| environment.ask(&cargo, &["--version"]).ok());
    let version = answer.and_then(|text| Version::after(&text, "cargo "));
    version.is_some_and(|version| version.series() >= (1, 100))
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
