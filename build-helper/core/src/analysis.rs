//! The two analyses that the build script, the hook, `check`, `doctor` and `bundle` share.

use std::path::Path;

use crate::binary;
use crate::catalog::Backend;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::environment::Environment;
use crate::install::driver::Machine;
use crate::install::nvidia::{self, Loaded};
use crate::install::{self, Kernels, Layout, Libtorch, Project, companions};
use crate::loader::{Context, Image, Object};
use crate::platform::{Os, Platform, Target};
use crate::rules::deployment::{self, Stack};
use crate::rules::{self, Expectation};
use crate::settings::Settings;
use crate::version::Version;

/// A program with everything that it loads at start or on demand.
pub fn load(
    path: &Path,
    sysroot: Option<&Path>,
    context: impl FnOnce(Os) -> Context,
) -> binary::Result<Image> {
    let mut image = Image::load(path, sysroot, context)?;
    companions::open_all(&mut image);
    Ok(image)
}

/// Judges a program. The imports of objects that `needs_binding` rejects are taken on trust.
pub fn judge(
    image: &mut Image,
    expectation: &Expectation,
    needs_binding: impl Fn(&Object) -> bool,
) -> Vec<Diagnostic> {
    let unbound = image.bind(needs_binding);
    rules::judge_image(image, &unbound, expectation)
}

/// An install, as a program linked by the guard would see it.
pub struct Survey {
    pub libtorch: Libtorch,
    pub layout: Layout,
    pub cuda: Option<Loaded>,
    pub cudnn: Option<Loaded>,
    pub kernels: Option<Kernels>,
    /// None if even the search was too much for the limits on bad input.
    pub image: Option<Image>,
}

/// Finds the libtorch to use. The error rules out any further question.
pub fn choose(
    environment: &Environment,
    project: &Project,
    target: Target,
) -> Result<Libtorch, Diagnostic> {
    rules::install::unsupported_target(target).map_or_else(
        || install::locate(environment, project, target.platform),
        Err,
    )
}

impl Survey {
    pub fn new(
        environment: &Environment,
        settings: &Settings,
        libtorch: Libtorch,
        target: Platform,
        context: &Context,
    ) -> Self {
        let layout = Layout::new(environment, settings, &libtorch, target, context);
        let image = layout.imagine(context).ok();
        let (cuda, cudnn) = (
            image.as_ref().and_then(nvidia::cuda_runtime),
            image.as_ref().and_then(nvidia::cudnn),
        );
        Self {
            kernels: Kernels::of(&libtorch),
            libtorch,
            layout,
            cuda,
            cudnn,
            image,
        }
    }

    pub fn expectation(&self, settings: &Settings) -> Expectation {
        Expectation {
            // A libtorch without the wanted backend is reported once, as a fault of the install.
            backend: match self.libtorch.backend {
                Some(backend) if settings.backend.accepts(backend) => settings.backend,
                _ => crate::settings::BackendChoice::Cpu,
            },
            linked: Some(self.libtorch.libraries.path.clone()),
            is_static: self.libtorch.is_static,
            keep: settings.keep.clone(),
            also_searched: self.layout.candidates.clone(),
        }
    }

    /// Judges what a program linked with this layout would load in an empty environment.
    pub fn judge_loading(&mut self, settings: &Settings) -> Vec<Diagnostic> {
        let expectation = self.expectation(settings);
        match &mut self.image {
            Some(image) => judge(image, &expectation, |_| true),
            None => {
                let message =
                    "the libraries of this libtorch are too many or too tangled to follow";
                vec![Diagnostic::error(
                    Code::LibraryInvalid,
                    message,
                    "reinstall libtorch",
                )]
            }
        }
    }

    /// A warning if the library path of `current` would swap other copies in.
    pub fn judge_environment(&self, current: &Context) -> Option<Diagnostic> {
        if current.library_path.is_empty() && current.preload.is_empty() {
            return None;
        }
        let swapped = self.layout.imagine(current).ok()?;
        let stub = || {
            let found = rules::judge_image(&swapped, &[], &self.expectation(&Settings::default()));
            let is_new = self
                .image
                .as_ref()?
                .with_stem("cuda")
                .is_none_or(|driver| !nvidia::is_stub_driver(driver));
            found
                .into_iter()
                .find(|found| is_new && found.code == Code::DriverStub)
        };
        rules::shadowing::swapped_by_environment(self.image.as_ref()?, &swapped).or_else(stub)
    }

    fn stack(&self) -> Stack<'_> {
        Stack {
            libtorch: &self.libtorch,
            kernels: self.kernels.as_ref(),
            cuda: self
                .libtorch
                .built_against
                .cuda
                .as_ref()
                .or(self.cuda.as_ref().and_then(|cuda| cuda.version.as_ref())),
            cudnn: self.cudnn.as_ref().and_then(|cudnn| cudnn.version.as_ref()),
        }
    }

    pub fn minimum_driver(&self) -> Option<Version> {
        self.stack().minimum_driver()
    }

    /// Judges the GPUs and driver that the settings name.
    pub fn judge_named_machine(&self, settings: &Settings) -> Vec<Diagnostic> {
        if self.libtorch.backend != Some(Backend::Cuda) {
            return Vec::new();
        }
        let stack = self.stack();
        let of_driver = settings
            .driver
            .iter()
            .filter_map(|driver| stack.judge_driver(driver));
        of_driver
            .chain(settings.gpus.iter().filter_map(|&gpu| stack.judge_gpu(gpu)))
            .collect()
    }

    /// This machine's driver and GPUs, unless the program is meant for another or needs none.
    pub fn local_machine(&self, environment: &Environment, settings: &Settings) -> Option<Machine> {
        let uses_cuda =
            self.libtorch.backend == Some(Backend::Cuda) && settings.backend.accepts(Backend::Cuda);
        let is_elsewhere = self.layout.target != Platform::host()
            || settings.driver.is_some()
            || !settings.gpus.is_empty();
        let mut machine = (uses_cuda && !is_elsewhere).then(|| Machine::probe(environment))?;
        // NVIDIA's forward-compatibility package puts a newer libcuda in front of the driver's.
        let loaded = self
            .image
            .as_ref()
            .and_then(|image| image.with_stem("cuda"))
            .and_then(|driver| nvidia::version_in_name(&driver.path));
        if let (Some(driver), Some(loaded)) = (&mut machine.driver, loaded)
            && driver.is_below(&loaded)
        {
            *driver = loaded;
        }
        Some(machine)
    }

    pub fn judge_local_machine(&self, machine: &Machine) -> Vec<Diagnostic> {
        let Some(driver) = &machine.driver else {
            // Jetson has a driver library, but no tool that tells its version.
            let has_library = self
                .image
                .as_ref()
                .and_then(|image| image.with_stem("cuda"))
                .is_some_and(|driver| !nvidia::is_stub_driver(driver));
            let limit = if has_library && machine.complaint.is_none() {
                Severity::Note
            } else {
                Severity::Warning
            };
            return vec![deployment::driver_missing(machine).at_most(limit)];
        };
        let stack = self.stack();
        stack
            .judge_driver(driver)
            .into_iter()
            .chain(stack.judge_local_gpus(machine))
            .collect()
    }
}
