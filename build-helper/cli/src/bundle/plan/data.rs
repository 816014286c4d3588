//! Adds the files that are copied as they are: models, and files or folders of data.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use torch_link_guard_loader::process::Timing;
use torch_link_guard_loader::{files, paths};
use walkdir::WalkDir;

use super::{Member, Plan, Source};
use crate::access;
use crate::bundle::patch::Role;

impl Plan {
    /// Copies a file as it is, or a folder with all that it holds. Links are followed, since their targets stay behind.
    pub fn add_data(&mut self, source: &Path, top: &Path) -> anyhow::Result<()> {
        for entry in WalkDir::new(source).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| match (error.path(), error.io_error()) {
                (Some(path), Some(cause)) => anyhow!("cannot read {}: {cause}", path.display()),
                _ => anyhow!("{} holds a loop of links: {error}", source.display()),
            })?;
            let below = entry.path().strip_prefix(source)?;
            let path = PathBuf::from_iter(top.iter().chain(below));
            if entry.file_type().is_dir() {
                // The owner needs these rights for the next update.
                let mode = access::mode_of(&entry.path().metadata()?).map(|mode| mode | 0o700);
                let real = files::real(entry.path());
                let (other, _) = self
                    .copied_folders
                    .entry(path.clone())
                    .or_insert((real.clone(), mode));
                ensure!(
                    *other == real,
                    "two different folders would both be named {}: {} and {}",
                    path.display(),
                    other.display(),
                    real.display()
                );
            } else {
                let group = (path != top).then_some(top);
                self.add_plain(path, entry.path(), Role::Data, group)?;
            }
        }
        Ok(())
    }

    /// Copies a model to the bundle's top, unless it is among the data already.
    pub fn add_model(&mut self, model: &Path) -> anyhow::Result<()> {
        let (name, file) = (paths::name_of(model), files::real(model));
        let is_it = |own: &&mut Member| own.source == file && own.path.ends_with(name);
        match self.members.iter_mut().find(is_it) {
            Some(member) => member.role = member.role.max(Role::Model),
            None => self.add_plain(name.into(), model, Role::Model, None)?,
        }
        Ok(())
    }

    fn add_plain(
        &mut self,
        path: PathBuf,
        file: &Path,
        role: Role,
        group: Option<&Path>,
    ) -> anyhow::Result<()> {
        let source = Source {
            file: &files::real(file),
            timing: Timing::OnDemand,
            role,
        };
        let binary = self.by_name.get(&self.key(paths::name_of(&path)));
        let is_bundled = binary
            .map(|&index| &self.members[index])
            .is_some_and(|own| own.source == source.file && own.path.parent() == path.parent());
        if !is_bundled && self.plain.insert((path.clone(), source.file.to_owned())) {
            self.members.push(Member {
                group: group.map(Path::to_owned),
                ..Member::new(path, source)?
            });
        }
        Ok(())
    }
}
