//! A fix in words, and the commands that carry it out.

use std::ffi::OsStr;
use std::fmt::Display;

use super::script::Script;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    /// The text for the user, which includes the commands.
    pub text: String,
    /// The shell lines that carry the fix out. There are none if the user has to decide something.
    pub commands: Vec<String>,
    /// The text ends in words, so a comma may follow. After a command it would be pasted with it.
    takes_comma: bool,
}

impl Fix {
    pub fn run(purpose: impl Display, commands: impl IntoIterator<Item = String>) -> Self {
        let commands: Vec<String> = commands.into_iter().collect();
        let lines: String = commands.iter().map(|line| format!("\n  {line}")).collect();
        let colon = if commands.is_empty() { "" } else { ":" };
        Self {
            text: format!("{purpose}{colon}{lines}"),
            takes_comma: commands.is_empty(),
            commands,
        }
    }

    pub fn set(name: &str, value: impl AsRef<OsStr>) -> Self {
        Self::command(Script::HOST.set(name, value))
    }

    pub fn unset(name: &str) -> Self {
        Self::command(Script::HOST.unset(name))
    }

    /// Makes a fix from one command that needs no explanation.
    pub fn command(line: String) -> Self {
        Self {
            text: line.clone(),
            commands: vec![line],
            takes_comma: false,
        }
    }

    /// Shows a command after `words`, but leaves it out of `commands`, because the user must decide first.
    pub(crate) fn suggest(words: impl Display, line: &str) -> Self {
        Self {
            text: format!("{words}\n  {line}"),
            commands: Vec::new(),
            takes_comma: false,
        }
    }

    /// Adds an alternative to the text. The commands stay those of the first way.
    pub fn or(mut self, other: impl Display) -> Self {
        let comma = if self.takes_comma { "," } else { "" };
        self.text = format!("{}{comma}\nor {other}", self.text);
        self.takes_comma = self.commands.is_empty();
        self
    }

    /// Adds an alternative, if there is one.
    pub fn or_any(self, other: Option<impl Display>) -> Self {
        other.into_iter().fold(self, Self::or)
    }
}

impl From<String> for Fix {
    fn from(text: String) -> Self {
        Self::run(text, [])
    }
}

impl From<&str> for Fix {
    fn from(text: &str) -> Self {
        Self::run(text, [])
    }
}
