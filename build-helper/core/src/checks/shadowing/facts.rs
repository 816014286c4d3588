//! Compares the loaded libraries with other files of the same names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::process::{FoundBy, Object};
use torch_link_guard_loader::{Loader, files, paths};

use crate::catalog;
use crate::catalog::ProcessExt;
use crate::facts::Folder;

/// How the loaded libraries relate to other copies of them.
#[derive(Debug, Default)]
pub struct Copies {
    /// Parts of libtorch that differ from the ones linked.
    pub not_as_linked: Vec<usize>,
    /// Parts of libtorch that are not in the folder of its main library.
    pub from_other_install: Vec<usize>,
    /// The copies of libtorch that the search would have reached next.
    pub alternatives: Vec<Alternative>,
    /// Libraries from the environment that hide another copy. They are read only if a symbol is unbound.
    pub hiding_another: Vec<usize>,
}

#[derive(Debug)]
pub struct Alternative {
    pub found_by: FoundBy,
    pub folder: PathBuf,
    /// Whether every loaded part has an identical copy there.
    pub has_same_files: bool,
}

/// `gpu_folder` is where the program opens its backend from, if it does so late.
pub fn read(
    loader: &Loader,
    folders: &BTreeMap<PathBuf, Folder>,
    linked: Option<&Path>,
    gpu_folder: Option<&Path>,
    alternatives: &[(FoundBy, PathBuf)],
) -> Copies {
    let process = loader.process();
    let has_identical_copy_in = |folder: &Path, part: &Object| {
        let same_stem = folders
            .get(folder)
            .and_then(|folder| folder.libraries.library(&part.stem));
        same_stem.is_some_and(|same_stem| files::same_content(same_stem, &part.file))
    };
    let parts_that = |test: &dyn Fn(&Object) -> bool| -> Vec<usize> {
        process
            .libtorch_parts()
            .filter(|(_, part)| test(part))
            .map(|(index, _)| index)
            .collect()
    };
    let alternative = |(found_by, path): &(FoundBy, PathBuf)| {
        let folder = paths::folder_of(path);
        let mut parts = process
            .objects
            .iter()
            .filter(|object| catalog::is_torch(&object.stem));
        Alternative {
            found_by: *found_by,
            folder: folder.to_owned(),
            has_same_files: parts.all(|part| has_identical_copy_in(folder, part)),
        }
    };
    let is_from_other_install = |part: &Object| {
        Some(part.folder()) != gpu_folder
            && process.main_part().is_some_and(|main| {
                !is_in_same_install(part, main) && !is_in_same_install(main, part)
            })
    };
    let hides_another = |&index: &usize| {
        !process.unbound.is_empty()
            && process.objects[index].found_by.is_environment()
            && !loader.alternatives(index).is_empty()
    };
    Copies {
        not_as_linked: parts_that(&|part| {
            linked.is_some_and(|linked| !has_identical_copy_in(linked, part))
        }),
        from_other_install: parts_that(&is_from_other_install),
        alternatives: alternatives.iter().map(alternative).collect(),
        hiding_another: (0..process.objects.len()).filter(hides_another).collect(),
    }
}

/// Whether two libraries belong to one install. In a symlink farm only their paths share a folder, and a hard link to a
/// library of the install may be in any folder.
fn is_in_same_install(part: &Object, other: &Object) -> bool {
    part.folder() == other.folder()
        || paths::folder_of(&part.file) == paths::folder_of(&other.file)
        || files::same_file(
            &part.file,
            &other.path.with_file_name(paths::name_of(&part.path)),
        )
}
