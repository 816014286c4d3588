//! Are the CUDA libraries that would be loaded the right ones?

use super::{Expectation, loaded_libtorch, provenance, reinstall};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::install::{BuiltAgainst, Libtorch, nvidia};
use crate::loader::{Image, Object};
use crate::platform::Os;

pub(super) fn judge(image: &Image, expectation: &Expectation) -> Vec<Diagnostic> {
    let has_nvidia = image
        .with_stem("cudart")
        .or(image.with_stem("cudnn"))
        .is_some();
    let core = loaded_libtorch(image).filter(|_| has_nvidia);
    let built = core
        .map(|core| BuiltAgainst::read(Libtorch::root_of(core.folder())))
        .unwrap_or_default();
    let of_cudnn = mixed_cudnn(image).or_else(|| old_cudnn(image, &built));
    [
        stub_driver(image, expectation),
        of_cudnn,
        old_runtime(image, &built),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn stub_driver(image: &Image, expectation: &Expectation) -> Option<Diagnostic> {
    let stub = image.objects[1..]
        .iter()
        .find(|object| object.stem == "cuda" && nvidia::is_stub_driver(object))?;
    let fix = match stub.found_by {
        found_by if found_by.is_environment() => {
            format!(
                "remove {} from {}",
                stub.folder().display(),
                found_by.title(Os::Linux)
            )
        }
        _ if stub.folder().ends_with("stubs") => {
            format!(
                "keep {} out of every rpath and ld.so.conf",
                stub.folder().display()
            )
        }
        _ => format!(
            "delete {}; the real one comes with the NVIDIA driver",
            stub.path.display()
        ),
    };
    // A stub that is installed on the build machine does not travel with the binary.
    let is_local = expectation.is_build() && !stub.found_by.is_built_in();
    let found = Diagnostic::error(
        Code::DriverStub,
        "the CUDA toolkit's stub is loaded in place of the driver, so no GPU will be found",
        fix,
    );
    Some(
        found
            .with("loaded", provenance(image, stub))
            .at_most(if is_local {
                Severity::Warning
            } else {
                Severity::Error
            }),
    )
}

fn way_back(image: &Image, object: &Object, otherwise: String) -> String {
    if object.found_by.is_environment() {
        return format!(
            "remove {} from {}",
            object.folder().display(),
            object.found_by.title(image.platform.os)
        );
    }
    reinstall(image, &object.stem).unwrap_or(otherwise)
}

fn mixed_cudnn(image: &Image) -> Option<Diagnostic> {
    let mut known = nvidia::cudnn_parts(image).into_iter();
    let first = known.next()?;
    let other = known.find(|(_, version)| version.numbers() != first.1.numbers())?;
    let message = format!(
        "cuDNN's parts come from two releases, {} and {}",
        first.1, other.1
    );
    let intruder = if first.0.found_by.is_environment() {
        first.0
    } else {
        other.0
    };
    let fix = way_back(
        image,
        intruder,
        "install one whole cuDNN release, and remove the other's files".to_owned(),
    );
    let found = Diagnostic::error(Code::CudnnVersionMismatch, message, fix);
    Some(
        found
            .with("loaded", provenance(image, first.0))
            .with("and", provenance(image, other.0)),
    )
}

/// PyTorch's own rule: the same major version, and the same or a later minor one.
fn old_cudnn(image: &Image, built: &BuiltAgainst) -> Option<Diagnostic> {
    let (wanted, object) = (built.cudnn.as_ref()?, image.with_stem("cudnn")?);
    let found = nvidia::cudnn(image)?
        .version
        .filter(|found| found.major() != wanted.major() || found.series() < wanted.series())?;
    let message = format!("cuDNN {found} is loaded, but libtorch was built against {wanted}");
    let fix = way_back(
        image,
        object,
        format!(
            "install cuDNN {wanted} or a later {}.x, and build with CUDNN_HOME set to it",
            wanted.major()
        ),
    );
    Some(
        Diagnostic::error(Code::CudnnVersionMismatch, message, fix)
            .with("loaded", provenance(image, object)),
    )
}

/// An older runtime of the same major version works unless a newer feature is used.
fn old_runtime(image: &Image, built: &BuiltAgainst) -> Option<Diagnostic> {
    let (wanted, object) = (built.cuda.as_ref()?, image.with_stem("cudart")?);
    let found = nvidia::cuda_runtime(image)?
        .version
        .filter(|found| found.series() < wanted.series())?;
    let message =
        format!("the CUDA {found} runtime is loaded, but libtorch was built against {wanted}");
    let fix = way_back(
        image,
        object,
        format!("install CUDA {wanted} or later, and build with CUDA_HOME set to it"),
    );
    Some(
        Diagnostic::warning(Code::CudaVersionMismatch, message, fix)
            .with("loaded", provenance(image, object)),
    )
}
