//! How dyld turns an install name into a file.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::walk::Program;
use super::{Context, FoundBy, Image, Model, Step, below};
use crate::catalog;
use crate::paths;

pub struct Dyld {
    library_path: Vec<PathBuf>,
    /// The program's rpath, which every search ends with, leads into the shared cache.
    searches_cache: bool,
}

impl Dyld {
    pub(super) fn new(program: &Program, context: &Context) -> Self {
        let is_in_cache =
            |folder: &OsString| catalog::is_in_dyld_cache(&format!("{}/", folder.display()));
        Self {
            library_path: context
                .library_path
                .iter()
                .map(|folder| program.root.chosen(folder))
                .collect(),
            searches_cache: program.binary.linkage.rpath.iter().any(is_in_cache),
        }
    }
}

/// Expands a path that `holder` carries.
fn expand(image: &Image, holder: usize, path: &OsStr) -> PathBuf {
    let folder = |index: usize| paths::folder_of(&image.objects[index].file);
    below(path, "@loader_path", folder(holder))
        .or_else(|| below(path, "@executable_path", folder(0)))
        .unwrap_or_else(|| image.root.chosen(path))
}

impl Model for Dyld {
    fn steps<'a>(
        &'a self,
        image: &'a Image,
        requester: usize,
        name: &'a OsStr,
    ) -> Box<dyn Iterator<Item = Step> + 'a> {
        let leaf = paths::name_of(name.as_ref());
        let overriding = std::iter::once(Step::new(
            FoundBy::LibraryPath,
            self.library_path.as_slice(),
            leaf,
        ));
        let Some(relative) = below(name, "@rpath", Path::new("")) else {
            return Box::new(
                overriding.chain([Step::at(FoundBy::Path, &expand(image, requester, name))]),
            );
        };
        Box::new(
            overriding.chain(image.rpath_chain(requester).map(move |owner| {
                let folders: Vec<PathBuf> = image.objects[owner]
                    .binary
                    .linkage
                    .rpath
                    .iter()
                    .map(|folder| expand(image, owner, folder))
                    .collect();
                Step {
                    owner: Some(owner),
                    ..Step::new(FoundBy::Rpath, folders, relative.as_os_str())
                }
            })),
        )
    }

    fn supplies_unseen(&self, name: &OsStr) -> bool {
        let text = name.to_string_lossy();
        catalog::is_in_dyld_cache(&text)
            || self.searches_cache
                && text.starts_with("@rpath/")
                && catalog::is_apple_runtime(&catalog::stem(name))
    }
}
