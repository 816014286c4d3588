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
    /// The download did not pass its examination.
    Refused,
    /// The edits were made and taken back.
    Undone,
    Done,
}

pub struct Report {
    pub choice: Option<Choice>,
    /// The newer releases of tch.
    pub passed_over: Vec<(Version, Incompatibility)>,
    pub edits: Edits,
    /// Those about the machine and the install.
    pub diagnostics: Vec<Diagnostic>,
    pub trial: Option<TrialReport>,
    pub stage: Stage,
}

impl Report {
    pub fn has_work(&self) -> bool {
        let is_unready = |choice: &Choice| choice.libtorch().is_none() || self.edits.has_work();
        self.choice.as_ref().is_some_and(is_unready)
    }

    pub fn all_diagnostics(&self) -> Vec<Diagnostic> {
        let doubts = match self.choice.as_ref().map(|choice| &choice.origin) {
            Some(Origin::Download { doubts, .. }) if self.stage == Stage::Planned => &doubts[..],
            _ => &[],
        };
        let mut all = [&self.diagnostics, doubts, &self.edits.left_to_user].concat();
        all.sort_by_key(|diagnostic| diagnostic.severity);
        all
    }
}
