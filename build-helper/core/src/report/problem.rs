//! What every problem has: a code, an impact, a message, evidence and a fix.

use std::fmt::Display;

use super::code::Code;
use super::diagnostic::{Diagnostic, Evidence};
use super::policy;
use crate::remedy::fix::Fix;

/// One thing that is wrong. The `Display` of the type is the message.
pub trait Problem: std::error::Error + 'static {
    fn advice(&self) -> Advice;

    /// The problem as the policy reports it where no settings apply.
    fn diagnostic(&self) -> Diagnostic {
        policy::without_settings(self.to_string(), self.advice())
    }
}

/// What a problem means for the program. Only the policy turns this into a severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// The program will not work.
    Fault,
    /// The program may not work, or something about it could not be verified.
    Risk,
    /// The program works, or a later stage will decide whether it does.
    Remark,
}

/// Everything that a problem says beside its message.
#[derive(Clone, Debug)]
pub struct Advice {
    pub code: Code,
    pub impact: Impact,
    pub fix: Fix,
    pub evidence: Vec<Evidence>,
    /// While an error with one of these codes is reported, this problem is only its consequence.
    pub follows_from: Vec<Code>,
}

impl Advice {
    pub fn fault(code: Code, fix: impl Into<Fix>) -> Self {
        Self {
            code,
            impact: Impact::Fault,
            fix: fix.into(),
            evidence: Vec::new(),
            follows_from: Vec::new(),
        }
    }

    pub fn risk(code: Code, fix: impl Into<Fix>) -> Self {
        Self::fault(code, fix).lowered_if(true, Impact::Risk)
    }

    pub(crate) fn lowered_if(mut self, condition: bool, impact: Impact) -> Self {
        if condition {
            self.impact = impact;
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

/// What a problem is about. The policy depends on the scope, and reports are sorted by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The guard's settings.
    Settings,
    /// The search for libtorch.
    Location,
    /// The libtorch install, and what torch-sys needs in order to compile.
    Install,
    /// What the program loads. Under `verify()` the build script only notes these problems, and the hook decides.
    Process,
    /// What the current shell's variables would change about the process. These problems are warnings at most.
    Shell,
    /// The GPUs and the driver that the settings name.
    NamedMachine,
    /// This machine's GPUs and driver. These problems never fail a build.
    ThisMachine,
    /// The Cargo project, and where it calls the guard.
    Project,
    /// The model files.
    Model,
    /// What happened when libtorch was really started.
    Trial,
    /// Whether a bundle stands on its own.
    Bundle,
    /// The guard's own work in a build.
    Build,
}

/// A problem of any type, reduced to what it says.
#[derive(Debug)]
pub struct AnyProblem {
    pub message: String,
    pub advice: Advice,
}

#[derive(Debug, Default)]
pub struct Problems(pub Vec<(Scope, AnyProblem)>);

impl Problems {
    /// Adds the problems in an `Option` or a list.
    pub fn add(&mut self, scope: Scope, problems: impl IntoIterator<Item = impl Problem>) {
        for problem in problems {
            let (message, advice) = (format!("{problem}"), problem.advice());
            self.0.push((scope, AnyProblem { message, advice }));
        }
    }

    pub fn has_any_in(&self, wanted: Scope) -> bool {
        self.0.iter().any(|(scope, _)| *scope == wanted)
    }

    /// Whether the scope has a fault, even one that the policy allows.
    pub fn has_faults_in(&self, wanted: Scope) -> bool {
        let mut within = self.0.iter().filter(|(scope, _)| *scope == wanted);
        within.any(|(_, problem)| problem.advice.impact == Impact::Fault)
    }
}
