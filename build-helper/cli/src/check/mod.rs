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
use torch_link_guard_core::report::text::printable;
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
use crate::trial::TrialOptions;

/// One run of `check`, with its results so far.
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
    let inspector = run.inspector(run.with_overrides(Settings::default())?)?;
    let mut errors = Vec::new();
    for path in &arguments.files {
        let result = match path.is_dir() {
            true => run.check_bundle(path, &inspector),
            false => run.check_file(path, &inspector),
        };
        // One file that cannot be checked does not stop the others.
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

    /// Applies the variables and the flags. Only these can turn on a trial, which runs code, because the project that a
    /// file belongs to may not be trusted.
    fn with_overrides(&self, settings: Settings) -> anyhow::Result<Settings> {
        let mut settings = self
            .flags
            .apply(with_variables(settings, self.environment)?);
        if settings.origin(&TRIAL) < Origin::Variable {
            settings.trial = Trial::Off;
        }
        Ok(settings)
    }

    /// Checks one binary. The trial is skipped if the binary is part of a bundle that is not intact.
    fn inspect(
        &mut self,
        path: &Path,
        inspector: &Inspector,
        is_intact: bool,
    ) -> anyhow::Result<Inspection> {
        let trial_options = TrialOptions {
            earlier_plug_ins: &self.plug_ins,
            ..TrialOptions::with_gpu()
        };
        let mut inspection = inspector.file(path, is_intact.then_some(trial_options))?;
        if !is_intact {
            inspection.trial =
                TrialReport::skipped(inspector.settings.trial, "the bundle is damaged");
        }
        self.plug_ins.extend(inspection.opened_plug_in());
        Ok(inspection)
    }

    /// Checks a file. In a project's target folder it gets that project's settings, and in a bundle that bundle's
    /// backend.
    fn check_file(&mut self, path: &Path, default_inspector: &Inspector) -> anyhow::Result<()> {
        let (real, mut file_inspector) = (files::real(path), None);
        let bundle = Bundle::containing(&real);
        let settings = match &bundle {
            Some(bundle) => bundle.settings()?,
            None => target_folder::settings_for(path)?,
        };
        let inspector = match settings == Settings::default() {
            true => default_inspector,
            false => file_inspector.insert(self.inspector(self.with_overrides(settings)?)?),
        };
        let unfinished = bundle.and_then(|bundle| bundle.unfinished());
        let mut inspection = self.inspect(path, inspector, unfinished.is_none())?;
        if let Some(unfinished) = unfinished {
            inspection.diagnostics =
                policy::apply(&unfinished, &inspector.settings, &Stage::Inspection);
        }
        self.report(path, inspection, &[])
    }

    /// Checks a bundle's files, and then each input with the bundle's models and backend.
    fn check_bundle(&mut self, folder: &Path, default_inspector: &Inspector) -> anyhow::Result<()> {
        let cannot_check = || format!("cannot check {}", folder.display());
        let bundle = Bundle::open(folder).with_context(cannot_check)?;
        let bundle_diagnostics = policy::apply(
            &bundle.verify()?,
            &default_inspector.settings,
            &Stage::Inspection,
        );
        let is_intact = !has_errors(&bundle_diagnostics);
        let inputs = Some(bundle.inputs()).filter(|_| bundle.manifest.unfinished.is_none());
        let inputs = inputs.unwrap_or_default();
        ensure!(
            !inputs.is_empty() || !is_intact,
            "{}: it is a bundle without a program: name the files in it",
            cannot_check()
        );
        let mut inspector = self.inspector(Settings {
            models: bundle.models().collect(),
            ..self.with_overrides(bundle.settings().with_context(cannot_check)?)?
        })?;
        if !self.arguments.json {
            output::print(&output::render(&bundle_diagnostics))?;
        }
        inspector.add_models(&default_inspector.models);
        let (mut all, mut is_reported) = (bundle_diagnostics.clone(), false);
        for path in inputs {
            match self.inspect(&path, &inspector, is_intact) {
                Ok(inspection) => {
                    all.extend(inspection.diagnostics.iter().cloned());
                    self.report(&path, inspection, &bundle_diagnostics)?;
                    is_reported = true;
                }
                // The damage to the bundle explains an input that cannot be read.
                Err(_) if !is_intact => {}
                Err(error) => return Err(error),
            }
        }
        self.worst = self.worst.max(output::outcome(&bundle_diagnostics));
        if self.arguments.json {
            self.files
                .extend((!is_reported).then(|| json::File::for_bundle(folder, bundle_diagnostics)));
            return Ok(());
        }
        let digests = match bundle_diagnostics.is_empty() {
            true => format!(", {} as bundled", counted(bundle.names().len(), "file")),
            false => String::new(),
        };
        let (folder, verdict) = (output::shown(folder), output::verdict(&all));
        let sizes = bundle
            .sizes()
            .filter(|_| is_intact)
            .map(|sizes| format!("\n  {}", printable(&sizes)));
        output::print(&format!(
            "{folder}: {verdict}{digests}{}\n",
            sizes.unwrap_or_default()
        ))
    }

    /// Prints or records the result for one file. In JSON, the file also gets the diagnostics of its bundle. In text,
    /// those have been printed already, once for all its files.
    fn report(
        &mut self,
        path: &Path,
        mut inspection: Inspection,
        bundle_diagnostics: &[Diagnostic],
    ) -> anyhow::Result<()> {
        self.worst = self.worst.max(output::outcome(&inspection.diagnostics));
        self.has_verdict = true;
        if self.arguments.json {
            inspection.diagnostics.extend_from_slice(bundle_diagnostics);
            self.files.push(json::File::new(path, inspection));
            return Ok(());
        }
        if self.arguments.tree {
            output::print(&tree::render(&inspection.program.process))?;
        }
        // No file of a damaged bundle is called ok.
        match has_errors(bundle_diagnostics) && inspection.diagnostics.is_empty() {
            true => Ok(()),
            false => output::print(&render(path, &inspection)),
        }
    }
}
