//! A problem as the user sees it: a code, the cause, the evidence and a fix.

use std::fmt::{self, Display, Write};

use super::code::Code;
use super::text::printable;
use crate::remedy::script::VariableChange;

/// Severities sort with the most severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evidence {
    pub label: &'static str,
    pub text: String,
}

/// A diagnostic is made only from a [`Problem`](super::problem::Problem).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    pub code: Code,
    pub group: Option<Code>,
    pub severity: Severity,
    pub message: String,
    pub evidence: Vec<Evidence>,
    pub fix: String,
    /// Lines for this machine's shell that carry out the fix. Empty if it needs a decision.
    pub commands: Vec<String>,
    /// What the commands do to environment variables.
    pub variable_changes: Vec<VariableChange>,
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn heading(&self) -> String {
        format!("{}[{}]", self.severity.as_str(), self.code)
    }

    /// Renders everything after the heading, for callers that colour the heading.
    pub fn body(&self) -> String {
        let mut body = format!(": {}", printable(&self.message));
        let evidence = self.evidence.iter().map(|item| (item.label, &item.text));
        for (mut label, text) in evidence.chain([("fix", &self.fix)]) {
            for line in text.lines() {
                let _ = write!(body, "\n  {label:<10} {}", printable(line));
                label = "";
            }
        }
        body
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.heading(), self.body())
    }
}

pub fn has_errors(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(Diagnostic::is_error)
}

/// Renders diagnostics between two lines, since Cargo and rustc print them among much other output.
pub fn framed(diagnostics: &[Diagnostic]) -> String {
    let body: Vec<String> = diagnostics.iter().map(Diagnostic::to_string).collect();
    format!(
        "\n{:=^78}\n{}\n\nFor more information about a code, run `torch-link-guard explain CODE`.\n{:=^78}",
        " torch-link-guard ",
        body.join("\n\n"),
        ""
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_aligned_and_without_control_characters() {
        let diagnostic = Diagnostic {
            code: Code::LibraryNotFound,
            group: None,
            severity: Severity::Error,
            message: "a\x1b[2J\nb".into(),
            evidence: vec![Evidence {
                label: "needed by",
                text: "app".into(),
            }],
            fix: "first\nsecond".into(),
            commands: Vec::new(),
            variable_changes: Vec::new(),
        };
        let text = "error[library-not-found]: a\\u{1b}[2J\\nb\n  needed by  app\n  fix        first\n             second";
        assert_eq!(diagnostic.to_string(), text);
    }
}
