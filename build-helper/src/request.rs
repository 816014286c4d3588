//! The request that a build script makes.

use torch_link_guard_core::choices::Verify;
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::request::{Call, Mode, Request, Stage, Subject, Surroundings};
use torch_link_guard_core::settings::Settings;

use crate::cargo::Build;
use crate::error::Error;
use crate::linker::Linker;

pub fn request(build: &Build, settings: Settings, mode: Mode) -> Result<Request, Error> {
    let settings = settings
        .overridden_by(build.environment)?
        .validated(&build.manifest_dir, build.target.platform)?;
    let subject = Subject::Install {
        project: build.project(),
        target: build.target,
    };
    let call = Call {
        mode,
        is_library: build.is_library,
        profile_dir: build.profile_dir().map(Into::into),
    };
    Ok(Request {
        stage: Stage::BuildScript(call),
        ..Request::new(subject, settings)
    })
}

pub fn surroundings(build: &Build, linker: &Linker, settings: &Settings) -> Surroundings {
    let mut surroundings = Surroundings {
        toolchain_sysroot: settings
            .sysroot
            .is_none()
            .then(|| linker.cross_sysroot(build))
            .flatten(),
        assumed_folders: linker.rpath.clone(),
        ..Surroundings::default()
    };
    let conventions = build.target.platform.os.conventions();
    let is_cross = settings.sysroot.is_some() || surroundings.toolchain_sysroot.is_some();
    // Staged DLLs come before the library path, and PATH changes too often to track.
    if conventions.rpath.is_some() && !is_cross && settings.verify != Verify::Off {
        build.environment.get(conventions.library_path.0);
        surroundings.shell = Os::HOST.system().shell(build.environment);
    }
    surroundings
}
