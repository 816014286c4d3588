//! The link from a project to its libtorch.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use torch_link_guard_core::project::Project;
use torch_link_guard_loader::files;

use crate::access;

pub struct Link {
    pub path: PathBuf,
    /// The install to link to, or `None` until the download has finished.
    pub target: Option<PathBuf>,
    /// Cargo's records of the runs of torch-sys's build script that went through this link.
    pub outdated_builds: Vec<PathBuf>,
}

impl Link {
    /// Plans the link, or returns `None` if it points to `target` already.
    pub fn plan(
        path: PathBuf,
        target: Option<&Path>,
        project: &Project,
    ) -> anyhow::Result<Option<Self>> {
        if target.is_some_and(|target| files::same_file(target, &path)) {
            return Ok(None);
        }
        ensure!(
            path.is_symlink() || !path.exists(),
            "{} is not a link, and holds no suitable libtorch: move it away",
            path.display()
        );
        Ok(Some(Self {
            outdated_builds: builds_through(&path, project),
            path,
            target: target.map(Path::to_owned),
        }))
    }

    pub fn make(&self) -> anyhow::Result<()> {
        let target = self.target.as_ref().context("libtorch is not installed")?;
        for record in &self.outdated_builds {
            files::unless_absent(fs::remove_file(record))
                .with_context(|| format!("cannot remove {}", record.display()))?;
        }
        replace_link(target, &self.path).with_context(|| {
            format!(
                "cannot make the link {} (on a drive without links, `setup --install-only` prints the value for LIBTORCH)",
                self.path.display()
            )
        })?;
        access::inherit_owner(&self.path);
        Ok(())
    }
}

#[cfg(unix)]
fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    let folder = torch_link_guard_loader::paths::folder_of(link);
    let new = tempfile::Builder::new()
        .make_in(folder, |path| std::os::unix::fs::symlink(target, path))?;
    Ok(new.persist(link)?)
}

/// Makes a junction, because a symbolic link needs a privilege on Windows.
#[cfg(windows)]
fn replace_link(target: &Path, link: &Path) -> io::Result<()> {
    if link.is_symlink() {
        fs::remove_dir(link)?;
    }
    junction::create(target, link)
}

/// Finds Cargo's records of the runs of torch-sys's build script that used the link.
///
/// torch-sys is built again only when the text of `LIBTORCH` changes, so it would keep linking the old install. Cargo
/// runs a script again when the record of its output is gone. Unlike `cargo clean`, removing that record needs no lock,
/// and leaves other projects' builds in a shared target folder alone.
fn builds_through(link: &Path, project: &Project) -> Vec<PathBuf> {
    // Cargo's old layout of build folders, and its new one.
    let patterns = [
        "torch-sys-*/output",
        "torch-sys/*/output",
        "torch-sys/*/run/stdout",
    ];
    let folders = project.build_folders.iter();
    let records = folders
        .flat_map(|folder| patterns.map(|own| files::expand(folder, own)))
        .flatten();
    let with_slashes = |text: &str| text.replace('\\', "/");
    let link = with_slashes(&link.to_string_lossy());
    let names_link = |record: &PathBuf| {
        files::read_text(record).is_some_and(|text| with_slashes(&text).contains(&link))
    };
    records.filter(names_link).collect()
}
