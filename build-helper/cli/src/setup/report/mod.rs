//! What `setup` has planned, and how far it has come.

pub mod json;
pub mod page;

use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::remedy::chooser::incompatibility::Incompatibility;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_loader::version::Version;

use super::choice::{Choice, Origin};
use super::edits::Edits;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Planned,
    /// The download did not pass `doctor`'s checks.
    Refused,
    /// The edits were made and then undone.
    Undone,
    Done,
}

pub struct Report {
    pub choice: Option<Choice>,
    /// The newer releases of tch that were rejected, each with the reason.
    pub passed_over: Vec<(Version, Incompatibility)>,
    pub edits: Edits,
    /// The diagnostics about the machine and the install. `edits` has the ones about the project's files.
    pub diagnostics: Vec<Diagnostic>,
    pub trial: Option<TrialReport>,
    pub stage: Stage,
}

impl Report {
    pub fn has_work(&self) -> bool {
        let needs_work = |choice: &Choice| choice.libtorch().is_none() || self.edits.has_work();
        self.choice.as_ref().is_some_and(needs_work)
    }

    pub fn all_diagnostics(&self) -> Vec<Diagnostic> {
        let warnings = match self.choice.as_ref().map(|choice| &choice.origin) {
            Some(Origin::Download { warnings, .. }) if self.stage == Stage::Planned => {
                &warnings[..]
            }
            _ => &[],
        };
        let mut all = [&self.diagnostics, warnings, &self.edits.left_to_user].concat();
        all.sort_by_key(|diagnostic| diagnostic.severity);
        all
    }
}
