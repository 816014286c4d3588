//! Everything that can be wrong, as types. A problem's message, evidence and fix stand together,
//! here and nowhere else.

use std::fmt::Display;

use super::code::Code;
use super::diagnostic::{Diagnostic, Evidence, Severity};
use crate::remedy::fix::Fix;

/// Its `Display` is the message.
pub trait Problem: std::error::Error + 'static {
    fn advice(&self) -> Advice;

    /// As it is before the policy has had its say.
    fn diagnostic(&self) -> Diagnostic {
        let Advice {
            code,
            severity,
            fix,
            evidence,
            ..
        } = self.advice();
        Diagnostic {
            code,
            group: code.group(),
            severity,
            message: self.to_string(),
            evidence,
            fix: fix.text,
            commands: fix.commands,
        }
    }
}

/// All that a problem has to say beside its message.
pub struct Advice {
    pub code: Code,
    pub severity: Severity,
    pub fix: Fix,
    pub evidence: Vec<Evidence>,
    /// While an error with one of these codes is reported, this problem is only its consequence.
    pub follows_from: Vec<Code>,
}

impl Advice {
    pub fn error(code: Code, fix: impl Into<Fix>) -> Self {
        Self {
            code,
            severity: Severity::Error,
            fix: fix.into(),
            evidence: Vec::new(),
            follows_from: Vec::new(),
        }
    }

    pub fn warning(code: Code, fix: impl Into<Fix>) -> Self {
        Self::error(code, fix).lowered_if(true, Severity::Warning)
    }

    pub(crate) fn lowered_if(mut self, condition: bool, severity: Severity) -> Self {
        if condition {
            self.severity = severity;
        }
        self
    }

    pub fn with(mut self, label: &'static str, text: impl Display) -> Self {
        self.evidence.push(Evidence {
            label,
            text: text.to_string(),
        });
        self
    }

    pub fn with_any(self, label: &'static str, text: Option<impl Display>) -> Self {
        text.into_iter()
            .fold(self, |advice, text| advice.with(label, text))
    }

    pub(crate) fn following(self, cause: Code) -> Self {
        self.following_if(true, cause)
    }

    pub(crate) fn following_if(mut self, condition: bool, cause: Code) -> Self {
        self.follows_from.extend(condition.then_some(cause));
        self
    }
}

/// What a problem is about. The policy goes by this, and reports keep this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Settings,
    /// The search for libtorch.
    Location,
    Install,
    /// What the program loads.
    Process,
    /// What the current shell's variables would change about that.
    Shell,
    NamedMachine,
    ThisMachine,
    Project,
    Model,
    /// What happened when libtorch was really started.
    Trial,
    /// Whether a bundle stands on its own.
    Bundle,
    /// The guard's own work in a build.
    Build,
}

#[derive(Debug, Default)]
pub struct Problems(pub Vec<(Scope, Box<dyn Problem>)>);

impl Problems {
    /// Takes an `Option` or a list.
    pub fn add(&mut self, scope: Scope, problems: impl IntoIterator<Item = impl Problem>) {
        for problem in problems {
            self.0.push((scope, Box::new(problem)));
        }
    }

    pub fn has_any_in(&self, wanted: Scope) -> bool {
        self.0.iter().any(|(scope, _)| *scope == wanted)
    }

    /// Whatever the policy makes of them.
    pub fn has_errors_in(&self, wanted: Scope) -> bool {
        let mut within = self.0.iter().filter(|(scope, _)| *scope == wanted);
        within.any(|(_, problem)| problem.advice().severity == Severity::Error)
    }
}
