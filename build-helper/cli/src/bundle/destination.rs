//! The output folder, and whether a bundle can take its place.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::files;
use torch_link_guard_core::paths;
use torch_link_guard_core::shipping;

use super::plan::Plan;
use super::tree::device;
use crate::inspection::Inspection;

pub struct Destination {
    /// With all links resolved, so a link to the bundle stays a link.
    pub path: PathBuf,
    /// A hidden sibling, on the same file system so that a rename can finish the job.
    pub work_folder: PathBuf,
}

impl Destination {
    pub fn new(typed: &Path) -> anyhow::Result<Self> {
        let path = resolved(typed)
            .with_context(|| format!("cannot use {} as the output folder", typed.display()))?;
        // A bundle takes the place of the whole folder, which would strand a shell that is in it.
        let is_current = files::same_file(&path, Path::new("."));
        for (is_fixed, what) in [
            (is_current, "the current folder"),
            (is_mount_point(&path), "a mount point"),
        ] {
            let example = typed.join("dist");
            ensure!(
                !is_fixed,
                "{} is {what}; name a folder in it, such as {}",
                path.display(),
                example.display()
            );
        }
        let name = OsString::from_iter([
            ".".as_ref(),
            paths::name_of(&path),
            ".torch-link-guard".as_ref(),
        ]);
        Ok(Self {
            work_folder: path.with_file_name(name),
            path,
        })
    }

    pub fn require_apart_from(
        &self,
        plan: &Plan,
        inspections: &[Inspection],
    ) -> anyhow::Result<()> {
        let objects = inspections.iter().flat_map(|inspection| {
            let process = &inspection.program.process;
            shipping::carried(process)
                .into_iter()
                .map(|at| &process.objects[at].path)
        });
        for source in plan
            .members
            .iter()
            .map(|member| &member.source)
            .chain(objects)
        {
            for folder in [&self.path, &self.work_folder] {
                ensure!(
                    !source.starts_with(folder),
                    "{} lies in {}, which would be replaced; choose another --out",
                    source.display(),
                    folder.display()
                );
            }
        }
        Ok(())
    }
}

/// Resolves the links of a path whose last parts may not exist yet.
fn resolved(path: &Path) -> anyhow::Result<PathBuf> {
    // Without a trailing slash, which would make a link count as its target.
    let path = path.components().as_path();
    match (fs::metadata(path), path.file_name()) {
        (Ok(_), _) => Ok(files::real(path)),
        (Err(_), _) if path.is_symlink() => {
            bail!("{} is a link that leads nowhere", path.display())
        }
        (Err(error), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(resolved(paths::folder_of(path))?.join(name))
        }
        (Err(error), _) => Err(error.into()),
    }
}

fn is_mount_point(path: &Path) -> bool {
    let Some(parent) = path.parent() else {
        return true;
    };
    path.is_dir() && device(path) != device(parent)
}
