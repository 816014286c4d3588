//! A statically linked libtorch, which shows only in the binary's own bytes.

use std::path::Path;

use super::Expectation;
use crate::binary::{Binary, Budget, MappedFile, archive};
use crate::catalog::{self, Backend};
use crate::diagnostic::{Code, Diagnostic};
use crate::install::LibraryFolder;
use crate::loader::Image;
use crate::paths;
use crate::settings::BackendChoice;

/// None if the binary holds no libtorch.
pub(super) fn judge(image: &Image, expectation: &Expectation) -> Option<Vec<Diagnostic>> {
    let (program, name) = (&image.objects[0].binary, image.objects[0].file_name());
    let Some(linked) = &expectation.linked else {
        if expectation.backend == BackendChoice::Auto
            || !has_type(program, catalog::STATIC_CORE_MARKER)
        {
            return None;
        }
        let has = |backend: &Backend| {
            expectation.backend.accepts(*backend)
                && has_type(program, backend.facts().static_marker)
        };
        let lacking = expectation.backend.demands_gpu() && !Backend::ALL.iter().any(has);
        return Some(
            lacking
                .then(|| absent(&name, "torch_cuda"))
                .into_iter()
                .collect(),
        );
    };
    let archives = LibraryFolder::archives(linked, image.platform.os);
    let backend = archives
        .backend()
        .filter(|&backend| expectation.is_static && expectation.backend.accepts(backend))?;
    let has_core = || {
        archives
            .core_libraries()
            .any(|archive| has_names_of(program, archive))
    };
    if !has_type(program, catalog::STATIC_CORE_MARKER) && !has_core() {
        return None;
    }
    let (facts, libraries) = (backend.facts(), archives.backend_libraries(backend));
    if has_type(program, facts.static_marker) {
        return Some(Vec::new());
    }
    let holds_marker = |archive: &&Path| {
        MappedFile::open(archive, &Budget::default()).is_ok_and(|source| {
            source
                .find(0..u64::MAX, facts.static_marker.as_bytes())
                .is_some()
        })
    };
    // Other names from the archive do not show that the part which registers it was linked.
    if libraries.iter().any(holds_marker) {
        return Some(vec![absent(&name, facts.library)]);
    }
    let unseen = libraries.iter().find(|archive| !has_names_of(program, archive)).map(|archive| {
        let library = paths::name_of(archive).display();
        let message =
            format!("no sign of {library} is in {name}, but this archive has no marker that always survives linking");
        Diagnostic::warning(Code::VerificationUnavailable, message, whole_archive(facts.library))
    });
    Some(unseen.into_iter().collect())
}

fn absent(program: &str, library: &str) -> Diagnostic {
    let message = format!("{program} holds a static libtorch without the code of {library}");
    Diagnostic::error(Code::BackendNotLinked, message, whole_archive(library))
}

fn whole_archive(library: &str) -> String {
    format!(
        "link the whole archive, and then the GPU libraries that it needs:\ncargo:rustc-link-lib=static:+whole-archive,-bundle={library}"
    )
}

fn has_type(program: &Binary, type_name: &str) -> bool {
    program.find_constant(&format!("{type_name}\0")).is_some()
}

/// Whether the program's symbol table names one of the archive's first definitions.
fn has_names_of(program: &Binary, archive: &Path) -> bool {
    let mut names = archive::defined_symbols(archive, 256).unwrap_or_default();
    // Any C++ code may define the standard library's templates and the unwinder's references.
    let shared: [&[u8]; 7] = [
        b"_ZSt",
        b"_ZNS",
        b"_ZNKS",
        b"_ZTIS",
        b"_ZTSS",
        b"_ZN9__gnu_cxx",
        b"DW.ref.",
    ];
    names.retain(|name| !shared.iter().any(|start| name.starts_with(start)));
    let found = |name: &Vec<u8>| {
        program
            .file()
            .find(0..u64::MAX, &[name, &b"\0"[..]].concat())
    };
    names.iter().take(4).find_map(found).is_some()
}
