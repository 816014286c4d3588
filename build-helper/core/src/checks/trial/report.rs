//! The report of what ran in a trial.

use std::fmt::{self, Display};
use std::path::PathBuf;

use torch_link_guard_loader::stored;

use super::computations::Computation;
use crate::settings::choices::Trial;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// The libraries load, and their constructors run.
    Start,
    /// The GPU backend has registered itself.
    Backend,
    OnCpu(Computation),
    Model(PathBuf),
    /// The driver starts, and names a GPU.
    Gpu,
    OnGpu(Computation),
    /// A compiled model (an AOTInductor package) for the GPU loads.
    ModelOnGpu(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrialReport {
    pub level: Trial,
    /// The GPU's name if steps ran on one, and otherwise `cpu`. It is `None` if nothing ran.
    pub device: Option<String>,
    /// The steps that ran, in order. Only the last can have failed.
    pub steps: Vec<StepResult>,
    pub not_run: Vec<NotRun>,
    /// Why nothing ran.
    pub skipped: Option<String>,
    /// Whether the steps ran on an earlier occasion, with the same libraries and models.
    pub remembered: bool,
    /// Whether every step on the CPU passed in this run, and the driver was then started.
    pub has_reached_gpu: bool,
}

stored! { struct TrialReport { level, device, steps, not_run, skipped; remembered, has_reached_gpu } }

#[derive(Clone, Debug, PartialEq)]
pub struct StepResult {
    pub name: String,
    pub ok: bool,
}

stored! { struct StepResult { name, ok } }

#[derive(Clone, Debug, PartialEq)]
pub struct NotRun {
    pub name: String,
    pub reason: String,
}

stored! { struct NotRun { name, reason } }

impl Step {
    pub(crate) fn is_on_gpu(&self) -> bool {
        matches!(self, Self::Gpu | Self::OnGpu(_) | Self::ModelOnGpu(_))
    }

    pub fn model(&self) -> Option<&PathBuf> {
        match self {
            Self::Model(path) | Self::ModelOnGpu(path) => Some(path),
            _ => None,
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Backend => f.write_str("backend"),
            Self::OnCpu(computation) => f.write_str(computation.title()),
            Self::Model(path) | Self::ModelOnGpu(path) => write!(f, "model {}", path.display()),
            Self::Gpu => f.write_str("GPU"),
            Self::OnGpu(computation) => f.write_str(computation.cuda_library()),
        }
    }
}

impl TrialReport {
    pub fn skipped(level: Trial, reason: impl Display) -> Self {
        Self {
            level,
            skipped: Some(reason.to_string()),
            ..Self::default()
        }
    }

    pub(super) fn add_result(&mut self, step: &Step, ok: bool) {
        self.has_reached_gpu |= *step == Step::Gpu;
        let name = step.to_string();
        self.steps.push(StepResult { name, ok });
    }

    pub(super) fn add_not_run(&mut self, step: &Step, reason: impl Display) {
        let (name, reason) = (step.to_string(), reason.to_string());
        self.not_run.push(NotRun { name, reason });
    }

    /// Describes the trial in a few short lines.
    pub fn lines(&self) -> Vec<String> {
        if let Some(reason) = &self.skipped {
            return vec![format!("skipped, because {reason}")];
        }
        let names = |ok: bool| {
            let steps = self.steps.iter().filter(move |step| step.ok == ok);
            Vec::from_iter(steps.map(|step| step.name.as_str())).join(", ")
        };
        let passed = if self.remembered {
            "passed earlier"
        } else {
            "passed"
        };
        let gpu = self.device.clone().filter(|device| device != "cpu");
        let parts = [
            (passed, names(true)),
            ("stopped at", names(false)),
            ("GPU", gpu.unwrap_or_default()),
        ];
        let parts = parts.into_iter().filter(|(_, text)| !text.is_empty());
        let not_run = self
            .not_run
            .iter()
            .map(|step| format!("not run: {}, because {}", step.name, step.reason));
        parts
            .map(|(label, text)| format!("{label}: {text}"))
            .chain(not_run)
            .collect()
    }
}
