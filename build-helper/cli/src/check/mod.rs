//! `check`: what would happen if these files were loaded now?

mod bundle;
mod json;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bundle::Bundle;
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::report::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_core::report::policy;
use torch_link_guard_core::request::Stage;
use torch_link_guard_core::settings::choices::Trial;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{Settings, TRIAL};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_model::Depth;

use crate::arguments::Check;
use crate::failure::{self, Failure};
use crate::flags::{Flags, with_variables};
use crate::inspection::{Inspection, Inspector, render};
use crate::output::{self, Outcome, counted};
use crate::target_folder;
use crate::trial::Manner;

/// One run of `check`, with its answers so far.
struct Run<'a> {
    arguments: &'a Check,
    flags: &'a Flags,
    environment: &'a Environment,
    worst: Outcome,
    files: Vec<json::File>,
    /// The plug-ins that trials have opened so far, in order.
    plug_ins: Vec<PathBuf>,
    has_verdict: bool,
}

pub fn run(arguments: &Check, flags: &Flags, environment: &Environment) -> anyhow::Result<Outcome> {
    let mut run = Run {
        arguments,
        flags,
        environment,
        worst: Outcome::Fine,
        files: Vec::new(),
        plug_ins: Vec::new(),
        has_verdict: false,
    };
    let inspector = run.inspector(run.overridden(Settings::default())?)?;
    let mut errors = Vec::new();
    for path in &arguments.files {
        let result = match path.is_dir() {
            true => run.bundle(path, &inspector),
            false => run.file(path, &inspector),
        };
        // The other files still get their answer.
        if let Err(error) = result {
            run.worst = Outcome::CouldNotRun;
            failure::print_error(&error);
            run.files.push(json::File::unreadable(path, &error));
            errors.push(error);
        }
    }
    if arguments.json {
        output::print_json(&json::Document {
            schema: 1,
            files: run.files,
            failure: (!errors.is_empty()).then(|| Failure::from_errors(&errors)),
        })?;
    } else if run.has_verdict && inspector.settings.trial == Trial::Off {
        output::print(
            "Only files were read, and nothing was run. Add `--trial program` to really start them.\n",
        )?;
    }
    Ok(run.worst)
}

impl<'a> Run<'a> {
    fn inspector(&self, settings: Settings) -> anyhow::Result<Inspector<'a>> {
        let Check {
            loading, target, ..
        } = self.arguments;
        let inspector = Inspector::new(loading, settings, self.environment, |_| Depth::Whole)?;
        Ok(inspector.for_target(target.map(|target| target.platform)))
    }

    /// Applies the variables and the flags. Only they can ask for a trial, since a file's project may not be trusted.
    fn overridden(&self, settings: Settings) -> anyhow::Result<Settings> {
        let mut settings = self
            .flags
            .apply(with_variables(settings, self.environment)?);
        if settings.origin(&TRIAL) < Origin::Variable {
            settings.trial = Trial::Off;
        }
        Ok(settings)
    }

    /// A file gets no trial unless the bundle around it `is_whole`.
    fn inspect(
        &mut self,
        path: &Path,
        inspector: &Inspector,
        is_whole: bool,
    ) -> anyhow::Result<Inspection> {
        let manner = Manner {
            earlier_plug_ins: &self.plug_ins,
            ..Manner::with_gpu()
        };
        let mut inspection = inspector.file(path, is_whole.then_some(manner))?;
        if !is_whole {
            inspection.trial =
                TrialReport::skipped(inspector.settings.trial, "the bundle is damaged");
        }
        self.plug_ins.extend(inspection.opened_plug_in());
        Ok(inspection)
    }

    /// A file in a project's target folder gets that project's settings, and an input of a bundle gets its backend.
    fn file(&mut self, path: &Path, general: &Inspector) -> anyhow::Result<()> {
        let (real, mut own) = (files::real(path), None);
        let around = Bundle::around(&real);
        let settings = match &around {
            Some(bundle) => bundle.settings()?,
            None => target_folder::settings_for(path)?,
        };
        let inspector = match settings == Settings::default() {
            true => general,
            false => own.insert(self.inspector(self.overridden(settings)?)?),
        };
        let unfinished = around.and_then(|bundle| bundle.unfinished());
        let mut inspection = self.inspect(path, inspector, unfinished.is_none())?;
        if let Some(unfinished) = unfinished {
            inspection.diagnostics =
                policy::apply(&unfinished, &inspector.settings, &Stage::Inspection);
        }
        self.report(path, inspection, &[])
    }

    /// Checks a bundle's files, and then each input with the bundle's models and backend.
    fn bundle(&mut self, folder: &Path, general: &Inspector) -> anyhow::Result<()> {
        let cannot_check = || format!("cannot check {}", folder.display());
        let bundle = Bundle::open(folder).with_context(cannot_check)?;
        let of_bundle = policy::apply(&bundle.verify()?, &general.settings, &Stage::Inspection);
        let is_whole = !has_errors(&of_bundle);
        let inputs = Some(bundle.inputs()).filter(|_| bundle.manifest.unfinished.is_none());
        let inputs = inputs.unwrap_or_default();
        ensure!(
            !inputs.is_empty() || !is_whole,
            "{}: it is a bundle without a program: name the files in it",
            cannot_check()
        );
        let mut inspector = self.inspector(Settings {
            models: bundle.models().collect(),
            ..self.overridden(bundle.settings().with_context(cannot_check)?)?
        })?;
        if !self.arguments.json {
            output::print(&output::render(&of_bundle))?;
        }
        inspector.add_models(&general.models);
        let (mut all, mut is_reported) = (of_bundle.clone(), false);
        for path in inputs {
            match self.inspect(&path, &inspector, is_whole) {
                Ok(inspection) => {
                    all.extend(inspection.diagnostics.iter().cloned());
                    self.report(&path, inspection, &of_bundle)?;
                    is_reported = true;
                }
                // The damage to the bundle explains an input that cannot be read.
                Err(_) if !is_whole => {}
                Err(error) => return Err(error),
            }
        }
        self.worst = self.worst.max(output::outcome(&of_bundle));
        if self.arguments.json {
            self.files
                .extend((!is_reported).then(|| json::File::of_bundle(folder, of_bundle)));
            return Ok(());
        }
        let digests = match of_bundle.is_empty() {
            true => format!(
                ", {} as bundled",
                counted(bundle.manifest.digests.len(), "file")
            ),
            false => String::new(),
        };
        let (folder, verdict) = (output::shown(folder), output::verdict(&all));
        output::print(&format!("{folder}: {verdict}{digests}\n"))
    }

    /// What is wrong with the bundle around a file counts against that file, and is printed once, before all of them.
    fn report(
        &mut self,
        path: &Path,
        mut inspection: Inspection,
        of_bundle: &[Diagnostic],
    ) -> anyhow::Result<()> {
        self.worst = self.worst.max(output::outcome(&inspection.diagnostics));
        self.has_verdict = true;
        if self.arguments.json {
            inspection.diagnostics.extend_from_slice(of_bundle);
            self.files.push(json::File::new(path, inspection));
            return Ok(());
        }
        if self.arguments.tree {
            output::print(&tree::render(&inspection.program.process))?;
        }
        // No file of a damaged bundle is called ok.
        match has_errors(of_bundle) && inspection.diagnostics.is_empty() {
            true => Ok(()),
            false => output::print(&render(path, &inspection)),
        }
    }
}
