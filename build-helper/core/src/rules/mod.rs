//! Facts in, diagnostics out.

mod backend;
mod cuda;
pub mod deployment;
mod embedded;
pub mod install;
mod loading;
mod runtime;
pub mod shadowing;
mod symbols;

use std::path::PathBuf;

use crate::catalog;
use crate::diagnostic::{Diagnostic, listed};
use crate::install::search::Candidate;
use crate::loader::{BlindSpot, Image, Object, Timing, Unbound};
use crate::settings::BackendChoice;

/// What a binary is judged against.
#[derive(Clone, Debug, Default)]
pub struct Expectation {
    pub backend: BackendChoice,
    /// The folder of the libtorch that it was linked with. Only a build knows it.
    pub linked: Option<PathBuf>,
    pub is_static: bool,
    /// Further libraries that must be loaded at start.
    pub keep: Vec<PathBuf>,
    /// Folders in which the guard looked for missing libraries, beyond the loader's own.
    pub also_searched: Vec<Candidate>,
}

impl Expectation {
    fn is_build(&self) -> bool {
        self.linked.is_some()
    }
}

pub fn judge_image(
    image: &Image,
    unbound: &[Unbound],
    expectation: &Expectation,
) -> Vec<Diagnostic> {
    let mut found: Vec<Diagnostic> = loading::blind_spot(image).into_iter().collect();
    if matches!(image.blind_spot, Some(BlindSpot::UnknownLoader(_))) {
        return found;
    }
    let uses_libtorch = image
        .objects
        .iter()
        .any(|object| catalog::is_torch(&object.stem))
        || image
            .failures
            .iter()
            .any(|failure| catalog::is_torch(&failure.stem));
    if !uses_libtorch {
        match embedded::judge(image, expectation) {
            Some(of_static_libtorch) => found.extend(of_static_libtorch),
            None if expectation.is_build() => return Vec::new(),
            None => found.extend(backend::libtorch_not_linked(image, expectation)),
        }
    }
    // With the wrong libtorch loaded, whatever else is amiss only follows from that.
    if let Some(shadowed) = shadowing::judge(image, expectation) {
        let is_fatal = shadowed.is_error();
        found.push(shadowed);
        if is_fatal {
            return found;
        }
    }
    found.extend(backend::judge(image, expectation));
    found.extend(loading::judge(image, expectation));
    found.extend(runtime::judge(image));
    let of_cuda = cuda::judge(image, expectation);
    let has_wrong_cudnn = of_cuda.iter().any(|found| {
        found.is_error() && found.code == crate::diagnostic::Code::CudnnVersionMismatch
    });
    found.extend(of_cuda);
    found.extend(symbols::judge(image, unbound, has_wrong_cudnn));
    found
}

/// The library that stands for the libtorch in a process.
pub fn loaded_libtorch(image: &Image) -> Option<&Object> {
    catalog::CORE_LIBRARIES
        .iter()
        .find_map(|stem| image.with_stem(stem))
}

/// Such as `app -> libtorch_cuda.so`.
fn chain(image: &Image, index: usize) -> String {
    let mut names: Vec<String> = image
        .lineage(index)
        .iter()
        .map(|object| object.file_name())
        .collect();
    if names.len() > 8 {
        names.splice(3..names.len() - 3, ["...".to_owned()]);
    }
    names.join(" -> ")
}

/// Such as `/opt/lib/libc10.so, found through RPATH of app`.
fn provenance(image: &Image, object: &Object) -> String {
    let rule = object.found_by.title(image.platform.os);
    match object.search_path_owner {
        Some(owner) => {
            format!(
                "{}, found through {rule} of {}",
                object.path.display(),
                image.objects[owner].file_name()
            )
        }
        None => format!("{}, found through {rule}", object.path.display()),
    }
}

fn is_loaded_at_start(image: &Image, stem: &str) -> bool {
    image
        .objects
        .iter()
        .any(|object| object.stem == stem && object.timing == Timing::Start)
}

fn few<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    listed(items, 3)
}

/// The advice for a library of an install that is gone, damaged or of another release.
fn reinstall(image: &Image, stem: &str) -> Option<String> {
    let root = crate::install::Libtorch::root_of(loaded_libtorch(image)?.folder());
    let by_conda = || {
        let package = catalog::nvidia_component(stem)
            .map(|component| component.conda)
            .or(catalog::is_torch(stem).then_some("libtorch"))?;
        root.join("conda-meta").is_dir().then(|| {
            format!(
                "conda install --force-reinstall -p \"{}\" {package}",
                root.display()
            )
        })
    };
    crate::install::wheel::Wheel::at(root)
        .and_then(|wheel| wheel.repair(stem))
        .or_else(by_conda)
}
