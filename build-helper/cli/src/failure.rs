//! Reports why a command could not run, as text on stderr and as JSON on stdout.

use serde::Serialize;
use serde_json::{Value, json};
use torch_link_guard_core::report::diagnostic::Severity;
use torch_link_guard_core::report::text::printable;

use crate::output::{self, BAD, FatalProblems};

/// The fields that every JSON document has when the exit status is 2, apart from `schema`.
#[derive(Serialize)]
pub struct Failure {
    ok: bool,
    diagnostics: Vec<Value>,
}

impl Failure {
    pub fn from_errors<'a>(errors: impl IntoIterator<Item = &'a anyhow::Error>) -> Self {
        let diagnostics = errors
            .into_iter()
            .flat_map(|error| match error.downcast_ref() {
                Some(FatalProblems(problems)) => crate::json::diagnostics(problems),
                None => vec![diagnostic_without_code(&format!("{error:#}"), None)],
            });
        Self {
            ok: false,
            diagnostics: diagnostics.collect(),
        }
    }

    pub fn from_command_line(error: &clap::Error) -> Self {
        // clap's first paragraph is the message. The others are tips and the usage.
        let text = error.to_string();
        let paragraph = text
            .lines()
            .map(str::trim)
            .take_while(|line| !line.is_empty());
        let message = Vec::from_iter(paragraph).join(" ");
        let diagnostic = diagnostic_without_code(
            message.trim_start_matches("error: "),
            Some("run the command with --help to see its arguments"),
        );
        Self {
            ok: false,
            diagnostics: vec![diagnostic],
        }
    }

    /// Prints the failure as a whole document.
    pub fn print_json(&self) {
        let mut document = json!(self);
        document["schema"] = json!(1);
        // If stdout cannot be written, the text on stderr and the exit status still report the failure.
        let _ = output::print_json(&document);
    }
}

/// Gives an error that has no code the same fields as any other diagnostic.
fn diagnostic_without_code(message: &str, fix: Option<&str>) -> Value {
    json!({
        "code": null,
        "severity": Severity::Error.as_str(),
        "message": message,
        "evidence": [],
        "fix": fix,
        "commands": [],
    })
}

pub fn print_error(error: &anyhow::Error) {
    let message = format!("{error:#}");
    let problems = error.downcast_ref::<FatalProblems>();
    // Each problem has a line of its own. In any other message, a line break comes from a name, and is escaped.
    let lines = match problems {
        Some(_) => message.lines().collect(),
        None => vec![message.as_str()],
    };
    for line in lines {
        output::print_to_stderr(&format!("{BAD}error{BAD:#}: {}\n", printable(line)));
    }
    if let Some(hint) = problems.and_then(|problems| output::explain_hint(&problems.0)) {
        output::print_to_stderr(&hint);
    }
}
