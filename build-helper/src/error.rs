//! Why a build was refused.

use std::fmt::{self, Debug, Display};
use std::path::Path;

use torch_link_guard_core::diagnostic::Diagnostic;

use crate::Code;

/// One or more problems, each with its cause and its fix. `Debug` prints like `Display`.
#[derive(Clone)]
pub struct Error(pub(crate) Vec<Diagnostic>);

impl Error {
    /// The code of each problem that failed the build.
    pub fn codes(&self) -> Vec<Code> {
        self.0
            .iter()
            .filter(|found| found.is_error())
            .map(|found| found.code)
            .collect()
    }

    /// A panic would bury the message under a backtrace.
    pub(crate) fn exit(&self) -> ! {
        eprintln!("{}", crate::shared::framed(&self.0));
        std::process::exit(1)
    }

    pub(crate) fn cannot_write(path: &Path, cause: &std::io::Error) -> Self {
        let fix = "check the free space and the permissions, and close any program that is running from there";
        Diagnostic::error(
            Code::VerificationUnavailable,
            format!("cannot write {}: {cause}", path.display()),
            fix,
        )
        .into()
    }
}

impl From<Diagnostic> for Error {
    fn from(problem: Diagnostic) -> Self {
        Self(vec![problem])
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|found| writeln!(f, "{found}"))
    }
}

impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
