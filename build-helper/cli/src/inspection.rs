//! Runs the checks on one binary, for `check` and `bundle`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use torch_link_guard_core::catalog::{OsExt, ProcessExt};
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::facts::models::PartLoad;
use torch_link_guard_core::facts::{Load, Program};
use torch_link_guard_core::pipeline;
use torch_link_guard_core::report::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_core::report::text::printable;
use torch_link_guard_core::request::{Request, Subject, Surroundings};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::settings::choices::Trial;
use torch_link_guard_loader::binary::Kind;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::{Os, Platform};
use torch_link_guard_loader::process::Process;
use torch_link_guard_model::{Depth, Model};

use crate::arguments::Loading;
use crate::output;
use crate::starts::Starts;
use crate::trial::{self, TrialOptions};

/// Checks binaries against one set of settings and models.
pub struct Inspector<'a> {
    pub settings: Settings,
    surroundings: Surroundings,
    pub models: Vec<Model>,
    environment: &'a Environment,
}

/// The report on a file that could be read.
pub struct Inspection {
    pub program: Program,
    pub diagnostics: Vec<Diagnostic>,
    /// For each compiled model: the process after it has opened the model, and the index of the model's library in it.
    pub plug_ins: Vec<(Process, usize)>,
    pub trial: TrialReport,
}

impl Inspection {
    /// Returns the file's path if it is a plug-in that the trial opened. Later trials open it before their own plug-in.
    pub fn opened_plug_in(&self) -> Option<PathBuf> {
        let file = self.program.process.program();
        let is_opened = self.trial.level == Trial::Program
            && self.trial.steps.first().is_some_and(|start| start.ok);
        (is_opened && file.kind == Kind::Library).then(|| file.path.clone())
    }
}

impl<'a> Inspector<'a> {
    pub fn new(
        loading: &Loading,
        settings: Settings,
        environment: &'a Environment,
        depth: impl FnMut(&Path) -> Depth,
    ) -> anyhow::Result<Self> {
        if let Some(sysroot) = &settings.sysroot {
            ensure!(
                sysroot.is_dir(),
                "the sysroot {} is not a folder",
                sysroot.display()
            );
        }
        let library_path = loading.library_path.iter().flat_map(std::env::split_paths);
        let mut surroundings = Surroundings {
            library_path: library_path.map(OsString::from).collect(),
            ..Surroundings::default()
        };
        if !loading.clean_env {
            surroundings.shell = Os::HOST.system().shell(environment);
        }
        Ok(Self {
            models: torch_link_guard_core::checks::models::reading::read_all(
                &settings.models,
                depth,
            )?,
            settings,
            surroundings,
            environment,
        })
    }

    pub fn for_target(mut self, target: Option<Platform>) -> Self {
        self.surroundings.target = target;
        self
    }

    /// Adds models that have been read already, skipping any that this inspector has.
    pub fn add_models(&mut self, models: &[Model]) {
        for model in models {
            if !self
                .models
                .iter()
                .any(|known| files::same_file(&known.path, &model.path))
            {
                self.settings.models.push(model.path.clone());
                self.models.push(model.clone());
            }
        }
    }

    /// Checks a file as this machine would load it. A trial runs only if `trial_options` is given.
    pub fn file(
        &self,
        path: &Path,
        trial_options: Option<TrialOptions>,
    ) -> anyhow::Result<Inspection> {
        self.inspect(
            path,
            Subject::File {
                path: path.to_owned(),
            },
            self.surroundings.clone(),
            trial_options,
        )
    }

    /// Checks a file below the folder `bundle`, as another machine would see it.
    pub fn bundled_file(
        &self,
        path: &Path,
        bundle: &Path,
        trial_options: Option<TrialOptions>,
    ) -> anyhow::Result<Inspection> {
        self.inspect(
            path,
            Subject::BundledFile {
                path: path.to_owned(),
                bundle: bundle.to_owned(),
            },
            Surroundings::default(),
            trial_options,
        )
    }

    /// Suggests the full path if the user named a file by its path inside the sysroot.
    fn sysroot_hint(&self, path: &Path) -> Option<String> {
        let inside = path.strip_prefix("/").unwrap_or(path);
        let in_sysroot = self.settings.sysroot.as_ref()?.join(inside);
        (!path.exists() && in_sysroot.exists()).then(|| {
            format!(
                "; for the one in the sysroot, name {}",
                in_sysroot.display()
            )
        })
    }

    fn inspect(
        &self,
        path: &Path,
        subject: Subject,
        surroundings: Surroundings,
        trial_options: Option<TrialOptions>,
    ) -> anyhow::Result<Inspection> {
        let request = Request {
            surroundings,
            models: self.models.clone(),
            ..Request::new(subject, self.settings.clone())
        };
        let mut report = pipeline::run(request, self.environment);
        if let Some(trial_options) = trial_options {
            trial::run(&mut report, trial_options, self.environment);
        }
        let program = match report.facts.load {
            Load::Done(program) => *program,
            Load::Failed(unreadable) => bail!(
                "cannot check {}: {}{}",
                path.display(),
                unreadable.reason,
                self.sysroot_hint(path).unwrap_or_default()
            ),
            Load::NotTried => bail!("cannot check {}", path.display()),
        };
        let platform = program.process.platform;
        if let Some(target) = self
            .surroundings
            .target
            .filter(|target| !target.may_be(platform))
        {
            bail!(
                "cannot check {}: it is for {platform}, not {target}",
                path.display()
            );
        }
        let loads = report
            .facts
            .models
            .into_iter()
            .flat_map(|model| model.loads);
        let plug_ins = loads.filter_map(|load| match load {
            PartLoad::Opened { process, object } => Some((process, object)),
            _ => None,
        });
        Ok(Inspection {
            plug_ins: plug_ins.collect(),
            program,
            diagnostics: report.diagnostics,
            trial: report.trial,
        })
    }
}

/// Renders a file's diagnostics, followed by its verdict.
pub fn render(path: &Path, inspection: &Inspection) -> String {
    let diagnostics = &inspection.diagnostics;
    let summary = if has_errors(diagnostics) {
        String::new()
    } else {
        let starts = Starts::of(&inspection.program).map(|starts| starts.lines());
        summary(&inspection.program.process)
            + &starts.unwrap_or_default()
            + &trial_lines(&inspection.trial)
    };
    format!(
        "{}{}: {}{summary}\n",
        output::render(diagnostics),
        output::shown(path),
        output::verdict(diagnostics)
    )
}

fn trial_lines(trial: &TrialReport) -> String {
    let lines = trial
        .lines()
        .into_iter()
        .filter(|_| trial.level != Trial::Off);
    lines
        .map(|line| format!("\n  trial {}", printable(&line)))
        .collect()
}

fn summary(process: &Process) -> String {
    let libraries = process.libraries();
    let at_start = libraries
        .iter()
        .filter(|library| library.timing.is_before_main())
        .count();
    let mut text = format!(
        ", {at_start} libraries at start and {} on demand",
        libraries.len() - at_start
    );
    if let Some(libtorch) = process.libtorch() {
        let backend = match process.backend() {
            Some(backend) => backend.names().title,
            None if process.platform.os.torch().gpu_is_built_in => "no separate GPU backend",
            None => "no GPU backend loaded",
        };
        text.push_str(&format!(
            "\n  libtorch with {backend}, from {}",
            output::shown(libtorch.folder())
        ));
    }
    text
}
