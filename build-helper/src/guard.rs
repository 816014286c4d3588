//! `Guard`, the builder that holds the options of a call.

use std::path::PathBuf;

use torch_link_guard_core::request::Mode;
use torch_link_guard_core::settings::messages::InvalidValue;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{self, Setting, Settings, choices};
use torch_link_guard_loader::environment::Environment;

use crate::enums::{Backend, Code, Load, Rpath, Trial, Verify};
use crate::error::{Error, Failure};
use crate::libtorch::Libtorch;
use crate::run::{self, IfUnset};

/// The guard's options. A method overrides the manifest's `[package.metadata.torch-link-guard]`. The environment
/// variable that is named with a method overrides the method.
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
    /// Values given as text, which the final call parses. Each has its setting, and the name that an error gives it.
    unparsed: Vec<(&'static Setting, &'static str, String)>,
}

impl Guard {
    /// Starts from the defaults that [`link`](crate::link()) uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the backend to keep and require. The variable is `TORCH_LINK_GUARD_BACKEND`.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.settings.backend = backend.into_core();
        self.mark_as_set(&settings::BACKEND)
    }

    /// Sets when the binary loads the backend. The variable is `TORCH_LINK_GUARD_LOAD`.
    pub fn load(mut self, when: Load) -> Self {
        self.settings.load = when.into_core();
        self.mark_as_set(&settings::LOAD)
    }

    /// Keeps and verifies another shared library. Give its path, or the name of a Python package installed beside
    /// libtorch, such as `torchvision`. The variable is `TORCH_LINK_GUARD_KEEP`.
    pub fn keep(mut self, library: impl Into<PathBuf>) -> Self {
        self.settings.keep.push(library.into());
        self.mark_as_set(&settings::KEEP)
    }

    /// Names a TorchScript file or AOTInductor package that the program loads. The guard keeps the libraries that
    /// provide its operators, and fails the build if the model could not be loaded. This may be repeated. The
    /// variable is `TORCH_LINK_GUARD_MODEL`.
    pub fn model(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.models.push(file.into());
        self.mark_as_set(&settings::MODEL)
    }

    /// Adds a folder or prefix to search first for libraries that libtorch cannot find by itself. The variable is
    /// `TORCH_LINK_GUARD_SEARCH`.
    pub fn search(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.search.push(folder.into());
        self.mark_as_set(&settings::SEARCH)
    }

    /// Sets where the binary looks for libtorch. The variable is `TORCH_LINK_GUARD_RPATH`.
    pub fn rpath(mut self, rpath: Rpath) -> Self {
        self.settings.rpath = rpath.into_core();
        self.mark_as_set(&settings::RPATH)
    }

    /// Sets what a failed check does. The variable is `TORCH_LINK_GUARD_VERIFY`.
    pub fn verification(mut self, verify: Verify) -> Self {
        self.settings.verify = verify.into_core();
        self.mark_as_set(&settings::VERIFY)
    }

    /// Sets what the guard runs once the files have passed their checks. The variable is `TORCH_LINK_GUARD_TRIAL`.
    pub fn trial(mut self, level: Trial) -> Self {
        self.settings.trial = level.into_core();
        self.mark_as_set(&settings::TRIAL)
    }

    /// Silences one kind of problem. The variable is `TORCH_LINK_GUARD_ALLOW`.
    pub fn allow(mut self, code: Code) -> Self {
        self.settings.allow.push(code.into_core());
        self.mark_as_set(&settings::ALLOW)
    }

    /// Adds a GPU that the program must run on, such as `RTX 3060`, `sm_86` or `8.6`. The variable is
    /// `TORCH_LINK_GUARD_GPU`.
    pub fn gpu(self, architecture: impl Into<String>) -> Self {
        self.parse_later(&settings::GPU, "the GPU", architecture.into())
    }

    /// Sets the oldest NVIDIA driver that the program must run on, such as `535.104`. The variable is
    /// `TORCH_LINK_GUARD_DRIVER`.
    pub fn driver(self, version: impl Into<String>) -> Self {
        self.parse_later(&settings::DRIVER, "the driver", version.into())
    }

    /// Sets the root folder of the target system, for a cross build. The variable is `TORCH_LINK_GUARD_SYSROOT`.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.sysroot = Some(folder.into());
        self.mark_as_set(&settings::SYSROOT)
    }

    /// Verifies each linked file on MSVC targets, instead of only a probe link. This changes the `PATH` of the
    /// compiler and of `cargo run`. The variable is `TORCH_LINK_GUARD_MSVC_HOOK`.
    pub fn msvc_hook(mut self, enabled: bool) -> Self {
        self.settings.msvc_hook = enabled;
        self.mark_as_set(&settings::MSVC_HOOK)
    }

    /// Works like [`link`](crate::link()), and returns the libtorch that was found. Returns `None` under `DOCS_RS`,
    /// if tch is switched off, or if no libtorch is set. An unset libtorch is an error only for a link that needs
    /// one.
    pub fn link(self) -> Option<Libtorch> {
        self.run_or_exit(Mode::Link)
    }

    /// Works like [`link_for_dependents`](crate::link_for_dependents), and returns the same as [`link`](Self::link).
    pub fn link_for_dependents(self) -> Option<Libtorch> {
        self.run_or_exit(Mode::Dependents)
    }

    /// Works like [`verify`](crate::verify), and returns the same as [`link`](Self::link).
    pub fn verify(self) -> Option<Libtorch> {
        self.run_or_exit(Mode::Verify)
    }

    /// Works like [`link`](Self::link), but returns an error instead of exiting. A missing libtorch or model is an
    /// error too. After an error the link is unchanged, and the guard may be called again with other options.
    pub fn try_link(self) -> Result<Option<Libtorch>, Error> {
        self.run(Mode::Link, IfUnset::Fail)
            .map_err(Failure::into_error)
    }

    /// Works like [`link_for_dependents`](Self::link_for_dependents), but returns errors as
    /// [`try_link`](Self::try_link) does.
    pub fn try_link_for_dependents(self) -> Result<Option<Libtorch>, Error> {
        self.run(Mode::Dependents, IfUnset::Fail)
            .map_err(Failure::into_error)
    }

    /// Works like [`verify`](Self::verify), but returns errors as [`try_link`](Self::try_link) does.
    pub fn try_verify(self) -> Result<Option<Libtorch>, Error> {
        self.run(Mode::Verify, IfUnset::Fail)
            .map_err(Failure::into_error)
    }

    fn run_or_exit(self, mode: Mode) -> Option<Libtorch> {
        self.run(mode, IfUnset::Warn)
            .unwrap_or_else(|failure| failure.exit())
    }

    fn parse_later(mut self, setting: &'static Setting, name: &'static str, text: String) -> Self {
        self.unparsed
            .retain(|(_, earlier, _)| setting.is_list() || *earlier != name);
        self.unparsed.push((setting, name, text));
        self.mark_as_set(setting)
    }

    fn mark_as_set(mut self, setting: &Setting) -> Self {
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
