//! The request that a build script makes.

use torch_link_guard_core::choices::Verify;
use torch_link_guard_core::model::{self, Depth};
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::request::{Call, Mode, Request, Stage, Subject, Surroundings};
use torch_link_guard_core::settings::{Settings, directive_text};

use crate::cargo::Build;
use crate::error::Error;
use crate::linker::Linker;

pub fn request(build: &Build, settings: Settings, mode: Mode) -> Result<Request, Error> {
    for path in &settings.models {
        directive_text(path)?;
    }
    let models = model::read_all(&settings.models, |_| Depth::Code)?;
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
        models,
        stage: Stage::BuildScript(call),
        ..Request::new(subject, settings)
    })
}

pub fn surroundings(build: &Build, linker: &Linker, settings: &Settings) -> Surroundings {
    let is_verified = settings.verify != Verify::Off;
    Surroundings {
        shell: if is_verified {
            Os::HOST.system().shell(build.environment)
        } else {
            Default::default()
        },
        toolchain_sysroot: settings
            .sysroot
            .is_none()
            .then(|| linker.cross_sysroot(build))
            .flatten(),
        assumed_folders: linker.rpath.clone(),
        ..Surroundings::default()
    }
}
