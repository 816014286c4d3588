//! The workspace that is being built. For a dependency that is not its own, and Cargo does not say.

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
    /// The one that the package depends on.
    pub torch_sys: Option<TorchSys>,
    /// `cargo install` may pick other versions than the lock file holds.
    pub is_lock_advisory: bool,
    pub invocation: Invocation,
    /// Another package depends on the one whose script is running.
    pub has_dependents: bool,
    /// The names of the packages that can bring torch-sys with them.
    pub leading_to_tch: Vec<String>,
}

impl Workspace {
    /// None if no lock file that Cargo might be using lists the package.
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
        // Where Cargo's own command cannot be seen, the likeliest places stand in.
        let guessed = || {
            let shell_folder = environment.get_untracked("PWD").map(Path::new);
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
        let version = environment.get_untracked("CARGO_PKG_VERSION")?.to_str()?;
        let (packages, leads) = (
            &lockfile.packages,
            lockfile.leads_to(|name| name == "torch-sys"),
        );
        let leading = packages.iter().zip(leads).filter(|(_, leads)| *leads);
        let mut used = packages.iter().flat_map(|own| &own.dependencies);
        lockfile.lists(package, version).then(|| Self {
            invocation: invocation.clone(),
            has_dependents: used.any(|&index| packages[index].name == package),
            leading_to_tch: leading.map(|(own, _)| own.name.clone()).collect(),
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

    /// Asks Cargo whether its current command builds torch-sys. Returns None where it cannot tell.
    pub fn builds_torch_sys(&self, environment: &Environment) -> Option<bool> {
        let target = format!(
            "--target={}",
            environment.get_untracked("TARGET")?.to_str()?
        );
        let question = [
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
            &Vec::from_iter(question.into_iter().chain(selection)),
        )?;
        Some(answer.lines().any(|line| line.starts_with("torch-sys v")))
    }

    /// The folder in which Cargo was started, and then those of the members and the root.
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
    fn ask(&self, environment: &Environment, question: &[&str]) -> Option<String> {
        let manifest =
            Manifest::nearest_folder(&self.invocation.project_folder)?.join("Cargo.toml");
        let mut words = Vec::from_iter(question.iter().map(|&word| word.to_owned()));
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

/// From Cargo 1.100 it does so without `--locked`.
fn install_follows_lockfile(environment: &Environment) -> bool {
    let answer =
        (environment.cargo()).and_then(|cargo| environment.ask(&cargo, &["--version"]).ok());
    let version = answer.and_then(|text| Version::after(&text, "cargo "));
    version.is_some_and(|version| version.series() >= (1, 100))
}

fn root_above(folder: &Path, environment: &Environment) -> Option<PathBuf> {
    let question = [
        "locate-project",
        "--workspace",
        "--offline",
        "--message-format=plain",
    ];
    let answer = environment
        .ask_in(
            Manifest::nearest_folder(folder)?,
            environment.get_untracked("CARGO")?.as_ref(),
            &question,
        )
        .ok()?;
    Some(paths::folder_of(answer.lines().last()?.as_ref()).to_owned())
}
