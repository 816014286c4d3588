//! Collects the warnings of one call, until the call ends or fails.

use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::report::diagnostic::{Diagnostic, Severity, has_errors};
use torch_link_guard_core::report::policy;
use torch_link_guard_core::report::problem::{Problem, Problems, Scope};

use crate::error::Failure;

pub struct Messages<'a> {
    facts: &'a Facts,
    pub shown: Vec<Diagnostic>,
}

impl<'a> Messages<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        Self {
            facts,
            shown: Vec::new(),
        }
    }

    /// Applies the policy to problems in the guard's own work, and adds the result as [`Self::show`] does.
    pub fn report(&mut self, found: impl IntoIterator<Item = impl Problem>) -> Result<(), Failure> {
        let mut problems = Problems::default();
        problems.add(Scope::Build, found);
        self.show(policy::apply(
            &problems,
            &self.facts.settings,
            &self.facts.stage,
        ))
    }

    /// Adds the errors and warnings that are new. Fails once there is an error among them.
    pub fn show(&mut self, diagnostics: Vec<Diagnostic>) -> Result<(), Failure> {
        for diagnostic in diagnostics {
            let is_new = self
                .shown
                .iter()
                .all(|known| known.message != diagnostic.message);
            if is_new && diagnostic.severity != Severity::Note {
                self.shown.push(diagnostic);
            }
        }
        if !has_errors(&self.shown) {
            return Ok(());
        }
        self.shown.sort_by_key(|diagnostic| diagnostic.severity);
        Err(Failure(self.shown.clone()))
    }
}
