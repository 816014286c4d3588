//! The builder.

use std::path::PathBuf;

use torch_link_guard_core::request::Mode;
use torch_link_guard_core::settings::messages::InvalidValue;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Setting, Settings, choices};
use torch_link_guard_loader::environment::Environment;

use crate::enums::{Backend, Code, Rpath, Trial, Verify};
use crate::error::{Error, Failure};
use crate::libtorch::Libtorch;
use crate::run::{self, IfUnset};

/// The guard's options. A method beats the manifest's `[package.metadata.torch-link-guard]`, and the
/// variable named with it beats the method.
///
/// A bad value is reported by the final call, before anything is printed:
///
/// ```
/// use torch_link_guard::{Code, Guard};
///
/// let error = Guard::new().gpu("RTX 4099").try_link().unwrap_err();
/// assert_eq!(error.codes(), [Code::InvalidSetting]);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing happens until `link` or `verify` is called"]
pub struct Guard {
    settings: Settings,
    /// Values that came as text, each with its name in a message.
    unparsed: Vec<(&'static Setting<Settings>, &'static str, String)>,
}

impl Guard {
    /// The defaults, as in [`link`](crate::link()).
    pub fn new() -> Self {
        Self::default()
    }

    /// The backend to keep and require. `TORCH_LINK_GUARD_BACKEND`.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.settings.backend = backend.into_core();
        self.named(&settings::BACKEND)
    }

    /// A further shared library to keep and verify, by its path, or by the name of a package
    /// beside libtorch, such as `torchvision`. `TORCH_LINK_GUARD_KEEP`.
    pub fn keep(mut self, library: impl Into<PathBuf>) -> Self {
        self.settings.keep.push(library.into());
        self.named(&settings::KEEP)
    }

    /// A TorchScript file or AOTInductor package that the program loads. The guard keeps the
    /// libraries that provide its operators, and fails the build if it could not be loaded.
    /// May be repeated. `TORCH_LINK_GUARD_MODEL`.
    pub fn model(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.models.push(file.into());
        self.named(&settings::MODEL)
    }

    /// A folder or prefix to try first for libraries that libtorch cannot find alone.
    /// `TORCH_LINK_GUARD_SEARCH`.
    pub fn search(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.search.push(folder.into());
        self.named(&settings::SEARCH)
    }

    /// Where the binary looks for libtorch. `TORCH_LINK_GUARD_RPATH`.
    pub fn rpath(mut self, rpath: Rpath) -> Self {
        self.settings.rpath = rpath.into_core();
        self.named(&settings::RPATH)
    }

    /// What a failed check does. `TORCH_LINK_GUARD_VERIFY`.
    pub fn verification(mut self, verify: Verify) -> Self {
        self.settings.verify = verify.into_core();
        self.named(&settings::VERIFY)
    }

    /// What really runs once the files have passed their checks. `TORCH_LINK_GUARD_TRIAL`.
    pub fn trial(mut self, level: Trial) -> Self {
        self.settings.trial = level.into_core();
        self.named(&settings::TRIAL)
    }

    /// Silences one kind of problem. `TORCH_LINK_GUARD_ALLOW`.
    pub fn allow(mut self, code: Code) -> Self {
        self.settings.allow.push(code.into_core());
        self.named(&settings::ALLOW)
    }

    /// A GPU that the program must run on, as `RTX 3060`, `sm_86` or `8.6`. `TORCH_LINK_GUARD_GPU`.
    pub fn gpu(self, architecture: impl Into<String>) -> Self {
        self.parse_later(&settings::GPU, "the GPU", architecture.into())
    }

    /// The oldest NVIDIA driver that the program must run on, such as `535.104`.
    /// `TORCH_LINK_GUARD_DRIVER`.
    pub fn driver(self, version: impl Into<String>) -> Self {
        self.parse_later(&settings::DRIVER, "the driver", version.into())
    }

    /// The root folder of the target system, for a cross build. `TORCH_LINK_GUARD_SYSROOT`.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.sysroot = Some(folder.into());
        self.named(&settings::SYSROOT)
    }

    /// On MSVC targets, verifies each final file instead of a probe link. This alters the `PATH`
    /// of the compiler and of `cargo run`. `TORCH_LINK_GUARD_MSVC_HOOK`.
    pub fn msvc_hook(mut self, enabled: bool) -> Self {
        self.settings.msvc_hook = enabled;
        self.named(&settings::MSVC_HOOK)
    }

    /// Like [`link`](crate::link()), and returns what was found. None under `DOCS_RS`, where tch is
    /// switched off, and where no libtorch is set: that is an error only for a link that needs one.
    pub fn link(self) -> Option<Libtorch> {
        self.run_or_exit(Mode::Link)
    }

    /// Like [`link_for_dependents`](crate::link_for_dependents), and returns what [`link`](Self::link) does.
    pub fn link_for_dependents(self) -> Option<Libtorch> {
        self.run_or_exit(Mode::Dependents)
    }

    /// Like [`verify`](crate::verify), and returns what [`link`](Self::link) does.
    pub fn verify(self) -> Option<Libtorch> {
        self.run_or_exit(Mode::Verify)
    }

    /// [`link`](Self::link) without the exit, and with an error where libtorch or a model is missing. After an
    /// error the link is unchanged, and the guard may be called again with other options.
    pub fn try_link(self) -> Result<Option<Libtorch>, Error> {
        self.run(Mode::Link, IfUnset::Fail)
            .map_err(Failure::into_error)
    }

    /// [`link_for_dependents`](Self::link_for_dependents) in the manner of [`try_link`](Self::try_link).
    pub fn try_link_for_dependents(self) -> Result<Option<Libtorch>, Error> {
        self.run(Mode::Dependents, IfUnset::Fail)
            .map_err(Failure::into_error)
    }

    /// [`verify`](Self::verify) in the manner of [`try_link`](Self::try_link).
    pub fn try_verify(self) -> Result<Option<Libtorch>, Error> {
        self.run(Mode::Verify, IfUnset::Fail)
            .map_err(Failure::into_error)
    }

    fn run_or_exit(self, mode: Mode) -> Option<Libtorch> {
        self.run(mode, IfUnset::Warn)
            .unwrap_or_else(|failure| failure.exit())
    }

    fn parse_later(
        mut self,
        setting: &'static Setting<Settings>,
        name: &'static str,
        text: String,
    ) -> Self {
        self.unparsed
            .retain(|(_, earlier, _)| setting.is_list() || *earlier != name);
        self.unparsed.push((setting, name, text));
        self.named(setting)
    }

    fn named(mut self, setting: &Setting<Settings>) -> Self {
        self.settings.set_origin(setting, Origin::Builder);
        self
    }

    fn run(mut self, mode: Mode, if_unset: IfUnset) -> Result<Option<Libtorch>, Failure> {
        if let choices::Rpath::Origin(folder) = &self.settings.rpath {
            let text = format!("origin:{folder}");
            self = self.parse_later(&settings::RPATH, "the rpath", text);
        }
        for (setting, name, text) in &self.unparsed {
            setting
                .add(&mut self.settings, text.as_ref())
                .map_err(|expected| InvalidValue::new(name, text, expected))?;
        }
        run::run(&Environment::of_process(), self.settings, mode, if_unset)
    }
}
