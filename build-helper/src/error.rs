//! Why a build was refused.

use std::fmt::{self, Debug, Display};

use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::diagnostic::{Diagnostic, framed};
use torch_link_guard_core::report::problem::Problem;

/// One or more problems, each with its cause and its fix. `Debug` prints like `Display`.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.iter().map(|diagnostic| format!("{diagnostic}\n")).collect::<String>())]
pub struct Error(pub(crate) Vec<Diagnostic>);

impl Error {
    /// The code of each problem that failed the build.
    pub fn codes(&self) -> Vec<Code> {
        let errors = self.0.iter().filter(|diagnostic| diagnostic.is_error());
        errors.map(|error| error.code).collect()
    }

    /// A panic would bury the message under a backtrace.
    pub(crate) fn exit(&self) -> ! {
        eprintln!("{}", framed(&self.0));
        std::process::exit(1)
    }
}

/// For a problem that leaves nothing to link, and that no setting can therefore allow.
#[doc(hidden)]
impl<P: Problem> From<P> for Error {
    fn from(problem: P) -> Self {
        Self(vec![problem.diagnostic()])
    }
}

impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
