//! Finds the workspace that is being built. Cargo does not tell a build script, and for a dependency it is not the
//! dependency's own workspace.

use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::ancestors::ancestors;
use torch_link_guard_core::project;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::config::ConfigFiles;
use torch_link_guard_core::project::lockfile::Lockfile;
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, paths};

use super::invocation::Invocation;

pub struct Workspace {
    pub root: PathBuf,
    /// The torch-sys that the package depends on.
    pub torch_sys: Option<TorchSys>,
    /// Whether Cargo may ignore the lock file, as `cargo install` does.
    pub is_lock_advisory: bool,
    pub invocation: Invocation,
    /// Whether another package depends on the one whose script is running.
    pub has_dependents: bool,
    /// The names of the packages that can depend on torch-sys, directly or not.
    pub tch_dependents: Vec<String>,
}

impl Workspace {
    /// Finds the workspace. Returns `None` if no lock file that Cargo might be using lists the package.
    pub fn find(environment: &Environment) -> Option<Self> {
        let package = environment.get_untracked("CARGO_PKG_NAME")?.to_str()?;
        let manifest_dir = Path::new(environment.get_untracked("CARGO_MANIFEST_DIR")?);
        let out_dir = Path::new(environment.get_untracked("OUT_DIR")?);
        let cargo = ancestors()
            .next()
            .filter(|parent| parent.name().is_some_and(|name| name.starts_with("cargo")));
        let seen = cargo.and_then(|cargo| {
            Some(Invocation::parse(
                &cargo.arguments()?,
                &cargo.working_folder()?,
            ))
        });
        // If Cargo's command line cannot be read, the likeliest folders are tried.
        let guessed = || {
            let shell_folder = environment.get_untracked("PWD").map(Path::new);
            let folders = shell_folder.into_iter().chain([out_dir, manifest_dir]);
            folders
                .map(|folder| Invocation::parse(&[], folder))
                .collect()
        };
        let invocations: Vec<Invocation> = seen.map_or_else(guessed, |seen| vec![seen]);
        (invocations.iter())
            .find_map(|invocation| Self::from_invocation(invocation, package, environment))
    }

    fn from_invocation(
        invocation: &Invocation,
        package: &str,
        environment: &Environment,
    ) -> Option<Self> {
        let root = workspace_root(&invocation.project_folder, environment)?;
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
        let version = environment.get_untracked("CARGO_PKG_VERSION")?.to_str()?;
        let (packages, reaches_tch) = (
            &lockfile.packages,
            lockfile.leads_to(|name| name == "torch-sys"),
        );
        let tch_users = packages
            .iter()
            .zip(reaches_tch)
            .filter(|(_, reaches_tch)| *reaches_tch);
        let mut used = packages.iter().flat_map(|entry| &entry.dependencies);
        lockfile.lists(package, version).then(|| Self {
            invocation: invocation.clone(),
            has_dependents: used.any(|&index| packages[index].name == package),
            tch_dependents: tch_users.map(|(entry, _)| entry.name.clone()).collect(),
            torch_sys: files.torch_sys(&lockfile, Some(package)),
            is_lock_advisory: invocation.is_install
                && !invocation.is_locked
                && !install_follows_lockfile(environment),
            root: root.clone(),
        })
    }

    pub fn is_at(&self, folder: &Path) -> bool {
        files::same_file(&self.root, folder)
    }

    /// Asks Cargo whether its current command builds torch-sys. Returns `None` if Cargo cannot tell.
    pub fn builds_torch_sys(&self, environment: &Environment) -> Option<bool> {
        let target = format!(
            "--target={}",
            environment.get_untracked("TARGET")?.to_str()?
        );
        let arguments = [
            "tree",
            "--locked",
            "--edges=normal,build",
            "--prefix=none",
            &target,
        ];
        let selection = self
            .invocation
            .selection
            .as_ref()?
            .iter()
            .map(String::as_str);
        let answer = self.ask(
            environment,
            &Vec::from_iter(arguments.into_iter().chain(selection)),
        )?;
        Some(answer.lines().any(|line| line.starts_with("torch-sys v")))
    }

    /// Returns the folder in which Cargo was started, then the members' folders, then the workspace's root.
    pub fn folders(&self, environment: &Environment) -> Vec<PathBuf> {
        let answer = self.ask(
            environment,
            &["metadata", "--no-deps", "--format-version=1", "--quiet"],
        );
        let members = project::member_folders(&answer.unwrap_or_default());
        let start = self.invocation.project_folder.clone();
        [start]
            .into_iter()
            .chain(members)
            .chain([self.root.clone()])
            .collect()
    }

    /// Runs a Cargo command that sees the project as the running one does, and changes nothing.
    fn ask(&self, environment: &Environment, arguments: &[&str]) -> Option<String> {
        let manifest =
            Manifest::nearest_folder(&self.invocation.project_folder)?.join("Cargo.toml");
        let mut words = Vec::from_iter(arguments.iter().map(|&word| word.to_owned()));
        words.extend(self.invocation.options());
        words.extend(
            [
                "--offline",
                "--color=never",
                "--manifest-path",
                manifest.to_str()?,
            ]
            .map(str::to_owned),
        );
        environment
            .ask_in(
                &self.invocation.config_folder,
                &environment.cargo()?,
                &words,
            )
            .ok()
    }
}

/// Returns true if `cargo install` follows the lock file without `--locked`, as it does from Cargo 1.100.
fn install_follows_lockfile(environment: &Environment) -> bool {
    let answer =
        (environment.cargo()).and_then(|cargo| environment.ask(&cargo, &["--version"]).ok());
    let version = answer.and_then(|text| Version::after(&text, "cargo "));
    version.is_some_and(|version| version.series() >= (1, 100))
}

fn workspace_root(folder: &Path, environment: &Environment) -> Option<PathBuf> {
    let arguments = [
        "locate-project",
        "--workspace",
        "--offline",
        "--message-format=plain",
    ];
    let answer = environment
        .ask_in(
            Manifest::nearest_folder(folder)?,
            environment.get_untracked("CARGO")?.as_ref(),
            &arguments,
        )
        .ok()?;
    Some(paths::folder_of(answer.lines().last()?.as_ref()).to_owned())
}
