//! Runs a trial's plan in a child process, and turns the child's answers into a result for each step.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_model::Capability;
use torch_link_guard_runner::{self as runner, Action, End, Event, Launch, Limits, Outcome, Task};

use super::plan::{Options, Plan};
use super::report::{Step, TrialReport};
use super::stop::{Stop, StopKind};
use super::{launch, memory, plan};
use crate::catalog::{OsExt, ProcessExt};
use crate::facts::Facts;

const TIME_FOR_STEP: Duration = Duration::from_secs(30);
/// The time limit for a step on the GPU, where the driver may have to compile PTX first.
const TIME_FOR_GPU_STEP: Duration = Duration::from_secs(180);
/// Loading a model gets one extra second for each time that this many bytes fit into its size.
const MODEL_BYTES_PER_SECOND: u64 = 10 << 20;
/// The child may use this much memory, plus twice the size of its models.
const MEMORY: u64 = 4 << 30;

/// A healthy child needs less memory than this, apart from its models.
const EXPECTED_MEMORY: u64 = 1 << 30;
const SCRATCH_PREFIX: &str = "torch-link-guard-trial-";

/// Everything that a trial found out.
#[derive(Debug, Default)]
pub struct Finding {
    pub report: TrialReport,
    pub stop: Option<Stop>,
    /// Why steps that were planned did not run.
    pub shortfall: Option<String>,
    pub gpu: Option<Capability>,
    /// The libraries that the child opened, although no file names them.
    opened: Vec<PathBuf>,
}

pub fn run(facts: &Facts, options: &Options, environment: &Environment) -> Finding {
    let skipped = |reason: String| Finding {
        report: TrialReport::skipped(plan::level_of(facts), reason),
        ..Finding::default()
    };
    let plan = match Plan::new(facts, options) {
        Ok(plan) => plan,
        Err(reason) => return skipped(reason),
    };
    let key = memory::key(&plan, options.earlier_plug_ins);
    if let Some(report) = options.memory.and_then(|file| memory::recall(file, key)) {
        return Finding {
            report,
            ..Finding::default()
        };
    }
    let (launch, start) = match launch::prepare(&plan, options, environment) {
        Ok(prepared) => prepared,
        Err(reason) => return skipped(reason),
    };
    let finding = execute(&plan, launch, &start, options).unwrap_or_else(|error| {
        let reason = format!("its process could not be started: {error}");
        Finding {
            shortfall: Some(reason.clone()),
            ..skipped(reason)
        }
    });
    if let Some(file) = options
        .memory
        .filter(|_| finding.stop.is_none() && finding.shortfall.is_none())
    {
        memory::remember(file, key, &finding.opened, &finding.report);
    }
    finding
}

/// Runs the plan. A large model is first tried without its weights. If that fails, the plan runs again with the real
/// file, since only that can show the cause.
fn execute(
    plan: &Plan,
    mut launch: Launch,
    start: &[Task],
    options: &Options,
) -> io::Result<Finding> {
    let scratch = Scratch::create(options.temporary_folder)?;
    // libtorch unpacks a compiled model into TMPDIR, and leaves the files behind after a failure.
    launch
        .variables
        .push(("TMPDIR".into(), scratch.0.clone().into()));
    let mut tasks = Vec::new();
    for (index, step) in plan.steps.iter().enumerate() {
        let own = tasks_of(
            step,
            plan,
            start,
            &scratch.0.join(format!("step-{index}.pt")),
        )?;
        tasks.extend(own.into_iter().map(|task| (step, task)));
    }
    let size_of = |step: &Step| {
        step.model()
            .and_then(|path| path.metadata().ok())
            .map_or(0, |own| own.len())
    };
    let models_size: u64 = plan.steps.iter().map(size_of).sum();
    loop {
        let time = |index: usize| match tasks.get(index) {
            Some((step, _)) if step.is_on_gpu() => TIME_FOR_GPU_STEP,
            Some((step, _)) => {
                TIME_FOR_STEP + Duration::from_secs(size_of(step) / MODEL_BYTES_PER_SECOND)
            }
            None => TIME_FOR_STEP,
        };
        let limits = Limits {
            time: &time,
            memory: MEMORY + 2 * models_size,
            expected_memory: EXPECTED_MEMORY + models_size,
            is_cancelled: options.is_cancelled,
        };
        let list = Vec::from_iter(tasks.iter().map(|(_, task)| task.clone()));
        let outcome = runner::run(&launch, &list, &scratch.0, &limits)?;
        match tasks.get_mut(outcome.events.len()) {
            Some((Step::Model(path), task))
                if task.path.starts_with(&scratch.0) && matches!(outcome.end, End::Exited(_)) =>
            {
                task.path = std::path::absolute(path)?;
            }
            _ => return Ok(read_outcome(plan, &tasks, outcome, options)),
        }
    }
}

/// Returns the runner's tasks for a step. The step may write a TorchScript file of its own to `file`.
fn tasks_of(step: &Step, plan: &Plan, start: &[Task], file: &Path) -> io::Result<Vec<Task>> {
    let task = |action: Action, path: &Path, name: &str| Task {
        action,
        path: path.to_owned(),
        name: name.to_owned(),
    };
    Ok(match step {
        Step::Start => start.to_vec(),
        Step::Backend => {
            let opened = launch::opened_late(plan).map(|path| task(Action::OpenGlobally, path, ""));
            let backend = plan.process.backend();
            let confirmed = backend
                .map(|backend| task(Action::ConfirmBackend, "".as_ref(), backend.names().hooks));
            opened.chain(confirmed).collect()
        }
        Step::Gpu => vec![task(
            Action::FindGpu,
            Os::HOST.torch().nvidia.driver_library.as_ref(),
            "",
        )],
        Step::OnCpu(computation) | Step::OnGpu(computation) => {
            computation.write(if step.is_on_gpu() { "cuda" } else { "cpu" }, file)?;
            vec![task(Action::LoadScript, file, "")]
        }
        Step::Model(path) | Step::ModelOnGpu(path) => {
            let examined = plan.facts.models.iter().find(|own| own.model.path == *path);
            let path = std::path::absolute(path)?;
            match examined.map_or(&[][..], |own| own.model.parts()) {
                [] if torch_link_guard_model::write_without_weights(&path, file)? => {
                    vec![task(Action::LoadScript, file, "")]
                }
                [] => vec![task(Action::LoadScript, &path, "")],
                parts => parts
                    .iter()
                    .map(|part| task(Action::LoadPackage, &path, &part.name))
                    .collect(),
            }
        }
    })
}

fn read_outcome(
    plan: &Plan,
    tasks: &[(&Step, Task)],
    outcome: Outcome,
    options: &Options,
) -> Finding {
    let is_unexpected = |file: &&PathBuf| {
        let is_known = plan
            .process
            .objects
            .iter()
            .any(|own| own.path == **file || files::same_file(&own.file, file));
        !is_known && *file != options.host && !is_in_scratch(file)
    };
    let mut finding = Finding {
        opened: outcome
            .initialised
            .iter()
            .filter(is_unexpected)
            .cloned()
            .collect(),
        ..Finding::default()
    };
    let report = &mut finding.report;
    (report.level, report.device) = (plan.level, Some("cpu".to_owned()));
    for (step, reason) in &plan.not_run {
        report.add_not_run(step, reason);
    }
    for (index, (step, task)) in tasks.iter().enumerate() {
        let is_last_of_step = tasks.get(index + 1).is_none_or(|(next, _)| next != step);
        match outcome.events.get(index) {
            Some(Event::Skipped(reason)) if **step == Step::Gpu => {
                let rest = tasks[index..].iter().map(|(step, _)| step);
                rest.filter(|own| !matches!(own, Step::OnGpu(_)))
                    .for_each(|own| report.add_not_run(own, reason));
                break;
            }
            Some(_) if !is_last_of_step => {}
            Some(Event::Skipped(reason)) => {
                report.add_not_run(step, reason);
                finding.shortfall.get_or_insert_with(|| reason.clone());
            }
            Some(Event::FoundGpu(name, architecture)) => {
                (report.device, finding.gpu) =
                    (Some(name.clone()), Some(Capability::from_sm(*architecture)));
                report.add_result(step, true);
            }
            Some(_) => report.add_result(step, true),
            None => {
                let file = file_at_fault(step, task, &outcome, options);
                let stop = Stop::new((*step).clone(), &outcome, file, |name| {
                    plan.leaves_to_program(name)
                });
                match stop.kind {
                    StopKind::NeedsProgram => {
                        let reason = format!(
                            "a library needs the program that loads it: {}",
                            stop.message
                        );
                        *report = TrialReport::skipped(plan.level, reason);
                    }
                    _ => {
                        report.add_result(step, false);
                        let later = plan.steps.iter().skip_while(|own| own != step).skip(1);
                        for model in later.filter(|own| own.model().is_some()) {
                            report.add_not_run(model, "the trial stopped earlier");
                        }
                    }
                }
                finding.stop = Some(stop);
                break;
            }
        }
    }
    finding
}

/// Returns the file in which the child ended, unless that is one of the trial's own.
fn file_at_fault(
    step: &Step,
    task: &Task,
    outcome: &Outcome,
    options: &Options,
) -> Option<PathBuf> {
    match outcome.ended_in.clone().filter(|file| file != options.host) {
        Some(file) if is_in_scratch(&file) => step.model().cloned(),
        None if task.action == Action::Open => Some(task.path.clone()),
        file => file,
    }
}

fn is_in_scratch(file: &Path) -> bool {
    file.to_string_lossy().contains(SCRATCH_PREFIX)
}

/// A new folder that only this user can enter. It is removed when this value is dropped.
struct Scratch(PathBuf);

impl Scratch {
    fn create(parent: &Path) -> io::Result<Self> {
        let time = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let name = format!(
            "{SCRATCH_PREFIX}{}-{}",
            std::process::id(),
            time.subsec_nanos()
        );
        let path = std::path::absolute(parent.join(name))?;
        let builder = &mut std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        let explain = |error: io::Error| {
            io::Error::other(format!(
                "cannot write to the temporary folder {}: {error}",
                parent.display()
            ))
        };
        builder.create(&path).map(|()| Self(path)).map_err(explain)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
