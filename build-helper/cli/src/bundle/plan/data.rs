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
    /// Adds a file, or a folder with all its contents, at the path `destination` in the bundle. Symbolic links are
    /// followed, because their targets would not be shipped.
    pub fn add_data(&mut self, source: &Path, destination: &Path) -> anyhow::Result<()> {
        for entry in WalkDir::new(source).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| match (error.path(), error.io_error()) {
                (Some(path), Some(cause)) => anyhow!("cannot read {}: {cause}", path.display()),
                _ => anyhow!("{} contains a loop of links: {error}", source.display()),
            })?;
            let below = entry.path().strip_prefix(source)?;
            let path = PathBuf::from_iter(destination.iter().chain(below));
            if entry.file_type().is_dir() {
                // The owner needs these permissions for the next update.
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
                let group = (path != destination).then_some(destination);
                self.add_unpatched(path, entry.path(), Role::Data, group)?;
            }
        }
        Ok(())
    }

    /// Adds data that only the GPU backend reads.
    pub fn add_backend_data(&mut self, source: &Path, destination: &Path) -> anyhow::Result<()> {
        let count = self.members.len();
        self.add_data(source, destination)?;
        self.members[count..]
            .iter_mut()
            .for_each(|member| member.is_for_gpu = true);
        Ok(())
    }

    /// Adds a model to the bundle's root folder, unless it is already included as data.
    pub fn add_model(&mut self, model: &Path) -> anyhow::Result<()> {
        let (name, file) = (paths::name_of(model), files::real(model));
        let is_same_model =
            |member: &&mut Member| member.source == file && member.path.ends_with(name);
        match self.members.iter_mut().find(is_same_model) {
            Some(member) => member.role = member.role.max(Role::Model),
            None => self.add_unpatched(name.into(), model, Role::Model, None)?,
        }
        Ok(())
    }

    fn add_unpatched(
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
            is_for_gpu: false,
        };
        let binary = self.by_name.get(&self.name_key(paths::name_of(&path)));
        let is_bundled = binary
            .map(|&index| &self.members[index])
            .is_some_and(|member| {
                member.source == source.file && member.path.parent() == path.parent()
            });
        if !is_bundled
            && self
                .unpatched
                .insert((path.clone(), source.file.to_owned()))
        {
            self.members.push(Member {
                group: group.map(Path::to_owned),
                ..Member::new(path, source)?
            });
        }
        Ok(())
    }
}
