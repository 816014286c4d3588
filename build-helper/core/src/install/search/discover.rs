//! Finds installs that no setting names: in the usual places, or close to a mistyped path.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Platform;

use crate::install::libtorch::Libtorch;
use crate::project::Project;

/// The paths where libtorch may be, relative to a Python environment or an install prefix.
const BELOW_PREFIX: &[&str] = &[
    "",
    "torch",
    "libtorch",
    "Library",
    "lib/python*/site-packages/torch",
    "lib64/python*/site-packages/torch",
    "lib/python*/dist-packages/torch",
    "Lib/site-packages/torch",
    "site-packages/torch",
];

fn installs_below(prefix: &Path, target: Platform) -> impl Iterator<Item = Libtorch> {
    let roots = BELOW_PREFIX
        .iter()
        .flat_map(move |pattern| files::expand_newest_first(prefix, pattern));
    roots.filter_map(move |root| Libtorch::at(&root, target, false))
}

/// Returns every install for the target's system in the usual places, most likely first.
pub fn discover_installs(
    environment: &Environment,
    project: &Project,
    target: Platform,
) -> Vec<Libtorch> {
    let list = |name: &str| {
        std::env::split_paths(environment.get_untracked(name).unwrap_or_default())
            .collect::<Vec<_>>()
    };
    let mut prefixes = [
        list("VIRTUAL_ENV"),
        list("CONDA_PREFIX"),
        list("PYTHONPATH"),
    ]
    .concat();
    for folder in project.folder.ancestors() {
        prefixes.extend(
            [".venv", "venv", "libtorch", ".pixi/envs/*"]
                .iter()
                .flat_map(|name| files::expand_newest_first(folder, name)),
        );
    }
    let pythons = environment
        .programs("python3")
        .into_iter()
        .chain(environment.programs("python"));
    prefixes.extend(pythons.flat_map(|python| {
        python
            .ancestors()
            .skip(1)
            .take(2)
            .map(Path::to_owned)
            .collect::<Vec<_>>()
    }));
    prefixes.extend(list("PYTHONUSERBASE"));
    for pattern in [
        ".local",
        "libtorch",
        ".pyenv/versions/*",
        "Library/Python/*/lib/python",
        "AppData/Roaming/Python/Python*",
    ] {
        prefixes.extend(
            environment
                .home()
                .iter()
                .flat_map(|home| files::expand_newest_first(home, pattern)),
        );
    }
    prefixes.extend(project.downloads());
    prefixes.extend(
        [
            "/opt/libtorch",
            "/opt/conda",
            "/opt/homebrew",
            "/usr/local",
            "/usr",
        ]
        .map(PathBuf::from),
    );
    let (mut seen, mut installs) = (Vec::new(), Vec::<Libtorch>::new());
    for prefix in prefixes.iter().filter(|prefix| prefix.is_absolute()) {
        let identity = files::Identity::of(prefix);
        if identity.is_some() && !seen.contains(&identity) {
            seen.push(identity);
            for install in installs_below(prefix, target).filter(|install| install.os == target.os)
            {
                if !installs
                    .iter()
                    .any(|known| files::same_file(&known.lib_dir, &install.lib_dir))
                {
                    installs.push(install);
                }
            }
        }
    }
    installs
}

/// Returns the install that someone who typed `value` probably meant.
pub(crate) fn intended_install(
    value: &Path,
    environment: &Environment,
    project: &Project,
    target: Platform,
) -> Option<Libtorch> {
    let text = value.to_string_lossy();
    let bare = text
        .trim()
        .trim_matches(['"', '\''])
        .trim()
        .trim_end_matches([':', ';']);
    let from_home = ["~/", "~\\", "$HOME/", "${HOME}/", "%USERPROFILE%\\"]
        .iter()
        .find_map(|start| bare.strip_prefix(start));
    let typed = from_home
        .and_then(|rest| Some(environment.home()?.join(rest)))
        .unwrap_or_else(|| bare.into());
    let shell_folder = environment.get_untracked("PWD").map(Path::new);
    let bases = shell_folder.into_iter().chain(project.folder.ancestors());
    let path = bases
        .map(|base| base.join(&typed))
        .find(|path| !bare.is_empty() && path.exists())?;
    let path = if typed.is_absolute() {
        path.components().collect()
    } else {
        files::real(&path)
    };
    let above = || {
        path.ancestors()
            .skip(1)
            .take(4)
            .find_map(|root| Libtorch::at(root, target, false))
    };
    installs_below(&path, target).next().or_else(above)
}
