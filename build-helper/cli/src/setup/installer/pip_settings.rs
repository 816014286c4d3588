//! The user's settings for pip that say where packages come from, and how to reach them.
//!
//! The rest, such as `constraint`, `prefix` or `no-deps`, are about the user's own environments.
//! They would break a private install, so pip is run without them.

use std::collections::BTreeMap;
use std::process::Command;

use torch_link_guard_loader::environment::Environment;

const KEPT: [&str; 18] = [
    "cert",
    "client-cert",
    "default-timeout",
    "disable-pip-version-check",
    "extra-index-url",
    "find-links",
    "index-url",
    "keyring-provider",
    "no-index",
    "no-input",
    "progress-bar",
    "proxy",
    "quiet",
    "resume-retries",
    "retries",
    "timeout",
    "trusted-host",
    "uploaded-prior-to",
];

#[derive(Default)]
pub struct PipSettings(BTreeMap<String, String>);

impl PipSettings {
    /// Parses the output of `pip config list`, which has lines such as `global.timeout='60'`.
    pub fn parse(listing: &str) -> Self {
        let mut settings = BTreeMap::new();
        // A later section wins.
        for section in ["global.", "install.", ":env:."] {
            let lines = listing
                .lines()
                .filter_map(|line| line.strip_prefix(section));
            for (name, value) in lines.filter_map(|line| line.split_once('=')) {
                let value = from_python_literal(value);
                if KEPT.contains(&name) && !value.is_empty() {
                    settings.insert(name.to_owned(), value);
                }
            }
        }
        Self(settings)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Makes the command run pip with these settings and no others.
    pub fn apply(&self, pip: &mut Command, environment: &Environment) {
        for name in environment.names().filter(|name| name.starts_with("PIP_")) {
            pip.env_remove(name);
        }
        // With this value pip reads none of its configuration files.
        pip.env(
            "PIP_CONFIG_FILE",
            if cfg!(windows) { "nul" } else { "/dev/null" },
        );
        for (name, value) in &self.0 {
            pip.env(
                format!("PIP_{}", name.to_uppercase().replace('-', "_")),
                value,
            );
        }
    }
}

/// Decodes a Python string literal. Newlines in a list become spaces, which pip treats in the same way.
fn from_python_literal(literal: &str) -> String {
    let inner = literal
        .get(1..literal.len().saturating_sub(1))
        .unwrap_or_default();
    let unescape = |part: &str| {
        part.replace(r"\n", " ")
            .replace(r"\t", " ")
            .replace(r"\'", "'")
    };
    let parts: Vec<String> = inner.split(r"\\").map(unescape).collect();
    parts.join(r"\").trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_download_settings_are_kept_and_a_variable_overrides_a_file() {
        let settings = PipSettings::parse(
            r":env:.index-url='https://a/?b=c'
global.constraint='/etc/pins.txt'
global.find-links='\nC:\\new\n/b'
global.index-url='https://other'
download.proxy='none'",
        );
        assert_eq!(settings.get("index-url"), Some("https://a/?b=c"));
        assert_eq!(settings.get("find-links"), Some(r"C:\new /b"));
        assert_eq!(settings.0.len(), 2);
    }
}
