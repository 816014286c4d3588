//! From a request to its report. Every entry point comes through here.

use torch_link_guard_loader::environment::Environment;

use crate::checks;
#[cfg(feature = "trial")]
use crate::checks::trial::{self, TrialReport};
use crate::facts::gather::Location;
use crate::facts::{Facts, gather};
use crate::report::diagnostic::{Diagnostic, has_errors};
use crate::report::policy;
use crate::report::problem::{Problem, Problems, Scope};
use crate::request::Request;
use crate::settings::choices::{Trial, Verify};

#[derive(Debug)]
pub struct Report {
    pub facts: Facts,
    pub problems: Problems,
    /// What the policy made of the problems.
    pub diagnostics: Vec<Diagnostic>,
    /// The trial's report says that nothing ran, until [`Report::run_trial`] is called.
    #[cfg(feature = "trial")]
    pub trial: TrialReport,
}

pub fn run(request: Request, environment: &Environment) -> Report {
    let location = locate(&request, environment);
    run_located(request, location, environment)
}

/// Runs only the search for libtorch. A build script needs that answer before it can ask the linker about
/// the request's surroundings.
pub fn locate(request: &Request, environment: &Environment) -> Location {
    gather::locate(request, environment)
}

pub fn run_located(request: Request, location: Location, environment: &Environment) -> Report {
    let facts = gather::facts(request, location, environment);
    let problems = checks::problems(&facts);
    let diagnostics = policy::apply(&problems, &facts.settings, &facts.stage);
    Report {
        facts,
        problems,
        diagnostics,
        #[cfg(feature = "trial")]
        trial: TrialReport::skipped(Trial::Off, "the trial is off"),
    }
}

impl Report {
    pub fn has_errors(&self) -> bool {
        has_errors(&self.diagnostics)
    }

    /// Really starts libtorch, unless the rules have found an error. A rule gives a better fix than a trial.
    #[cfg(feature = "trial")]
    pub fn run_trial(&mut self, options: &trial::Options, environment: &Environment) {
        let settings = &self.facts.settings;
        if settings.trial == Trial::Off
            || settings.verify == Verify::Off && !self.facts.is_inspection()
        {
            return;
        } else if self.has_errors() {
            self.trial =
                TrialReport::skipped(settings.trial, "the checks before it found an error");
            return;
        }
        let finding = trial::run(&self.facts, options, environment);
        trial::rules::check(&self.facts, &finding, &mut self.problems);
        self.trial = finding.report;
        self.apply_policy();
    }

    /// Adds a problem that the entry point found by itself.
    pub fn add(&mut self, scope: Scope, problem: impl Problem) {
        self.problems.add(scope, [problem]);
        self.apply_policy();
    }

    /// Drops the problems of a scope that the entry point has judged by itself.
    pub fn leave_out(&mut self, scope: Scope) {
        self.problems.0.retain(|(own, _)| *own != scope);
        self.apply_policy();
    }

    fn apply_policy(&mut self) {
        self.diagnostics = policy::apply(&self.problems, &self.facts.settings, &self.facts.stage);
    }
}
