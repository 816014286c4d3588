//! Decides which steps a trial has, and which of them cannot run.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Kind};
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::libraries::MsvcRuntime;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::process::{BindError, Process, Unbound};
use torch_link_guard_model::Content;

use super::computations::Computation;
use super::report::Step;
use crate::catalog::{Backend, ProcessExt};
use crate::checks::operators::facts::Provision;
use crate::facts::Facts;
use crate::facts::models::{ModelFacts, PartLoad};
use crate::settings::choices::Trial;

/// What an entry point provides for a trial.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The host program, which calls [`serve_if_asked`](super::serve_if_asked).
    pub host: &'a Path,
    /// The folder in which the trial creates, and later removes, a folder of its own.
    pub temporary_folder: &'a Path,
    /// A file that remembers which trials have passed, so that they need not run again.
    pub memory: Option<&'a Path>,
    pub may_use_gpu: bool,
    /// The plug-ins that are opened before this one, at the level `program`.
    pub earlier_plug_ins: &'a [PathBuf],
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Options<'a> {
    /// Returns the options for a trial on the CPU that always runs, and cannot be cancelled.
    pub fn new(host: &'a Path, temporary_folder: &'a Path) -> Self {
        Self {
            host,
            temporary_folder,
            memory: None,
            may_use_gpu: false,
            earlier_plug_ins: &[],
            is_cancelled: &|| false,
        }
    }
}

pub(super) struct Plan<'a> {
    pub facts: &'a Facts,
    pub process: &'a Process,
    pub level: Trial,
    pub steps: Vec<Step>,
    pub not_run: Vec<(Step, String)>,
}

/// Returns the level of the trial. Before the link there is no program, so only its libraries can be started.
pub(super) fn level_of(facts: &Facts) -> Trial {
    match facts.settings.trial {
        Trial::Program if facts.link_command().is_none() && facts.linked().is_some() => {
            Trial::Libraries
        }
        level => level,
    }
}

impl<'a> Plan<'a> {
    /// Plans the steps. The error says why no step can run.
    pub fn new(facts: &'a Facts, options: &Options) -> Result<Self, String> {
        let (level, program) = (level_of(facts), facts.program());
        let process = &program.ok_or("there is no libtorch to start")?.process;
        require_this_machine(facts, process)?;
        let mut plan = Self {
            facts,
            process,
            level,
            steps: vec![Step::Start],
            not_run: Vec::new(),
        };
        let computations = Computation::ON_CPU.map(Step::OnCpu);
        let backend = process.backend().map(|_| Step::Backend);
        let skip_reason = plan.reason_to_skip_calls();
        if let Some(reason) =
            skip_reason.filter(|_| process.libtorch().is_none() && level == Trial::Libraries)
        {
            return Err(reason.to_owned());
        }
        for step in backend.into_iter().chain(computations) {
            plan.add(step, skip_reason.map(str::to_owned));
        }
        let uses_gpu = options.may_use_gpu
            && facts.device() == Some("cuda")
            && process.backend() == Some(Backend::Cuda);
        let mut on_gpu = Vec::new();
        for examined in &facts.models {
            let path = examined.model.path.clone();
            let reason = skip_reason
                .map(str::to_owned)
                .or_else(|| plan.reason_to_skip_model(examined));
            let mut devices = examined
                .model
                .parts()
                .iter()
                .filter_map(|part| part.device.as_deref());
            match devices
                .find(|device| *device != "cpu")
                .filter(|_| reason.is_none())
            {
                None => plan.add(Step::Model(path), reason),
                Some("cuda") if uses_gpu => on_gpu.push(Step::ModelOnGpu(path)),
                Some(device) => plan.add(
                    Step::Model(path),
                    Some(format!("it was compiled for {device}")),
                ),
            }
        }
        if uses_gpu && skip_reason.is_none() {
            plan.steps.push(Step::Gpu);
            plan.steps.extend(Computation::ON_GPU.map(Step::OnGpu));
            plan.steps.extend(on_gpu);
        } else if options.may_use_gpu && facts.device() != Some("cpu") && facts.device().is_some() {
            let reason = skip_reason.unwrap_or("only NVIDIA's GPUs are tried");
            plan.add(Step::Gpu, Some(reason.to_owned()));
        }
        Ok(plan)
    }

    /// Whether the child is the user's own executable.
    pub(crate) fn starts_program(&self) -> bool {
        self.level == Trial::Program && self.process.program().kind != Kind::Library
    }

    /// Whether a symbol is expected to come from a program that the trial does not start: the examined executable, or
    /// the host of a plug-in.
    pub(crate) fn leaves_to_program(&self, symbol: &str) -> bool {
        let is_named = |unbound: &Unbound| matches!(&unbound.error, BindError::Symbols { names, .. } if names.iter().any(|name| name == symbol));
        let file = self.process.program();
        let is_defined = || Binary::open(&file.file).is_ok_and(|own| own.exports(symbol));
        self.facts.install().is_none()
            && (file.kind == Kind::Library && self.process.unbound.iter().any(is_named)
                || self.level == Trial::Libraries && is_defined())
    }

    fn add(&mut self, step: Step, skip_reason: Option<String>) {
        match skip_reason {
            Some(reason) => self.not_run.push((step, reason)),
            None => self.steps.push(step),
        }
    }

    /// Says why the child cannot call into libtorch.
    fn reason_to_skip_calls(&self) -> Option<&'static str> {
        let Some(libtorch) = self.process.libtorch() else {
            let is_static = self
                .facts
                .program()
                .is_some_and(|own| own.embedded.is_some())
                || self.facts.linked().is_some_and(|own| own.is_static);
            return Some(if is_static {
                "libtorch is linked statically"
            } else {
                "the file loads no libtorch"
            });
        };
        let mut runtimes = libtorch
            .links
            .iter()
            .filter_map(|link| libraries::msvc_runtime(&libraries::stem(&link.name)));
        if runtimes.any(|runtime| runtime == MsvcRuntime::Debug) {
            return Some("a debug build of libtorch for Windows lays out C++ types in another way");
        }
        cfg!(all(windows, not(target_arch = "x86_64")))
            .then_some("on Windows, libtorch can be called only on x86-64")
    }

    /// Says why loading this model would prove nothing.
    fn reason_to_skip_model(&self, examined: &ModelFacts) -> Option<String> {
        let is_program = self.level == Trial::Program;
        let foreign = examined.operators().find(|(_, provision)| match provision {
            Provision::Libtorch => false,
            Provision::Object(0) | Provision::Doubtful(_) => !is_program,
            Provision::Object(_) | Provision::Twice(..) => false,
            Provision::Absent(_) | Provision::WithoutKeyword(_) => true,
        });
        let is_opened = |load: &PartLoad| matches!(load, PartLoad::Opened { .. });
        if let Some((operator, _)) = foreign {
            Some(format!(
                "only the program's own code can provide {operator}"
            ))
        } else if matches!(
            examined.model.content,
            Content::Other(_) | Content::Unreadable(_)
        ) {
            Some(format!("it is {}", examined.model.content))
        } else if !examined.loads.iter().all(is_opened) {
            Some("it contains no library that is ready to load".to_owned())
        } else {
            let lacking = examined.lacking_instructions.first();
            lacking.map(|name| format!("this machine's CPU lacks {name}"))
        }
    }
}

fn require_this_machine(facts: &Facts, process: &Process) -> Result<(), String> {
    let missing = process
        .failures
        .iter()
        .find(|failure| failure.timing.is_before_main());
    if !process.platform.may_be(Platform::host()) {
        Err(format!(
            "the program is for {}, and this machine is {}",
            process.platform,
            Platform::host()
        ))
    } else if facts.settings.sysroot.is_some() || process.blind_spot.is_some() {
        Err("the program is for another system's C library".to_owned())
    } else if let Some(failure) = missing {
        Err(format!(
            "{} cannot be loaded on this machine",
            failure.name.display()
        ))
    } else {
        Ok(())
    }
}
