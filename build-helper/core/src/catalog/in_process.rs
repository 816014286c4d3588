//! Recognises the parts of libtorch among the objects of a process.

use torch_link_guard_loader::process::{Object, Process};

use crate::catalog;

/// Adds questions about libtorch to the loader crate's [`Process`].
pub trait ProcessExt {
    /// The library that stands for the libtorch in this process.
    fn libtorch(&self) -> Option<&Object>;

    /// The program itself is left out: a library under inspection may lie anywhere.
    fn libtorch_parts(&self) -> impl Iterator<Item = (usize, &Object)>;

    /// The part that the others are held against.
    fn main_part(&self) -> Option<&Object>;

    /// The part whose search decided on the folder of the main one; the others follow it.
    fn first_part(&self) -> Option<(usize, &Object)>;

    fn uses_shared_libtorch(&self) -> bool;

    fn backend(&self) -> Option<catalog::Backend>;

    /// For each object, whether it is a part of libtorch, or one that a part needs or opens.
    fn in_libtorch(&self) -> Vec<bool>;

    /// Those objects with their indices, or all of them in a process without a shared libtorch.
    fn serving_libtorch(&self) -> impl Iterator<Item = (usize, &Object)>;

    /// libtorch's copy of a library, of which the program may have its own.
    fn libtorchs(&self, stem: &str) -> Option<&Object>;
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

    fn serving_libtorch(&self) -> impl Iterator<Item = (usize, &Object)> {
        let is_inside = self.in_libtorch();
        let takes_all = !is_inside.contains(&true);
        self.objects
            .iter()
            .enumerate()
            .filter(move |&(index, _)| takes_all || is_inside[index])
    }

    fn libtorchs(&self, stem: &str) -> Option<&Object> {
        self.serving_libtorch()
            .map(|(_, object)| object)
            .find(|object| object.stem == stem)
    }
}
