//! Follows a model's steps to the file that one name stands for.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Cause, FoundBy, Image, Object, Step};
use crate::binary::{Binary, MappedFile, elf};
use crate::paths;
use crate::platform::{Cpu, Os};

/// What one look at a path costs, in the budget's bytes.
const COST_OF_A_LOOK: usize = 256;

/// A library that a search ended at.
pub(super) struct Found {
    pub path: PathBuf,
    pub step: Step,
    /// The error is the index of the same file, already loaded.
    pub binary: Result<Binary, usize>,
}

enum Attempt {
    Absent,
    /// The path leads nowhere, for another reason than a missing file.
    Unopenable,
    /// Passed over, but worth naming if nothing better turns up.
    Skipped(String),
    Fatal(String),
    Usable(Box<Result<Binary, usize>>),
}

impl Image {
    /// None where the system supplies the library.
    pub(super) fn find(&self, requester: usize, name: &OsStr) -> Result<Option<Found>, Cause> {
        if let Some(&index) = self.by_name.get(&self.key(name)) {
            let path = self.objects[index].path.clone();
            return Ok(Some(Found {
                step: Step::at(FoundBy::Path, &path),
                path,
                binary: Err(index),
            }));
        } else if self.model.supplies(name) {
            return Ok(None);
        }
        match self.search(self.model.steps(self, requester, name)) {
            Err(Cause::Missing { .. }) if self.model.supplies_unseen(name) => Ok(None),
            outcome => outcome,
        }
    }

    pub(super) fn search(&self, steps: impl Iterator<Item = Step>) -> Result<Option<Found>, Cause> {
        let (mut searched, mut passed_over) = (Vec::new(), None);
        for step in steps {
            for folder in step.folders.iter() {
                if self
                    .budget
                    .spend(COST_OF_A_LOOK + folder.as_os_str().len() + step.file.len())
                    .is_err()
                {
                    return Err(Cause::Missing {
                        searched: Vec::new(),
                    });
                }
                let Some(path) = self.model.file_in(folder, &step.file) else {
                    continue;
                };
                match self.attempt(&path) {
                    Attempt::Absent => {}
                    Attempt::Unopenable => {
                        if self.root.real(folder).join(&step.file).is_symlink() {
                            let reason = "it is a loop of symbolic links, or leads through a file"
                                .to_owned();
                            passed_over = passed_over.or(Some(Cause::Invalid { path, reason }));
                        }
                        if self.model.gives_up_at(folder) {
                            break;
                        }
                    }
                    Attempt::Skipped(reason) => {
                        passed_over = passed_over.or(Some(Cause::Invalid { path, reason }))
                    }
                    Attempt::Fatal(reason) => return Err(Cause::Invalid { path, reason }),
                    Attempt::Usable(binary) => {
                        return Ok(Some(Found {
                            path,
                            step: step.clone(),
                            binary: *binary,
                        }));
                    }
                }
            }
            if self
                .budget
                .spend(size_of::<Step>() + step.file.len())
                .is_err()
            {
                break;
            }
            searched.push(step);
        }
        Err(passed_over.unwrap_or(Cause::Missing { searched }))
    }

    fn attempt(&self, path: &Path) -> Attempt {
        let refused = |reason: String| match self.platform.os {
            Os::Macos => Attempt::Skipped(reason),
            _ => Attempt::Fatal(reason),
        };
        let for_another_cpu = |cpu: Cpu| {
            Attempt::Skipped(format!("it is built for {cpu}, not {}", self.platform.cpu))
        };
        let source = match self
            .root
            .resolve(path)
            .and_then(|path| MappedFile::open(&path, &self.budget))
        {
            Ok(source) => source,
            Err(error) => {
                return match error.kind() {
                    ErrorKind::NotFound => Attempt::Absent,
                    ErrorKind::PermissionDenied if !path.exists() => Attempt::Absent,
                    ErrorKind::PermissionDenied => {
                        Attempt::Skipped("you may not read it".to_owned())
                    }
                    ErrorKind::InvalidData => refused(error.to_string()),
                    _ => Attempt::Unopenable,
                };
            }
        };
        if let Some(&index) = self.by_identity.get(source.identity()) {
            return Attempt::Usable(Box::new(Err(index)));
        }
        if let Some(cpu) = elf::cpu_of(&source)
            .filter(|&cpu| self.platform.os == Os::Linux && cpu != self.platform.cpu)
        {
            return for_another_cpu(cpu);
        }
        match Binary::read(source, self.platform.cpu) {
            Err(error) => refused(error.to_string()),
            Ok(binary) if binary.platform.os != self.platform.os => {
                refused(format!("it is for {}", binary.platform))
            }
            Ok(binary) if binary.platform.cpu != self.platform.cpu => {
                for_another_cpu(binary.platform.cpu)
            }
            Ok(binary) if !binary.serves_as_library && self.platform.os != Os::Windows => {
                refused("it is an executable, not a library".to_owned())
            }
            Ok(binary) => Attempt::Usable(Box::new(Ok(binary))),
        }
    }

    /// The other files that the search for `object` would have accepted, in its order.
    pub fn runners_up(&self, object: &Object) -> Vec<(FoundBy, PathBuf)> {
        let Some(requester) = object.parent else {
            return Vec::new();
        };
        let preloaded_as = object
            .binary
            .linkage
            .soname
            .as_ref()
            .filter(|_| object.found_by == FoundBy::Preload);
        let mut others = Vec::new();
        for step in self
            .model
            .steps(self, requester, preloaded_as.unwrap_or(&object.name))
        {
            for path in step
                .folders
                .iter()
                .filter_map(|folder| self.model.file_in(folder, &step.file))
            {
                if matches!(self.attempt(&path), Attempt::Usable(binary) if binary.is_ok()) {
                    others.push((
                        step.found_by,
                        self.root
                            .real(paths::folder_of(&path))
                            .join(paths::name_of(&path)),
                    ));
                }
            }
        }
        others
    }
}
