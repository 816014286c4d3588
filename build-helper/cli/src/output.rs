//! Text and JSON for the terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use serde::Serialize;
use torch_link_guard_core::report::diagnostic::{Diagnostic, Severity, has_errors};
use torch_link_guard_core::report::policy;
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_core::report::text::printable;

/// How a command ended. The number is its exit status.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Fine = 0,
    ErrorsFound = 1,
    CouldNotRun = 2,
}

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Text in two columns: a label and a value on each line.
#[derive(Default)]
pub struct Rows(pub String);

impl Rows {
    pub fn row(&mut self, label: &str, text: impl Display) {
        self.0 += &format!("{label:<12} {}\n", printable(&text.to_string()));
    }
}

/// Prints to stdout. A closed pipe, as when `head` has read enough, is not an error.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Prints a JSON document to stdout, with its keys sorted.
pub fn print_json(document: &impl Serialize) -> anyhow::Result<()> {
    print(&format!("{:#}\n", serde_json::to_value(document)?))
}

/// Prints to stderr, which is for everything but the command's result.
pub fn print_to_stderr(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// The problems that keep a command from running. They are displayed as one line each.
#[derive(Debug, thiserror::Error)]
#[error("{}", Vec::from_iter(.0.iter().map(as_one_line)).join("\n"))]
pub struct FatalProblems(pub Vec<Diagnostic>);

fn as_one_line(diagnostic: &Diagnostic) -> String {
    let Diagnostic {
        code,
        message,
        evidence,
        fix,
        ..
    } = diagnostic;
    let evidence = evidence
        .iter()
        .map(|item| format!(" ({}: {})", item.label, item.text));
    let evidence = String::from_iter(evidence);
    printable(&format!("[{code}] {message}{evidence}: {fix}"))
}

/// Turns a problem into an error that stops the command.
pub fn as_error(problem: &impl Problem) -> anyhow::Error {
    FatalProblems(vec![policy::fatal(problem)]).into()
}

/// Returns the line that points to `explain`, for the first errors or warnings of a run. Later calls return None.
pub fn explain_hint(diagnostics: &[Diagnostic]) -> Option<String> {
    static WAS_SHOWN: AtomicBool = AtomicBool::new(false);
    let worst = diagnostics.iter().min_by_key(|one| one.severity)?;
    if worst.severity == Severity::Note || WAS_SHOWN.swap(true, Ordering::Relaxed) {
        return None;
    }
    Some(format!(
        "For more information about a code, run `torch-link-guard explain {}`.\n",
        worst.code
    ))
}

/// Returns a path as text that is safe to print, with control characters escaped.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub fn outcome(diagnostics: &[Diagnostic]) -> Outcome {
    if has_errors(diagnostics) {
        Outcome::ErrorsFound
    } else {
        Outcome::Fine
    }
}

/// Renders each diagnostic, followed by an empty line. The [`explain_hint`] comes last, unless it was shown already.
pub fn render(diagnostics: &[Diagnostic]) -> String {
    let one = |diagnostic: &Diagnostic| {
        let style = match diagnostic.severity {
            Severity::Error => BAD,
            Severity::Warning => WARNING,
            Severity::Note => BOLD,
        };
        format!(
            "{style}{}{style:#}{}\n\n",
            diagnostic.heading(),
            diagnostic.body()
        )
    };
    let hint = explain_hint(diagnostics).map(|hint| hint + "\n");
    diagnostics.iter().map(one).chain(hint).collect()
}

/// Formats a count, such as `1 file` or `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Summarises the diagnostics, such as `ok` or `2 errors, 1 warning`.
pub fn verdict(diagnostics: &[Diagnostic]) -> String {
    let count = |severity: Severity| match diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == severity)
        .count()
    {
        0 => None,
        count => Some(counted(count, severity.as_str())),
    };
    match (count(Severity::Error), count(Severity::Warning)) {
        (None, None) => format!("{GOOD}ok{GOOD:#}"),
        (None, Some(warnings)) => format!("{WARNING}{warnings}{WARNING:#}"),
        (Some(errors), None) => format!("{BAD}{errors}{BAD:#}"),
        (Some(errors), Some(warnings)) => format!("{BAD}{errors}{BAD:#}, {warnings}"),
    }
}

/// Splits a URL into its scheme, its user name with any password, and the rest. A password may contain `/` or `#`.
pub fn split_credentials(url: &str) -> Option<(&str, &str, &str)> {
    let (scheme, address) = url.split_once("://")?;
    let (credentials, rest) = address.rsplit_once('@')?;
    // Otherwise the `@` belongs to the path.
    let is_user = !credentials.contains('/') || credentials.split('/').next()?.contains(':');
    (is_user && !scheme.ends_with("file")).then_some((scheme, credentials, rest))
}

/// Replaces a URL's user name and password with stars. Any other text is returned unchanged.
pub fn without_password(url: &str) -> String {
    split_credentials(url).map_or(url.to_owned(), |(scheme, _, rest)| {
        format!("{scheme}://****@{rest}")
    })
}

#[cfg(test)]
mod tests {
    use super::without_password;

    #[test]
    fn an_index_is_shown_without_its_credentials() {
        assert_eq!(
            without_password("https://me:p@ss@host/a"),
            "https://****@host/a"
        );
        assert_eq!(
            without_password("https://me:a/b#c@host"),
            "https://****@host"
        );
        for url in ["file:///a@b", "https://host/a@b"] {
            assert_eq!(without_password(url), url);
        }
    }
}
