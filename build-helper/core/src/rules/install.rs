//! Does a libtorch suit the target, the settings and the project's torch-sys?

use std::path::Path;

use super::backend::wrong_backend;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::environment::Environment;
use crate::install::{Libtorch, Project};
use crate::platform::{Os, Platform, Target, Toolchain};
use crate::settings::Settings;
use crate::{catalog, files};

/// A target for which no libtorch exists at all.
pub fn unsupported_target(target: Target) -> Option<Diagnostic> {
    (target.toolchain == Toolchain::Mingw).then(|| {
        let message =
            "windows-gnu targets cannot use libtorch: it is built with MSVC, whose C++ ABI MinGW does not share";
        let triple = format!("{}-pc-windows-msvc", target.platform.cpu);
        Diagnostic::error(
            Code::WrongPlatform,
            message,
            format!("rustup target add {triple}, and build with --target {triple}"),
        )
    })
}

/// A libtorch that cannot be linked for this target, which makes every other question moot.
pub fn wrong_platform(libtorch: &Libtorch, target: Target) -> Option<Diagnostic> {
    let own = Platform {
        os: libtorch.os,
        cpu: libtorch.cpu.unwrap_or(target.platform.cpu),
    };
    let found = if !own.may_be(target.platform) {
        let message = format!(
            "this libtorch is for {own}, but the target is {}",
            target.platform
        );
        Diagnostic::error(
            Code::WrongPlatform,
            message,
            format!(
                "set LIBTORCH to a build for {}, or choose the matching --target",
                target.platform
            ),
        )
    } else if target.toolchain == Toolchain::Musl && libtorch.uses_glibc {
        let fix = format!(
            "build with --target {}-unknown-linux-gnu",
            target.platform.cpu
        );
        Diagnostic::error(
            Code::WrongPlatform,
            "this libtorch needs glibc, but the target uses musl",
            fix,
        )
    } else {
        return None;
    };
    Some(found.with("libtorch", place(libtorch)))
}

pub fn judge(
    libtorch: &Libtorch,
    project: &Project,
    settings: &Settings,
    environment: &Environment,
) -> Vec<Diagnostic> {
    let checks = [
        wrong_backend(libtorch.backend, settings.backend, libtorch.os),
        conflict(libtorch, environment),
        missing_headers(libtorch, project),
        version(libtorch, project, environment),
        abi(libtorch, project, environment),
    ];
    checks
        .into_iter()
        .flatten()
        .map(|found| found.with("libtorch", place(libtorch)))
        .collect()
}

fn place(libtorch: &Libtorch) -> String {
    format!(
        "{}, chosen by {}",
        libtorch.root.display(),
        libtorch.chosen_by
    )
}

fn conflict(libtorch: &Libtorch, environment: &Environment) -> Option<Diagnostic> {
    if libtorch.include_root != libtorch.root {
        let (headers, libraries) = (
            Libtorch::version_at(&libtorch.include_root)?,
            libtorch.version.as_ref()?,
        );
        let message =
            format!("the headers are from libtorch {headers}, and the libraries from {libraries}");
        let found = Diagnostic::error(
            Code::LibtorchConflict,
            message,
            "unset LIBTORCH_INCLUDE and LIBTORCH_LIB, or point them and LIBTORCH at one install",
        );
        return (headers.series() != libraries.series())
            .then(|| found.with("headers", libtorch.include_root.display()));
    }
    let ignored = environment
        .path("LIBTORCH")
        .filter(|root| !files::same_file(root, &libtorch.root))?;
    let overridden = environment.get("LIBTORCH_USE_PYTORCH").is_some();
    let (message, fix) = if overridden {
        (
            "LIBTORCH is ignored, because LIBTORCH_USE_PYTORCH is set (even 0 counts as on)",
            "unset one of the two",
        )
    } else {
        (
            "torch-sys links another libtorch than LIBTORCH names",
            "cargo clean -p torch-sys",
        )
    };
    let is_same = files::same_file(&Path::new(&ignored).join("lib"), &libtorch.lib_dir);
    (!is_same).then(|| {
        Diagnostic::warning(Code::LibtorchConflict, message, fix)
            .with("LIBTORCH", ignored.display())
    })
}

fn missing_headers(libtorch: &Libtorch, project: &Project) -> Option<Diagnostic> {
    let header = libtorch
        .include_root
        .join("include/torch/csrc/api/include/torch/torch.h");
    (project.torch_sys.is_some() && !header.exists()).then(|| {
        let fix = "install libtorch with its headers, or name their prefix in LIBTORCH_INCLUDE";
        Diagnostic::warning(
            Code::LibtorchNotFound,
            "this libtorch has no headers, which torch-sys needs",
            fix,
        )
        .with("looked for", header.display())
    })
}

fn version(
    libtorch: &Libtorch,
    project: &Project,
    environment: &Environment,
) -> Option<Diagnostic> {
    let (torch_sys, found) = (project.torch_sys.as_ref()?, libtorch.version.as_ref()?);
    let bypassed = environment.get("LIBTORCH_BYPASS_VERSION_CHECK").is_some();
    let wanted = catalog::libtorch_for_torch_sys(&torch_sys.version)
        .filter(|wanted| !bypassed && wanted.numbers() != found.numbers())?;
    let releases = (13..100).map(|minor| crate::version::Version::new(0, minor, 0));
    let matching = releases.into_iter().find(|release| {
        catalog::libtorch_for_torch_sys(release).is_some_and(|own| own.series() == found.series())
    });
    let other_way = matching
        .filter(|release| release.series() != torch_sys.version.series())
        .map(|release| format!(",\nor depend on tch 0.{}", release.series().1));
    let fix = format!(
        "use libtorch {wanted} (pip install torch=={wanted}){},\nor try your luck with LIBTORCH_BYPASS_VERSION_CHECK=1",
        other_way.unwrap_or_default()
    );
    let message = format!(
        "torch-sys {} is written for libtorch {wanted}, but this is {found}",
        torch_sys.version
    );
    let is_certain = wanted.series() != found.series() && !torch_sys.from_git;
    let found = Diagnostic::error(Code::VersionMismatch, message, fix)
        .with("lock file", torch_sys.lockfile.display());
    Some(found.at_most(if is_certain {
        Severity::Error
    } else {
        Severity::Warning
    }))
}

fn abi(libtorch: &Libtorch, project: &Project, environment: &Environment) -> Option<Diagnostic> {
    if libtorch.os == Os::Windows && libtorch.debug == Some(true) {
        let message = "this is a debug build of libtorch, but Rust links the release C runtime in every profile";
        return Some(Diagnostic::error(
            Code::AbiMismatch,
            message,
            "use the release build of libtorch",
        ));
    }
    // torch-sys asks Python for the ABI, and otherwise assumes the new one.
    let is_new = libtorch
        .cxx11_abi
        .filter(|_| environment.get("LIBTORCH_USE_PYTORCH").is_none())?;
    let setting = environment.get("LIBTORCH_CXX11_ABI");
    if setting.is_none_or(|value| value != "0") == is_new {
        return None;
    }
    let word = |is_new: bool| if is_new { "new" } else { "old" };
    let message = format!(
        "this libtorch has the {} C++ ABI, but torch-sys would compile for the {} one",
        word(is_new),
        word(!is_new)
    );
    let found = Diagnostic::error(
        Code::AbiMismatch,
        message,
        format!("set LIBTORCH_CXX11_ABI={}", u8::from(is_new)),
    );
    Some(
        found.at_most(if setting.is_some() || project.torch_sys.is_some() {
            Severity::Error
        } else {
            Severity::Note
        }),
    )
}
