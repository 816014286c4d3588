//! The build script's instructions to the hook. Both come from one build, so the format is free.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::{BindError, Unbound};
use torch_link_guard_loader::stored;
use torch_link_guard_loader::{files, paths};
use torch_link_guard_model::Model;

use super::separation::Separation;
#[cfg(feature = "trial")]
use crate::checks::trial;
use crate::report::code::Code;
use crate::report::diagnostic::{Diagnostic, Severity};
use crate::report::policy;
use crate::report::problem::{Problem, Problems, Scope};
use crate::request::{LinkCommand, Linked, Request, Stage, Subject, Surroundings};
use crate::settings::Settings;
use crate::settings::choices::Trial;
use crate::{catalog, pipeline};

/// The folder in the package's `OUT_DIR` that holds the hook, its plan and the probe.
pub const HOOK_FOLDER: &str = "torch-link-guard-hook";
pub const PLAN_FILE: &str = "torch-link-guard.plan";
/// The file in the package's `OUT_DIR` that records where a setting that leaves the backend out came from. `check`
/// reports that origin.
pub const BACKEND_RECORD: &str = "torch-link-guard-backend.json";
/// The file that the hook writes when it links the probe, as proof that it ran.
pub const PROOF_FILE: &str = "hook-ran";

/// The hook's second name, under which clang runs it if the build script saw gcc.
pub const STAND_BY: &str = "ld-for-clang";
/// The subfolder of the hook's folder that holds the tripwire: a library that the link needs, and that only the hook
/// puts on the linker's search path.
pub const TRIPWIRE_FOLDER: &str = "tripwire";

/// How the hook gets between rustc and the linker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// The hook is the `collect2` that gcc finds through `-B`. The user's `-fuse-ld` and `-wrapper` still apply.
    #[default]
    Collect2,
    /// The hook is clang's `--ld-path`.
    LdPath,
    /// The hook has the linker's own name, and comes first on `PATH`.
    Path,
}

stored! { enum Route { Collect2, LdPath, Path } }

/// How the hook runs the real linker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Relay {
    pub route: Route,
    pub linker: PathBuf,
    pub variables: Vec<(String, String)>,
    /// The path of clang. Only the `LdPath` route sets it.
    pub driver: PathBuf,
    /// The arguments with which clang chose `linker`. Only the `LdPath` route sets them.
    pub selectors: Vec<String>,
}

stored! { struct Relay { route, linker, variables, driver, selectors } }

/// Everything that the hook needs to make a request, except the path of the linked file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub relay: Relay,
    pub settings: Settings,
    pub surroundings: Surroundings,
    pub linked: Linked,
    /// The models, reduced to what is left to check after the link.
    pub models: Vec<Model>,
    /// The messages of the warnings that the build script has shown already.
    pub reported: Vec<String>,
    /// The error for a link that needs libtorch, if no libtorch was set.
    pub without_libtorch: Option<String>,
    /// The error for a program that uses libtorch, if a model was missing.
    pub without_model: Option<String>,
    /// Whether the hook may link again with more arguments. It may only if the guard chose the link arguments.
    pub may_separate: bool,
}

stored! {
    struct Plan {
        relay, settings, surroundings, linked, models, reported, without_libtorch, without_model, may_separate
    }
}

/// What the hook learns about a linked file.
pub struct Verdict {
    /// The errors and the new warnings.
    pub diagnostics: Vec<Diagnostic>,
    /// The arguments for a second link, if one may resolve the symbol clashes among the diagnostics.
    pub separation: Option<Separation>,
}

impl Plan {
    /// Returns true if a linked file needs libtorch, as a library or through undefined symbols.
    pub fn needs_libtorch(&self, output: &Path, environment: &Environment) -> bool {
        let request = Request::new(
            Subject::File {
                path: output.to_owned(),
            },
            self.settings.clone(),
        );
        let facts = pipeline::run(request, environment).facts;
        let Some(program) = facts.program() else {
            return false;
        };
        let has_torch_symbol = |unbound: &Unbound| matches!(&unbound.error, BindError::Symbols { names, .. } if names.iter().any(|name| catalog::is_torch_symbol(name)));
        program.uses_libtorch() || program.process.unbound.iter().any(has_torch_symbol)
    }

    /// Returns true if a model has changed since the build script ran. Cargo misses a file that is replaced by an
    /// older one.
    pub fn has_replaced_model(&self) -> bool {
        self.models.iter().any(is_replaced)
    }

    fn has_replaced_library(&self) -> bool {
        let mut libraries = self.linked.trusted.iter();
        libraries.any(|(path, stamp)| files::stamp(path).as_ref() != Some(stamp))
    }

    /// Checks a linked file. `hook` is the hook's own executable, which hosts the trial. A probe link passes `None`,
    /// and gets no trial.
    pub fn check(
        &self,
        output: &Path,
        command: LinkCommand,
        hook: Option<&Path>,
        environment: &Environment,
    ) -> Verdict {
        let subject = Subject::LinkedFile {
            path: output.to_owned(),
            linked: self.linked.clone(),
            command,
        };
        // The shell's variables are read at each link, so that the build script need not run again when they change.
        let surroundings = Surroundings {
            shell: Os::HOST.system().shell(environment),
            ..self.surroundings.clone()
        };
        let request = Request {
            surroundings,
            stage: Stage::AfterLink,
            #[cfg(feature = "model")]
            models: self.models.iter().filter_map(reread_if_replaced).collect(),
            ..Request::new(subject, self.settings.clone())
        };
        let mut report = pipeline::run(request, environment);
        // The build script has already run the trial on the libraries. A link repeats it only for the `program`
        // level, or if a file has changed.
        #[cfg(feature = "trial")]
        if let Some(hook) = hook.filter(|_| report.facts.examined_program().is_some())
            && (self.settings.trial == Trial::Program
                || self.has_replaced_model()
                || self.has_replaced_library())
        {
            let memory = hook.with_file_name("trials.json");
            let options = trial::Options {
                memory: Some(&memory),
                ..trial::Options::new(hook, paths::folder_of(hook))
            };
            report.run_trial(&options, environment);
        }
        let diagnostics = self.errors_and_new_warnings(report.diagnostics);
        // On the `Path` route the hook stands in for a compiler, which takes other arguments.
        let is_wanted = self.may_separate
            && self.relay.route != Route::Path
            && diagnostics
                .iter()
                .any(|diagnostic| diagnostic.code == Code::SymbolClash);
        let program = report.facts.program().filter(|_| is_wanted);
        Verdict {
            diagnostics,
            separation: program.and_then(Separation::for_clashes),
        }
    }

    /// Applies the policy to a problem that the hook itself runs into.
    pub fn diagnose(&self, problem: impl Problem) -> Vec<Diagnostic> {
        let mut problems = Problems::default();
        problems.add(Scope::Build, [problem]);
        self.errors_and_new_warnings(policy::apply(&problems, &self.settings, &Stage::AfterLink))
    }

    fn errors_and_new_warnings(&self, mut diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        diagnostics.retain(|diagnostic| match diagnostic.severity {
            Severity::Error => true,
            Severity::Warning => !self.reported.contains(&diagnostic.message),
            Severity::Note => false,
        });
        diagnostics
    }
}

fn is_replaced(model: &Model) -> bool {
    files::stamp(&model.path) != model.stamp
}

#[cfg(feature = "model")]
fn reread_if_replaced(known: &Model) -> Option<Model> {
    match is_replaced(known) {
        true => {
            torch_link_guard_model::read(&known.path, torch_link_guard_model::Depth::Whole).ok()
        }
        false => Some(known.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings;

    #[test]
    fn every_setting_reaches_the_hook() {
        let mut plan = Plan::default();
        for setting in settings::ALL {
            let before = plan.settings.clone();
            let texts = [
                "cpu",
                "if-gpu",
                "origin:a\"b",
                "warn",
                "program",
                "gpu-hidden",
                "8.6",
                "580.65",
                "on",
            ];
            let is_taken = texts
                .iter()
                .any(|text| setting.add(&mut plan.settings, text.as_ref()).is_ok());
            assert!(is_taken && plan.settings != before, "{}", setting.variable);
        }
        let text = stored::encode(&plan).unwrap();
        assert_eq!(stored::decode(&text), Some(plan));
        assert_eq!(stored::decode::<Plan>(&text[..text.len() - 1]), None);
    }
}
