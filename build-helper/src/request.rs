//! Builds the request that a build script passes to the pipeline.

use std::path::Path;

use torch_link_guard_core::request::{Call, Mode, Request, Stage, Subject, Surroundings};
use torch_link_guard_core::settings::choices::Verify;
use torch_link_guard_core::settings::{Settings, directive_text};
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Os;
#[cfg(feature = "model")]
use torch_link_guard_model::{Content, Depth, Model};

use crate::cargo::build::Build;
use crate::error::Failure;
use crate::hook::linker::Linker;

pub fn request(build: &Build, settings: Settings, mode: Mode) -> Result<Request, Failure> {
    for path in &settings.models {
        directive_text(path)?;
    }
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
        #[cfg(feature = "model")]
        models: read_models(build, &settings)?,
        stage: Stage::BuildScript(call),
        ..Request::new(subject, settings)
    })
}

/// Reads the models. The checksums of a model's weights are verified unless verification is off, or an earlier run of
/// this script has verified the same file.
#[cfg(feature = "model")]
fn read_models(build: &Build, settings: &Settings) -> Result<Vec<Model>, Failure> {
    let record = build.out_dir.join("torch-link-guard-sound-models");
    let line = |path: &Path, stamp: &Option<String>| format!("{path:?} {stamp:?}\n");
    let verified = files::read_text(&record).unwrap_or_default();
    let depth = |path: &Path| match settings.verify == Verify::Off
        || verified.contains(&line(path, &files::stamp(path)))
    {
        true => Depth::Code,
        false => Depth::Whole,
    };
    let models = torch_link_guard_core::checks::models::reading::read_all(&settings.models, depth)?;
    if settings.verify != Verify::Off && !models.is_empty() {
        let readable = models
            .iter()
            .filter(|model| !matches!(model.content, Content::Unreadable(_)));
        let lines = String::from_iter(readable.map(|model| line(&model.path, &model.stamp)));
        let _ = std::fs::write(record, lines);
    }
    Ok(models)
}

/// Collects what affects the library search besides the files: the shell, the sysroot and the rpath in the user's
/// flags.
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
