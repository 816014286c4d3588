//! What a build script tells Cargo, as data. This is the one place that prints it.

use std::fmt::{self, Display};

use torch_link_guard_core::report::diagnostic::Diagnostic;
pub use torch_link_guard_core::settings::directive_text as text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive {
    LinkSearch(String),
    LinkLib(String),
    LinkArg(String),
    Env(String, String),
    RerunIfChanged(String),
    RerunIfEnvChanged(String),
    Warning(Diagnostic),
}

impl Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LinkSearch(folder) => writeln!(f, "cargo:rustc-link-search=native={folder}"),
            Self::LinkLib(library) => writeln!(f, "cargo:rustc-link-lib={library}"),
            Self::LinkArg(argument) => writeln!(f, "cargo:rustc-link-arg={argument}"),
            Self::Env(name, value) => writeln!(f, "cargo:rustc-env={name}={value}"),
            Self::RerunIfChanged(path) => writeln!(f, "cargo:rerun-if-changed={path}"),
            Self::RerunIfEnvChanged(name) => writeln!(f, "cargo:rerun-if-env-changed={name}"),
            Self::Warning(warning) => {
                let text = format!("[{}]{}", warning.code, warning.body());
                text.lines()
                    .try_for_each(|line| writeln!(f, "cargo:warning={line}"))
            }
        }
    }
}

pub fn print(directives: &[Directive]) {
    // The caller may have left a line unfinished.
    print!(
        "\n{}",
        directives
            .iter()
            .map(Directive::to_string)
            .collect::<String>()
    );
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use torch_link_guard_core::report::problem::Problem;

    use super::*;

    #[test]
    fn a_path_cannot_inject_a_directive() {
        assert_eq!(text(Path::new("/my torch, é")).unwrap(), "/my torch, é");
        for path in ["/a\ncargo:rustc-cfg=evil", "/a\r", "/a "] {
            let warning = Directive::Warning(text(Path::new(path)).unwrap_err().diagnostic());
            assert!(
                warning
                    .to_string()
                    .lines()
                    .all(|line| line.starts_with("cargo:warning="))
            );
        }
    }
}
