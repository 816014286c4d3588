//! The output folder, and whether it is safe to write a bundle there.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::catalog::shipping;
use torch_link_guard_loader::{files, paths};

use super::patch::Role;
use super::plan::{Member, Plan};
use crate::inspection::Inspection;

/// Resolves all links, so that a link to the bundle stays a link.
pub fn resolve(typed: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(typed).map_err(Into::into);
    path.and_then(|path| resolved(&path))
        .with_context(|| format!("cannot use {} as the output folder", typed.display()))
}

/// The last parts of the path may not exist yet.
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

/// Refuses a source that the update might replace or remove. A model or data file may already lie in its place.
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
        |own: &Member| own.role <= Role::Model && own.source == folder.join(&own.path);
    let members = plan.members.iter().filter(|member| !is_in_place(member));
    for source in members.map(|member| &member.source).chain(objects) {
        ensure!(
            !source.starts_with(folder),
            "{} lies in {}, where the bundle is to go; choose another --out",
            source.display(),
            folder.display()
        );
    }
    Ok(())
}
