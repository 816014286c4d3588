//! The link from a project to its libtorch.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use torch_link_guard_core::{files, paths, setup_folder};

use super::situation::Situation;
use crate::cargo::metadata::Cargo;
use crate::output;

pub struct Link {
    pub path: PathBuf,
    /// None until the download has ended.
    pub target: Option<PathBuf>,
}

impl Link {
    /// None where it leads there already.
    pub fn plan(path: PathBuf, target: Option<&Path>) -> anyhow::Result<Option<Self>> {
        if target.is_some_and(|target| files::same_file(target, &path)) {
            return Ok(None);
        }
        ensure!(
            path.is_symlink() || !path.exists(),
            "{} is not a link, and holds no fitting libtorch: move it away",
            path.display()
        );
        Ok(Some(Self {
            path,
            target: target.map(Path::to_owned),
        }))
    }

    pub fn make(&self, situation: &Situation) -> anyhow::Result<()> {
        let target = self.target.as_ref().context("libtorch is not installed")?;
        let make = || {
            fs::create_dir_all(paths::folder_of(&self.path))?;
            replace_link(target, &self.path)?;
            fs::write(setup_folder::stamp(&self.path), "")
        };
        make().with_context(|| {
            format!(
                "cannot make the link {} (on a drive without links, `setup --install-only` prints the value for LIBTORCH)",
                self.path.display()
            )
        })?;
        let libtorch = situation.environment.peek("LIBTORCH");
        if libtorch.is_some_and(setup_folder::is_link) {
            forget_builds(situation)?;
        }
        Ok(())
    }
}

#[cfg(unix)]
fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    let new = tempfile::Builder::new().make_in(paths::folder_of(link), |path| {
        std::os::unix::fs::symlink(target, path)
    })?;
    Ok(new.persist(link)?)
}

/// A junction needs no privilege, as a symbolic link would.
#[cfg(windows)]
fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    if link.is_symlink() {
        fs::remove_dir(link)?;
    }
    junction::create(target, link)
}

/// torch-sys is built again only when the text of `LIBTORCH` changes, and would go on linking the
/// libraries of the old install.
fn forget_builds(situation: &Situation) -> anyhow::Result<()> {
    let (project, Some(workspace)) = (&situation.project, &situation.workspace) else {
        return Ok(());
    };
    let outputs = workspace
        .build_directory
        .iter()
        .chain([&workspace.target_directory]);
    let cargo = Cargo::new(&project.folder, &situation.environment);
    let has_torch_sys = |folder: &&PathBuf| !files::expand(folder, "torch-sys*").is_empty();
    for folder in project.build_folders.iter().filter(has_torch_sys) {
        let profile = paths::folder_of(folder);
        let above = paths::folder_of(profile);
        let triple =
            (!outputs.clone().any(|output| output == above)).then(|| paths::name_of(above));
        if let Err(complaint) = cargo.clean("torch-sys", paths::name_of(profile), triple) {
            output::inform(&format!(
                "Run `cargo clean` before the next build: torch-sys was built for another libtorch, and {complaint}\n"
            ));
        }
    }
    Ok(())
}
