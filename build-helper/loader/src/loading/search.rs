//! Finds the file for a library's name, by following the system's search order.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::state::Loader;
use crate::binary::{Binary, MappedFile};
use crate::paths;
use crate::platform::Cpu;
use crate::process::{Cause, Defect, FoundBy, Step};

/// The budget that trying one path costs, in bytes.
const COST_PER_PATH: usize = 256;

/// The result of a search.
pub(super) enum Outcome {
    /// The library is the loaded object with this index.
    AlreadyLoaded(usize),
    File {
        path: PathBuf,
        step: Step,
        binary: Box<Binary>,
    },
    /// The system supplies the library.
    System,
    Failed(Cause),
}

enum Attempt {
    Absent,
    /// The path cannot be resolved, for a reason other than a missing file.
    Unopenable,
    /// The file is skipped for this reason, which is reported if no usable file is found.
    Skipped(Defect),
    Fatal(Defect),
    AlreadyLoaded(usize),
    Usable(Box<Binary>),
}

impl Loader {
    pub(super) fn resolve(&self, requester: usize, name: &OsStr) -> Outcome {
        if let Some(&index) = self.by_name.get(&self.key(name)) {
            return Outcome::AlreadyLoaded(index);
        } else if self.order.supplies(name) {
            return Outcome::System;
        }
        match self.search(self.order.steps(&self.process.objects, requester, name)) {
            Outcome::Failed(Cause::Missing { .. }) if self.order.is_assumed_present(name) => {
                Outcome::System
            }
            outcome => outcome,
        }
    }

    pub(super) fn search(&self, steps: impl Iterator<Item = Step>) -> Outcome {
        let (mut searched, mut first_skipped) = (Vec::new(), None);
        for step in steps {
            for folder in step.folders.iter() {
                let cost = COST_PER_PATH + folder.as_os_str().len() + step.file.len();
                if self.budget.spend(cost).is_err() {
                    return Outcome::Failed(Cause::Missing {
                        searched: Vec::new(),
                    });
                }
                let Some(path) = self.order.file_in(folder, &step.file) else {
                    continue;
                };
                match self.attempt(&path) {
                    Attempt::Absent => {}
                    Attempt::Unopenable => {
                        if self.root.real(folder).join(&step.file).is_symlink() {
                            first_skipped.get_or_insert((path, Defect::BrokenLink));
                        }
                        if self.order.gives_up_at(folder) {
                            break;
                        }
                    }
                    Attempt::Skipped(reason) => drop(first_skipped.get_or_insert((path, reason))),
                    Attempt::Fatal(reason) => return self.invalid(&path, reason),
                    Attempt::AlreadyLoaded(index) => return Outcome::AlreadyLoaded(index),
                    Attempt::Usable(binary) => {
                        return Outcome::File {
                            path,
                            step: step.clone(),
                            binary,
                        };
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
        match first_skipped {
            Some((path, reason)) => self.invalid(&path, reason),
            None => Outcome::Failed(Cause::Missing { searched }),
        }
    }

    fn invalid(&self, path: &Path, reason: Defect) -> Outcome {
        Outcome::Failed(Cause::Invalid {
            path: self.in_real_folder(path),
            file: self.root.real(path),
            reason,
        })
    }

    fn in_real_folder(&self, path: &Path) -> PathBuf {
        self.root
            .real(paths::folder_of(path))
            .join(paths::name_of(path))
    }

    fn attempt(&self, path: &Path) -> Attempt {
        let platform = self.process.platform;
        let refused = if self.order.skips_invalid_files() {
            Attempt::Skipped
        } else {
            Attempt::Fatal
        };
        let for_another_cpu = |cpu: Cpu| {
            Attempt::Skipped(Defect::OtherCpu {
                found: cpu,
                wanted: platform.cpu,
            })
        };
        let file = match self
            .root
            .resolve(path)
            .and_then(|path| MappedFile::open(&path, &self.budget))
        {
            Ok(file) => file,
            Err(error) => {
                return match error.kind() {
                    ErrorKind::NotFound => Attempt::Absent,
                    ErrorKind::PermissionDenied if !path.exists() => Attempt::Absent,
                    ErrorKind::PermissionDenied => Attempt::Skipped(Defect::Forbidden),
                    ErrorKind::OutOfMemory => refused(Defect::NoAddressSpace),
                    ErrorKind::InvalidData => refused(Defect::Unreadable(error.into())),
                    _ if self.root.resolve(path).is_ok_and(|path| path.is_file()) => {
                        Attempt::Fatal(Defect::Unopenable(error.to_string()))
                    }
                    _ => Attempt::Unopenable,
                };
            }
        };
        if let Some(&index) = self.by_identity.get(file.identity()) {
            return Attempt::AlreadyLoaded(index);
        }
        if let Some(cpu) = self
            .order
            .claimed_cpu(&file)
            .filter(|&cpu| !platform.cpu.loads(cpu))
        {
            return for_another_cpu(cpu);
        }
        match Binary::read(file, platform.cpu) {
            Err(error) => refused(Defect::Unreadable(error)),
            Ok(binary) if binary.platform.os != platform.os => {
                refused(Defect::OtherSystem(binary.platform))
            }
            Ok(binary) if !platform.cpu.loads(binary.platform.cpu) => {
                for_another_cpu(binary.platform.cpu)
            }
            Ok(binary) if !binary.serves_as_library && !self.order.loads_executable(&binary) => {
                refused(Defect::Executable)
            }
            Ok(binary) => Attempt::Usable(Box::new(binary)),
        }
    }

    /// Returns the folders that the search for `name` goes through, in order.
    pub fn search_folders(&self, requester: usize, name: &OsStr) -> Vec<(FoundBy, PathBuf)> {
        let steps = self.order.steps(&self.process.objects, requester, name);
        steps
            .flat_map(|step| {
                step.folders
                    .iter()
                    .map(|folder| (step.found_by, self.root.real(folder)))
                    .collect::<Vec<_>>()
            })
            .collect()
    }

    /// Returns the other files that the search for an object would have accepted, in search order.
    pub fn alternatives(&self, index: usize) -> Vec<(FoundBy, PathBuf)> {
        let object = &self.process.objects[index];
        let Some(requester) = object.parent else {
            return Vec::new();
        };
        let preloaded_as = object
            .linkage
            .soname
            .as_ref()
            .filter(|_| object.found_by == FoundBy::Preload);
        let mut others = Vec::new();
        for step in self.order.steps(
            &self.process.objects,
            requester,
            preloaded_as.unwrap_or(&object.name),
        ) {
            for path in step
                .folders
                .iter()
                .filter_map(|folder| self.order.file_in(folder, &step.file))
            {
                if matches!(self.attempt(&path), Attempt::Usable(_)) {
                    others.push((step.found_by, self.in_real_folder(&path)));
                }
            }
        }
        others
    }
}
