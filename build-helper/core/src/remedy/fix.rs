//! A fix in words, and the commands that carry it out.

use std::ffi::OsStr;
use std::fmt::Display;

use super::script::{Line, Script, VariableChange};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    /// The text for the user, which includes the commands.
    pub text: String,
    /// The shell lines that carry the fix out. There are none if the user has to decide something.
    pub commands: Vec<String>,
    /// What the commands do to environment variables.
    pub variable_changes: Vec<VariableChange>,
}

impl Fix {
    pub fn run(purpose: impl Display, commands: impl IntoIterator<Item = impl Into<Line>>) -> Self {
        let mut fix = Self {
            text: purpose.to_string(),
            commands: Vec::new(),
            variable_changes: Vec::new(),
        };
        for line in commands {
            fix.add_command(line.into());
        }
        fix
    }

    fn add_command(&mut self, line: Line) {
        let colon = if self.commands.is_empty() { ":" } else { "" };
        self.text += &format!("{colon}\n  {}", line.text);
        self.commands.push(line.text);
        self.variable_changes.extend(line.change);
    }

    pub fn set(name: &str, value: impl AsRef<OsStr>) -> Self {
        Self::command(Script::HOST.set(name, value))
    }

    pub fn unset(name: &str) -> Self {
        Self::command(Script::HOST.unset(name))
    }

    /// Makes a fix from one command that needs no explanation.
    pub fn command(line: impl Into<Line>) -> Self {
        let Line { text: line, change } = line.into();
        Self {
            text: line.clone(),
            commands: vec![line],
            variable_changes: Vec::from_iter(change),
        }
    }

    /// Shows a command after `words`, but leaves it out of `commands`, because the user must decide first.
    pub(crate) fn suggest(words: impl Display, line: &str) -> Self {
        Self {
            text: format!("{words}\n  {line}"),
            commands: Vec::new(),
            variable_changes: Vec::new(),
        }
    }

    /// Adds an alternative to the text. The commands stay those of the first way.
    /// No comma goes before it, since the line above may end in something to paste.
    pub fn or(mut self, other: impl Display) -> Self {
        self.text = format!("{}\nor {other}", self.text);
        self
    }

    /// Adds an alternative, if there is one.
    pub fn or_any(self, other: Option<impl Display>) -> Self {
        other.into_iter().fold(self, Self::or)
    }
}

impl From<String> for Fix {
    fn from(text: String) -> Self {
        Self::run(text, None::<Line>)
    }
}

impl From<&str> for Fix {
    fn from(text: &str) -> Self {
        Self::run(text, None::<Line>)
    }
}
