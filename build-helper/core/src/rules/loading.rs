//! Libraries that cannot be found or used.

use std::path::{Path, PathBuf};

use super::{Expectation, chain, reinstall};
use crate::diagnostic::{Code, Diagnostic, Severity, listed};
use crate::loader::{BlindSpot, Cause, Failure, FoundBy, Image, Step, Timing};
use crate::paths;
use crate::platform::Os;
use crate::version::Version;
use crate::{catalog, files};

const MOST_REPORTED: usize = 40;

pub(super) fn blind_spot(image: &Image) -> Option<Diagnostic> {
    let (message, fix) = match image.blind_spot.as_ref()? {
        BlindSpot::UnknownLoader(loader) => (
            format!(
                "nothing was verified: the program is loaded by {}, and only glibc's loader is modelled",
                loader.display()
            ),
            "build for a glibc target, as the official libtorch needs, or test by running the program",
        ),
        BlindSpot::NoSystemLibraries => (
            format!(
                "the system libraries of {} are not on this machine, so their part was not verified",
                image.platform
            ),
            "name a copy of the target's files with --sysroot or TORCH_LINK_GUARD_SYSROOT",
        ),
    };
    Some(Diagnostic::warning(
        Code::VerificationUnavailable,
        message,
        fix,
    ))
}

pub(super) fn judge(image: &Image, expectation: &Expectation) -> Vec<Diagnostic> {
    let counts = |failure: &&Failure| match failure.timing {
        Timing::Start => true,
        Timing::OnDemand => !catalog::is_driver(&failure.stem),
        Timing::Optional => false,
    };
    // Libraries that are missing together have one cause.
    let family = |failure: &Failure| match failure.cause {
        Cause::Missing { .. } if catalog::is_torch(&failure.stem) => {
            Some((failure.timing, "torch"))
        }
        Cause::Missing { .. } => catalog::nvidia_component(&failure.stem)
            .map(|component| (failure.timing, component.wheel)),
        Cause::Invalid { .. } => None,
    };
    let mut groups: Vec<Vec<&Failure>> = Vec::new();
    for failure in image.failures.iter().filter(counts).take(MOST_REPORTED) {
        match groups
            .iter_mut()
            .find(|group| family(failure).is_some() && family(group[0]) == family(failure))
        {
            Some(group) => group.push(failure),
            None => groups.push(vec![failure]),
        }
    }
    let report = |group: &Vec<&Failure>| {
        let mut found = match &group[0].cause {
            Cause::Invalid { path, reason } => invalid(image, group[0], path, reason),
            Cause::Missing { searched } => missing(image, group, searched, expectation),
        };
        let label = if found.code == Code::CompanionMissing {
            "opened by"
        } else {
            "needed by"
        };
        found
            .evidence
            .insert(0, (label, chain(image, group[0].requester)));
        found.at_most(severity(image, group[0], expectation))
    };
    groups.iter().map(report).collect()
}

fn severity(image: &Image, failure: &Failure, expectation: &Expectation) -> Severity {
    let is_known =
        |stem: &str| catalog::is_torch(stem) || catalog::nvidia_component(stem).is_some();
    // A program may well check for a delay-loaded DLL before it calls it.
    let maybe_unused = image.platform.os != Os::Linux
        && failure.timing == Timing::OnDemand
        && !is_known(&failure.stem);
    let belongs_to_machine = catalog::is_driver(&failure.stem) && expectation.is_build();
    if maybe_unused || belongs_to_machine {
        Severity::Warning
    } else {
        Severity::Error
    }
}

fn invalid(image: &Image, failure: &Failure, path: &Path, reason: &str) -> Diagnostic {
    let is_in_install = super::loaded_libtorch(image).is_some_and(|core| {
        let site = core.folder().ancestors().nth(2).unwrap_or(core.folder());
        files::real(path).starts_with(site)
    });
    let fix = reinstall(image, &failure.stem).filter(|_| is_in_install);
    let fix = fix.unwrap_or_else(|| {
        format!(
            "replace that file with a whole library for {}, or remove it if another copy should be found",
            image.platform
        )
    });
    let message = format!(
        "{} cannot be loaded: {reason}",
        failure.name.to_string_lossy()
    );
    Diagnostic::error(Code::LibraryInvalid, message, fix).with(
        "file",
        files::real(paths::folder_of(path))
            .join(paths::name_of(path))
            .display(),
    )
}

fn missing(
    image: &Image,
    group: &[&Failure],
    searched: &[Step],
    expectation: &Expectation,
) -> Diagnostic {
    let (failure, names) = (
        group[0],
        listed(
            group.iter().map(|failure| failure.name.to_string_lossy()),
            12,
        ),
    );
    if catalog::is_driver(&failure.stem) {
        let message = format!("{names} is needed at start, and no NVIDIA driver is installed here");
        return Diagnostic::error(
            Code::DriverMissing,
            message,
            "install the driver, or start the container with --gpus all",
        );
    }
    let fix =
        reinstall(image, &failure.stem).unwrap_or_else(|| advice(image, failure, expectation));
    let mut found = match (
        other_release(failure, searched, expectation),
        failure.timing,
    ) {
        (Some((code, other)), _) => Diagnostic::error(
            code,
            format!("{names} is needed, but another major version is installed"),
            fix,
        )
        .with("found", other.display()),
        (None, Timing::Start) => Diagnostic::error(
            Code::LibraryNotFound,
            format!("{names} cannot be loaded"),
            fix,
        ),
        (None, _) => Diagnostic::error(
            Code::CompanionMissing,
            format!("{names} cannot be loaded, so the program will start and then fail in use"),
            fix,
        ),
    };
    found = found.with("searched", describe(image, searched));
    let mut sources: Vec<&str> = expectation
        .also_searched
        .iter()
        .map(|candidate| candidate.source)
        .collect();
    sources.dedup();
    if sources.is_empty() {
        found
    } else {
        found.with("also", sources.join(", "))
    }
}

fn describe(image: &Image, searched: &[Step]) -> String {
    let os = image.platform.os;
    let tried = searched
        .iter()
        .filter(|step| !step.folders.is_empty() || step.found_by == FoundBy::Cache);
    let describe = |step: &Step| {
        let owner = step
            .owner
            .map(|owner| format!(" of {}", image.objects[owner].file_name()))
            .unwrap_or_default();
        match (step.found_by, &step.folders[..]) {
            (FoundBy::Path | FoundBy::Interpreter, [folder]) => folder.display().to_string(),
            (FoundBy::Cache | FoundBy::SystemFolder, _) => step.found_by.title(os).to_owned(),
            (_, [folder]) => format!("{}{owner} ({})", step.found_by.title(os), folder.display()),
            (_, folders) => format!(
                "{}{owner} ({} folders)",
                step.found_by.title(os),
                folders.len()
            ),
        }
    };
    Some(listed(tried.map(describe), 8))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "nowhere: no rpath is set".to_owned())
}

/// The same CUDA or cuDNN library under another major version, in a folder that was searched.
fn other_release(
    failure: &Failure,
    searched: &[Step],
    expectation: &Expectation,
) -> Option<(Code, PathBuf)> {
    let code = match failure.stem.as_str() {
        "cudnn" => Code::CudnnVersionMismatch,
        "cudart" => Code::CudaVersionMismatch,
        _ => return None,
    };
    let major = |name: &str| {
        Some(
            Version::after(name, ".so.")
                .or_else(|| Version::after(name, "64_"))?
                .major(),
        )
    };
    let wanted = major(&failure.name.to_string_lossy())?;
    let candidates = expectation
        .also_searched
        .iter()
        .map(|candidate| &candidate.folder);
    searched
        .iter()
        .flat_map(|step| step.folders.iter())
        .chain(candidates)
        .take(256)
        .find_map(|folder| {
            let differs = |name: &std::ffi::OsString| {
                catalog::stem(name) == failure.stem
                    && major(&name.to_string_lossy()).is_some_and(|other| other != wanted)
            };
            files::names_in(folder)
                .into_iter()
                .find(differs)
                .map(|name| (code, folder.join(name)))
        })
}

fn advice(image: &Image, failure: &Failure, expectation: &Expectation) -> String {
    let (os, stem) = (image.platform.os, failure.stem.as_str());
    let requester = &image.objects[failure.requester];
    let variable = os.library_path_variable();
    // A DT_RUNPATH would lose to the library path, and would not serve libtorch's own dependencies.
    let flag = if os == Os::Linux {
        "-Wl,--disable-new-dtags,-rpath"
    } else {
        "-Wl,-rpath"
    };
    let by_hand = match (os, &expectation.linked) {
        (Os::Windows, _) => format!("copy it beside {}", image.objects[0].file_name()),
        (_, Some(linked)) if catalog::is_torch(stem) => {
            format!("link with {flag},{}", linked.display())
        }
        (Os::Linux, _) if failure.requester != 0 && requester.binary.linkage.runpath.is_some() => {
            format!(
                "put it in the RUNPATH of {}, which ignores the program's rpath",
                requester.file_name()
            )
        }
        _ => format!("link with {flag},FOLDER"),
    };
    let at_run_time = if expectation.is_build() {
        String::new()
    } else {
        format!(",\nor put its folder on {variable}")
    };
    if catalog::is_torch(stem) && catalog::is_torch(&requester.stem) {
        format!(
            "reinstall libtorch: the copy in {} is incomplete",
            requester.folder().display()
        )
    } else if let Some(folder) =
        relative_rpath(image).filter(|_| catalog::is_torch(stem) && !expectation.is_build())
    {
        format!(
            "put libtorch's libraries in {folder}, where this program looks for them{at_run_time}"
        )
    } else if catalog::is_torch(stem) {
        format!("call torch_link_guard::link() in build.rs,\nor {by_hand}{at_run_time}")
    } else if catalog::nvidia_component(stem).is_some() {
        let (what, variable) = if catalog::is_cudnn(stem) {
            ("cuDNN", "CUDNN_HOME")
        } else {
            ("the CUDA library", "CUDA_HOME")
        };
        format!(
            "install {what} that has {}, and build with {variable} set to its prefix{at_run_time}",
            failure.name.to_string_lossy()
        )
    } else if let Some(package) = catalog::distribution_package(stem).filter(|_| os == Os::Linux) {
        format!("install it from your distribution (on Debian and Ubuntu: apt install {package})")
    } else if catalog::msvc_runtime(stem).is_some() {
        "install the Microsoft Visual C++ Redistributable; the debug runtime comes only with Visual Studio".to_owned()
    } else if expectation.is_build() && failure.requester != 0 {
        format!("install it and name its folder in TORCH_LINK_GUARD_SEARCH,\nor {by_hand}")
    } else {
        format!("install it, or {by_hand}{at_run_time}")
    }
}

/// The first folder that a relocatable program names relative to itself.
fn relative_rpath(image: &Image) -> Option<String> {
    let program = &image.objects[0];
    program
        .binary
        .linkage
        .search_path()
        .iter()
        .find_map(|entry| {
            let rest = entry
                .to_str()?
                .strip_prefix(image.platform.os.origin_token())?;
            Some(format!(
                "{}{rest}",
                paths::folder_of(&program.file).display()
            ))
        })
}
