//! Detects a statically linked libtorch and its backend by searching the program's bytes.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Budget, MappedFile, archive};
use torch_link_guard_loader::{Loader, libraries};

use crate::catalog;
use crate::catalog::{Backend, ProcessExt};
use crate::facts::Facts;
use crate::install::LibraryFolder;
use crate::settings::choices::BackendChoice;

#[derive(Debug, Default)]
pub struct Embedded {
    /// The backends whose marker is in the program.
    pub marked: Vec<Backend>,
    /// The archives of a backend whose marker is absent. Only a build knows them.
    pub archives: Option<Archives>,
}

#[derive(Debug)]
pub struct Archives {
    pub backend: Backend,
    pub have_marker: bool,
    /// An archive none of whose symbols is in the program.
    pub unseen: Option<PathBuf>,
}

/// Returns `None` if the program contains no static libtorch, or if no rule would need to know.
pub fn read(loader: &Loader, facts: &Facts) -> Option<Embedded> {
    let program = loader
        .binary(0)
        .filter(|_| !loader.process().uses_shared_libtorch())?;
    let wanted = facts.required_backend();
    let is_marked = |backend: &Backend| {
        wanted.accepts(*backend) && has_type_name(program, backend.names().static_marker)
    };
    let Some(linked) = facts.linked() else {
        let has_libtorch =
            wanted != BackendChoice::Auto && has_type_name(program, catalog::STATIC_CORE_MARKER);
        return has_libtorch.then(|| Embedded {
            marked: Backend::ALL.into_iter().filter(is_marked).collect(),
            archives: None,
        });
    };
    let backend = linked
        .backend
        .filter(|&backend| linked.is_static && wanted.accepts(backend))?;
    let folder = LibraryFolder::archives(&linked.folder, program.platform.os);
    if !has_type_name(program, catalog::STATIC_CORE_MARKER)
        && !folder
            .core_libraries()
            .any(|archive| has_symbols_of(program, archive))
    {
        return None;
    } else if is_marked(&backend) {
        return Some(Embedded {
            marked: vec![backend],
            archives: None,
        });
    }
    let archives = folder.backend_libraries(backend);
    let contains_marker = |archive: &&Path| {
        let marker = backend.names().static_marker.as_bytes();
        MappedFile::open(archive, &Budget::default())
            .is_ok_and(|file| file.find(0..u64::MAX, marker).is_some())
    };
    let archives = Archives {
        backend,
        have_marker: archives.iter().any(contains_marker),
        unseen: archives
            .into_iter()
            .find(|archive| !has_symbols_of(program, archive))
            .map(Path::to_owned),
    };
    Some(Embedded {
        marked: Vec::new(),
        archives: Some(archives),
    })
}

/// Whether the program contains the name of a C++ type as a string constant.
fn has_type_name(program: &Binary, type_name: &str) -> bool {
    program.find_constant(&format!("{type_name}\0")).is_some()
}

/// Whether the program's symbol table names one of the archive's first definitions.
fn has_symbols_of(program: &Binary, archive: &Path) -> bool {
    let names = archive::defined_symbols(archive, 256).unwrap_or_default();
    let own = names
        .iter()
        .filter(|name| !libraries::is_shared_cxx_symbol(name));
    own.take(4).any(|name| {
        program
            .file()
            .find(0..u64::MAX, &[name, &b"\0"[..]].concat())
            .is_some()
    })
}
