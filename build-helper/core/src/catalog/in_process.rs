//! Recognises the parts of libtorch among the objects of a process.

use torch_link_guard_loader::binary::NeedKind;
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::process::{Link, Object, Process, Timing};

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

    /// Returns, for each object, whether it is in the GPU part: the backend, and all that is loaded only for it.
    fn in_gpu_part(&self) -> Vec<bool>;

    /// Returns the objects outside the GPU part that make the backend load at start, with their indices.
    fn users_of_backend(&self) -> impl Iterator<Item = (usize, &Object)>;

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
        let parts =
            (0..self.objects.len()).filter(|&index| catalog::is_torch(&self.objects[index].stem));
        self.reached_from(parts, |_, _| true)
    }

    fn in_gpu_part(&self) -> Vec<bool> {
        let is_opened_late =
            |link: &Link, index: usize| link.opened && self.objects[index].timing.is_before_main();
        let roots = self.program().links.iter().filter_map(|link| {
            let index = link.resolution.loaded()?;
            (!is_opened_late(link, index) && !catalog::is_backend(&self.objects[index].stem))
                .then_some(index)
        });
        let mut is_needed_anyway =
            self.reached_from(roots, |_, library| !catalog::is_backend(&library.stem));
        is_needed_anyway[0] = true;
        Vec::from_iter(is_needed_anyway.into_iter().map(|is_needed| !is_needed))
    }

    fn users_of_backend(&self) -> impl Iterator<Item = (usize, &Object)> {
        let is_in_gpu_part = self.in_gpu_part();
        let needs_backend = |object: &Object| {
            let mut needs = object
                .linkage
                .needs
                .iter()
                .filter(|need| need.kind != NeedKind::Delayed);
            needs.any(|need| catalog::is_backend(&libraries::stem(&need.name)))
        };
        self.objects
            .iter()
            .enumerate()
            .filter(move |&(index, object)| {
                !is_in_gpu_part[index] && object.timing == Timing::Start && needs_backend(object)
            })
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
