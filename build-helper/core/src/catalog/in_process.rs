//! Recognises the parts of libtorch among the objects of a process.

use torch_link_guard_loader::process::{Object, Process};

use crate::catalog;

/// Adds questions about libtorch to the loader crate's [`Process`].
pub trait ProcessExt {
    /// Returns the library that represents libtorch in this process.
    fn libtorch(&self) -> Option<&Object>;

    /// Returns the loaded parts of libtorch, with their indices. The inspected file itself is left out, since a library
    /// under inspection may be in any folder.
    fn libtorch_parts(&self) -> impl Iterator<Item = (usize, &Object)>;

    /// Returns the part of libtorch that the other parts are compared with.
    fn main_part(&self) -> Option<&Object>;

    /// Returns the first part that was loaded from the main part's folder. The search for it decided which folder the
    /// others come from.
    fn first_part(&self) -> Option<(usize, &Object)>;

    fn uses_shared_libtorch(&self) -> bool;

    fn backend(&self) -> Option<catalog::Backend>;

    /// Returns, for each object, whether it is a part of libtorch or a library that a part needs or opens.
    fn in_libtorch(&self) -> Vec<bool>;

    /// Returns the objects that [`in_libtorch`](Self::in_libtorch) marks, with their indices. If the process has no
    /// shared libtorch, it returns every object.
    fn used_by_libtorch(&self) -> impl Iterator<Item = (usize, &Object)>;

    /// Returns the copy of a library that libtorch uses. The program may have loaded another copy for itself.
    fn copy_used_by_libtorch(&self, stem: &str) -> Option<&Object>;
}

impl ProcessExt for Process {
    fn libtorch(&self) -> Option<&Object> {
        catalog::CORE_LIBRARIES
            .iter()
            .find_map(|stem| self.with_stem(stem))
    }

    fn libtorch_parts(&self) -> impl Iterator<Item = (usize, &Object)> {
        self.indexed_libraries()
            .filter(|(_, object)| catalog::is_torch(&object.stem))
    }

    fn main_part(&self) -> Option<&Object> {
        self.libtorch()
            .or_else(|| Some(self.libtorch_parts().next()?.1))
    }

    fn first_part(&self) -> Option<(usize, &Object)> {
        let folder = self.main_part()?.folder();
        self.libtorch_parts()
            .find(|(_, part)| part.folder() == folder)
    }

    fn uses_shared_libtorch(&self) -> bool {
        self.objects
            .iter()
            .any(|object| catalog::is_torch(&object.stem))
            || self
                .failures
                .iter()
                .any(|failure| catalog::is_torch(&failure.stem))
    }

    fn backend(&self) -> Option<catalog::Backend> {
        catalog::Backend::ALL.into_iter().find(|backend| {
            let names = backend.names();
            names
                .split_into
                .iter()
                .chain([&names.library])
                .any(|stem| self.loads_at_start(stem))
        })
    }

    fn in_libtorch(&self) -> Vec<bool> {
        let mut is_reached = vec![false; self.objects.len()];
        let mut pending: Vec<usize> = (0..self.objects.len())
            .filter(|&index| catalog::is_torch(&self.objects[index].stem))
            .collect();
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_reached[index], true) {
                pending.extend(self.objects[index].dependencies());
            }
        }
        is_reached
    }

    fn used_by_libtorch(&self) -> impl Iterator<Item = (usize, &Object)> {
        let is_inside = self.in_libtorch();
        let takes_all = !is_inside.contains(&true);
        self.objects
            .iter()
            .enumerate()
            .filter(move |&(index, _)| takes_all || is_inside[index])
    }

    fn copy_used_by_libtorch(&self, stem: &str) -> Option<&Object> {
        self.used_by_libtorch()
            .map(|(_, object)| object)
            .find(|object| object.stem == stem)
    }
}
