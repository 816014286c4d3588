//! Is the GPU backend in the process?

use std::path::Path;

use super::{Expectation, is_loaded_at_start, loaded_libtorch, provenance};
use crate::binary::Binary;
use crate::catalog::{self, Backend};
use crate::diagnostic::{Code, Diagnostic};
use crate::install::LibraryFolder;
use crate::loader::{Image, Timing};
use crate::paths;
use crate::platform::Os;
use crate::settings::BackendChoice;

pub(super) fn judge(image: &Image, expectation: &Expectation) -> Vec<Diagnostic> {
    let failed = |stem: &str| {
        image
            .failures
            .iter()
            .any(|failure| failure.stem == stem && failure.timing == Timing::Start)
    };
    let dropped = |path: &Path| {
        let stem = catalog::stem(path.as_os_str());
        !is_loaded_at_start(image, &stem) && !failed(&stem)
    };
    let kept = expectation
        .keep
        .iter()
        .filter(|path| is_dropped_extra(image, path) && dropped(path));
    let mut found: Vec<Diagnostic> = kept
        .map(|path| not_linked(image, path, "its operators will be missing"))
        .collect();
    let core = loaded_libtorch(image);
    let backends = Backend::ALL.map(|backend| backend.facts().library);
    // An unread libtorch.so might have brought the backend in.
    let undecided = failed("torch") || backends.into_iter().any(failed) || expectation.is_static;
    let Some(folder) = core
        .map(|core| core.folder())
        .or(expectation.linked.as_deref())
        .filter(|_| !undecided)
    else {
        return found;
    };
    let folder = LibraryFolder::shared(folder, image.platform.os);
    let is_loaded = |backend: &Backend| is_loaded_at_start(image, backend.facts().library);
    let present = Backend::ALL
        .into_iter()
        .find(is_loaded)
        .or_else(|| folder.backend());
    match present.filter(|&backend| expectation.backend.accepts(backend)) {
        Some(backend) => {
            let consequence = format!("{} will not be available", backend.facts().title);
            let lost = folder
                .backend_libraries(backend)
                .into_iter()
                .find(|path| dropped(path));
            found.extend(lost.map(|path| not_linked(image, path, &consequence)));
        }
        None => {
            let place = core.map_or_else(
                || folder.path.display().to_string(),
                |core| provenance(image, core),
            );
            found.extend(
                wrong_backend(present, expectation.backend, image.platform.os)
                    .map(|found| found.with("libtorch", place)),
            );
        }
    }
    found
}

/// A kept library goes by its SONAME, which need not resemble its file's name.
fn is_dropped_extra(image: &Image, path: &Path) -> bool {
    let soname = Binary::open(path)
        .ok()
        .and_then(|binary| binary.linkage.soname);
    soname.is_none_or(|name| {
        image.named(&name).is_none() && !image.failures.iter().any(|failure| failure.name == name)
    })
}

fn not_linked(image: &Image, library: &Path, consequence: &str) -> Diagnostic {
    let name = paths::name_of(library).to_string_lossy();
    let anchor = Binary::open(library)
        .ok()
        .and_then(|binary| crate::install::anchor(&binary, &[]));
    let by_hand = match (image.platform.os, anchor) {
        (Os::Linux, Some(symbol)) => format!("-Wl,-u,{symbol},--no-as-needed,-l:{name}"),
        (Os::Linux, None) => {
            format!("-Wl,--no-as-needed,-l:{name}, before any other mention of it")
        }
        (Os::Windows, symbol) => {
            format!(
                "/INCLUDE:{} and its import library",
                symbol.as_deref().unwrap_or("ANY_EXPORT")
            )
        }
        (Os::Macos, _) => format!("-Wl,-needed_library,{}", library.display()),
    };
    let message = format!(
        "{} does not load {name}, so {consequence}",
        image.objects[0].file_name()
    );
    Diagnostic::error(
        Code::BackendNotLinked,
        message,
        format!("call torch_link_guard::link() in build.rs, or add this to your own link arguments:\n{by_hand}"),
    )
    .with("library", library.display())
    .with("cause", "no symbol refers to it, so the linker left it out")
}

/// For a libtorch that lacks the backend asked for, unless that is acceptable.
pub(super) fn wrong_backend(
    present: Option<Backend>,
    choice: BackendChoice,
    os: Os,
) -> Option<Diagnostic> {
    // On macOS the GPU code is part of libtorch_cpu.
    let excused = !choice.demands_gpu() || os == Os::Macos && choice == BackendChoice::Gpu;
    if excused || present.is_some_and(|backend| choice.accepts(backend)) {
        return None;
    }
    let message = match present {
        Some(backend) => {
            format!(
                "this libtorch is built for {}, but the backend asked for is {choice}",
                backend.facts().title
            )
        }
        None => "this libtorch has no GPU backend".to_owned(),
    };
    let hint = if os == Os::Windows {
        " (on Windows, plain `pip install torch` is CPU-only)"
    } else {
        ""
    };
    let fix = format!(
        "use a libtorch built for your GPU{hint},\nor accept this one with TORCH_LINK_GUARD_BACKEND=auto"
    );
    Some(Diagnostic::error(Code::LibtorchCpuOnly, message, fix))
}

pub(super) fn libtorch_not_linked(image: &Image, expectation: &Expectation) -> Option<Diagnostic> {
    // A missing library may be the one that needs libtorch.
    let is_whole = image
        .failures
        .iter()
        .all(|failure| failure.timing != Timing::Start);
    (is_whole && expectation.backend != BackendChoice::Auto).then(|| {
        let message = format!("{} does not use libtorch", image.objects[0].file_name());
        Diagnostic::error(
            Code::LibtorchNotLinked,
            message,
            "check the file that does, or pass --backend auto to check only that this one loads",
        )
    })
}
