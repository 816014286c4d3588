//! Resolves the output folder, and checks that it is safe to write a bundle there.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::catalog::shipping;
use torch_link_guard_loader::{files, paths};

use super::patch::Role;
use super::plan::{Member, Plan};
use crate::inspection::Inspection;

/// Returns the real path of the output folder, so that an `--out` that is a symbolic link stays a link.
pub fn resolve(typed: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(typed).map_err(Into::into);
    path.and_then(|path| resolve_links(&path))
        .with_context(|| format!("cannot use {} as the output folder", typed.display()))
}

/// Resolves the links in a path whose last components may not exist yet.
fn resolve_links(path: &Path) -> anyhow::Result<PathBuf> {
    // Drop any trailing slash, which would make `is_symlink` look at the link's target.
    let path = path.components().as_path();
    match (fs::metadata(path), path.file_name()) {
        (Ok(_), _) => Ok(files::real(path)),
        (Err(_), _) if path.is_symlink() => {
            bail!("{} is a link that leads nowhere", path.display())
        }
        (Err(error), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(resolve_links(paths::folder_of(path))?.join(name))
        }
        (Err(error), _) => Err(error.into()),
    }
}

/// Fails if a source is inside the output folder, where the update might replace or remove it. A model or data file
/// that is already at its path in the bundle is accepted.
pub fn require_sources_outside(
    folder: &Path,
    plan: &Plan,
    inspections: &[Inspection],
) -> anyhow::Result<()> {
    let objects = inspections.iter().flat_map(|inspection| {
        let process = &inspection.program.process;
        let carried = shipping::carried(process).into_iter();
        carried.map(|index| &process.objects[index].path)
    });
    let is_in_place =
        |member: &Member| member.role <= Role::Model && member.source == folder.join(&member.path);
    let members = plan.members.iter().filter(|member| !is_in_place(member));
    for source in members.map(|member| &member.source).chain(objects) {
        ensure!(
            !source.starts_with(folder),
            "{} is inside the output folder {}; choose another --out",
            source.display(),
            folder.display()
        );
    }
    Ok(())
}
