//! Writes command lines for the user's shell, quoted so that the shell interprets nothing in a path.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::Path;

use torch_link_guard_loader::platform::Os;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Script {
    Sh,
    PowerShell,
}

/// What a shell line does to an environment variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VariableChange {
    Set(String),
    Unset(String),
}

/// A line for the user's shell, with the variable that it changes, if any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub text: String,
    pub change: Option<VariableChange>,
}

impl Line {
    fn setting(name: &str, text: String) -> Self {
        let change = Some(VariableChange::Set(name.to_owned()));
        Self { text, change }
    }
}

impl From<String> for Line {
    fn from(text: String) -> Self {
        Self { text, change: None }
    }
}

impl Script {
    pub const HOST: Self = if cfg!(windows) {
        Self::PowerShell
    } else {
        Self::Sh
    };

    /// Quotes any text, if necessary, so that the shell reads it as one word.
    pub fn quote(self, word: impl AsRef<OsStr>) -> String {
        match self.needs_quotes(word.as_ref()) {
            true => self.in_quotes(word.as_ref()),
            false => word.as_ref().to_string_lossy().into_owned(),
        }
    }

    fn needs_quotes(self, word: &OsStr) -> bool {
        let harmless: &[u8] = match self {
            Self::Sh => b"/._-+:=,",
            Self::PowerShell => b"_-",
        };
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || harmless.contains(byte);
        word.is_empty() || !word.as_encoded_bytes().iter().all(is_plain)
    }

    fn in_quotes(self, word: &OsStr) -> String {
        let mut text = String::from("'");
        for chunk in word.as_encoded_bytes().utf8_chunks() {
            for character in chunk.valid().chars() {
                match (self, character) {
                    (Self::Sh, '\'') => text.push_str(r"'\'"),
                    // PowerShell takes typographic quotes for plain ones.
                    (Self::PowerShell, '\'' | '\u{2018}'..='\u{201b}') => text.push(character),
                    _ => {}
                }
                text.push(character);
            }
            for byte in chunk.invalid() {
                let _ = write!(text, r#"'"$(printf '\{byte:o}')"'"#);
            }
        }
        text + "'"
    }

    /// Writes a line that runs a program with its arguments.
    pub fn line<W: AsRef<OsStr>>(self, words: impl IntoIterator<Item = W>) -> String {
        let mut line = String::new();
        for word in words {
            let word = word.as_ref();
            if !line.is_empty() {
                line.push(' ');
            } else if self == Self::PowerShell && self.needs_quotes(word) {
                // Without the call operator, PowerShell takes a quoted program for a string.
                line.push_str("& ");
            }
            line.push_str(&self.quote(word));
        }
        line
    }

    pub fn set(self, name: &str, value: impl AsRef<OsStr>) -> Line {
        let text = match self {
            Self::Sh => format!("export {name}={}", self.quote(value)),
            Self::PowerShell => format!("$env:{name} = {}", self.in_quotes(value.as_ref())),
        };
        Line::setting(name, text)
    }

    /// Sets a variable to a path below the home folder. `relative` must need no quoting.
    pub(crate) fn set_below_home(self, name: &str, relative: &str) -> Line {
        let text = match self {
            Self::Sh => format!("export {name}=\"$HOME/{relative}\""),
            Self::PowerShell => format!("$env:{name} = \"$HOME/{relative}\""),
        };
        Line::setting(name, text)
    }

    pub fn unset(self, name: &str) -> Line {
        let text = match self {
            Self::Sh => format!("unset {name}"),
            Self::PowerShell => format!("$env:{name} = $null"),
        };
        let change = Some(VariableChange::Unset(name.to_owned()));
        Line { text, change }
    }

    pub(crate) fn set_list<W: AsRef<OsStr>>(self, name: &str, entries: &[W]) -> Line {
        match entries {
            [] => self.unset(name),
            _ => self.set(name, self.joined(entries)),
        }
    }

    /// Appends to a search path variable. It adds no empty entry, which would mean the current folder. Returns `None`
    /// if an entry contains a separator.
    pub fn append<W: AsRef<OsStr>>(self, name: &str, entries: &[W]) -> Option<Line> {
        let separators: &[u8] = match self {
            Self::PowerShell => b";",
            Self::Sh if name == "LD_PRELOAD" => b": ",
            Self::Sh => b":;",
        };
        let has_no_separator = |entry: &W| {
            !entry
                .as_ref()
                .as_encoded_bytes()
                .iter()
                .any(|byte| separators.contains(byte))
        };
        let list = self.joined(entries);
        let text = entries.iter().all(has_no_separator).then(|| match self {
            Self::Sh => format!(
                "export {name}=\"${{{name}:+${name}:}}\"{}",
                self.quote(list)
            ),
            Self::PowerShell => format!("$env:{name} += ';' + {}", self.in_quotes(&list)),
        })?;
        Some(Line::setting(name, text))
    }

    /// Joins commands into one line that stops at the first failure, even when it is pasted.
    pub(crate) fn sequence(self, lines: &[String]) -> String {
        match self {
            Self::Sh => lines.join(" && "),
            Self::PowerShell => {
                lines.join("; if ($?) { ") + &" }".repeat(lines.len().saturating_sub(1))
            }
        }
    }

    fn joined<W: AsRef<OsStr>>(self, entries: &[W]) -> OsString {
        let entries: Vec<&OsStr> = entries.iter().map(AsRef::as_ref).collect();
        entries.join(OsStr::new(if self == Self::Sh { ":" } else { ";" }))
    }

    /// Gives a file a second name in its own folder.
    pub fn link(self, file: &Path, name: &OsStr) -> String {
        let link = self.quote(file.with_file_name(name));
        match self {
            Self::Sh => format!(
                "ln -sf {} {link}",
                self.quote(Path::new(".").join(torch_link_guard_loader::paths::name_of(file)))
            ),
            Self::PowerShell => format!("Copy-Item -LiteralPath {} {link}", self.quote(file)),
        }
    }

    pub(crate) fn remove_folder(self, folder: &Path) -> String {
        match self {
            Self::Sh => format!("rm -r {}", self.quote(folder)),
            Self::PowerShell => format!("Remove-Item -Recurse -LiteralPath {}", self.quote(folder)),
        }
    }

    /// Removes the folders directly inside `parent` whose names match a pattern with `*`. None need match.
    pub(crate) fn remove_matching_folders(self, parent: &Path, pattern: &str) -> String {
        let (parent, pattern) = (self.quote(parent), self.quote(pattern));
        match self {
            Self::Sh => {
                format!("find -H {parent} -maxdepth 1 -iname {pattern} -exec rm -r {{}} +")
            }
            Self::PowerShell => format!(
                "Get-ChildItem -LiteralPath {parent} -Filter {pattern} | Remove-Item -Recurse"
            ),
        }
    }

    /// Copies everything inside `from` into `to`, and merges the folders that both have.
    pub(crate) fn copy_contents(self, from: &Path, to: &Path) -> String {
        let (contents, from, to) = (self.quote(from.join(".")), self.quote(from), self.quote(to));
        // Each form replaces existing files. Writing into them would damage running programs and hard-linked caches.
        match (self, Os::HOST) {
            (Self::Sh, Os::Macos) => format!("ditto {from} {to}"),
            (Self::Sh, _) => format!("cp -R --remove-destination {contents} {to}"),
            (Self::PowerShell, _) => format!(
                "Get-ChildItem -LiteralPath {from} -Recurse -File -Name | ForEach-Object {{ Remove-Item -LiteralPath (Join-Path {to} $_) -ErrorAction Ignore }}; \
                 Get-ChildItem -LiteralPath {from} | Copy-Item -Destination {to} -Recurse -Force"
            ),
        }
    }

    pub fn rename(self, from: &Path, to: &Path) -> String {
        let (from, to) = (self.quote(from), self.quote(to));
        match self {
            Self::Sh => format!("mv {from} {to}"),
            Self::PowerShell => format!("Move-Item -LiteralPath {from} {to}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]
        #[test]
        fn the_shell_reads_any_word_back(bytes in proptest::collection::vec(1..=255_u8, 0..24)) {
            let line = Script::Sh.line(["printf".into(), "%s".into(), torch_link_guard_loader::paths::name_from_bytes(&bytes)]);
            let printed = std::process::Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
            assert_eq!(printed, bytes, "{line}");
        }
    }

    #[test]
    fn powershell_calls_a_quoted_program() {
        let script = Script::PowerShell;
        assert_eq!(
            script.line([r"C:\it's\python.exe", "-m", "a==1"]),
            r"& 'C:\it''s\python.exe' -m 'a==1'"
        );
        assert_eq!(script.set("LIBTORCH", "x").text, "$env:LIBTORCH = 'x'");
    }
}
