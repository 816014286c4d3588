//! The errors of a call: the public one, and the one that this crate uses internally.

use std::fmt::{self, Debug, Display};

use torch_link_guard_core::report::diagnostic::{Diagnostic, framed};
use torch_link_guard_core::report::problem;

use crate::enums::Code;

/// The problems that made a call fail.
///
/// `Display` and `Debug` both print the full report, with the evidence and any warnings.
///
/// ```
/// use torch_link_guard::{Code, Guard};
///
/// let error = Guard::new().driver("newest").try_link().unwrap_err();
/// let problem = &error.problems()[0];
/// assert_eq!(problem.code, Code::InvalidSetting);
/// assert!(problem.message.contains("newest"));
/// println!("cargo:warning={}; fix: {}", problem.message, problem.fix);
/// ```
#[derive(Clone, thiserror::Error)]
#[error("{report}")]
pub struct Error {
    problems: Vec<Problem>,
    report: String,
}

/// One problem of an [`Error`]. Its code is stable, but the wording may change in any release.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The kind of problem.
    pub code: Code,
    /// What is wrong.
    pub message: String,
    /// What to do about it. This may have several lines.
    pub fix: String,
}

impl Error {
    /// Returns the problems that made the call fail. Warnings are not among them.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Returns the code of each of the [`problems`](Self::problems).
    pub fn codes(&self) -> Vec<Code> {
        self.problems.iter().map(|problem| problem.code).collect()
    }
}

impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// The errors and warnings of a failed call. It is separate from [`Error`] so that the conversion
/// from the core's types stays out of the public API.
#[derive(Debug)]
pub struct Failure(pub Vec<Diagnostic>);

impl Failure {
    /// Prints the report and ends the build script. A panic would bury the report under a backtrace.
    pub fn exit(self) -> ! {
        eprintln!("{}", framed(&self.0));
        std::process::exit(1)
    }

    pub fn into_error(self) -> Error {
        let report = self.0.iter().map(|item| format!("{item}\n")).collect();
        let errors = self.0.into_iter().filter(Diagnostic::is_error);
        let problems = errors.map(|error| Problem {
            code: Code::from_core(error.code),
            message: error.message,
            fix: error.fix,
        });
        Error {
            problems: problems.collect(),
            report,
        }
    }
}

/// This conversion skips the policy. Use it only for a problem that leaves nothing to link, which
/// no setting can allow.
impl<P: problem::Problem> From<P> for Failure {
    fn from(problem: P) -> Self {
        Self(vec![problem.diagnostic()])
    }
}
