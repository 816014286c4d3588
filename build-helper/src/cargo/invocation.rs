//! What Cargo's command line says about the project that it builds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::paths;

/// The options that may stand before the subcommand and take a value.
const GLOBAL_WITH_VALUE: [&str; 4] = ["--color", "--config", "-C", "-Z"];

#[derive(Clone)]
pub struct Invocation {
    /// Where Cargo starts to look for a manifest.
    pub project_folder: PathBuf,
    /// Where Cargo starts to look for its configuration.
    pub config_folder: PathBuf,
    pub config_values: Vec<String>,
    unstable_flags: Vec<String>,
    /// The options that choose packages and features, each as one word. This is `None` if Cargo's command line is
    /// unknown.
    pub selection: Option<Vec<String>>,
    pub is_install: bool,
    pub is_locked: bool,
}

impl Invocation {
    pub fn parse(arguments: &[OsString], working_folder: &Path) -> Self {
        let words = arguments.iter().filter_map(|word| word.to_str());
        let words: Vec<&str> = words.take_while(|&word| word != "--").collect();
        let subcommand = words
            .windows(2)
            .find(|pair| !GLOBAL_WITH_VALUE.contains(&pair[0]) && !pair[1].starts_with(['-', '+']));
        let manifest = [values(&words, "--manifest-path"), values(&words, "-m")].concat();
        let installed = values(&words, "--path")
            .pop()
            .map(|path| working_folder.join(path));
        let config_folder = installed.unwrap_or_else(|| working_folder.to_owned());
        let with_values = [
            ("--package", "-p"),
            ("--features", "-F"),
            ("--exclude", "--exclude"),
        ];
        let chosen = with_values.into_iter().flat_map(|(long, short)| {
            let all = [values(&words, long), values(&words, short)].concat();
            all.into_iter().map(move |value| format!("{long}={value}"))
        });
        let switches = [
            "--workspace",
            "--all",
            "--all-features",
            "--no-default-features",
        ];
        let switches = switches.into_iter().filter(|switch| words.contains(switch));
        let switches = switches.map(|switch| {
            if switch == "--all" {
                "--workspace"
            } else {
                switch
            }
        });
        Self {
            selection: subcommand.map(|_| chosen.chain(switches.map(str::to_owned)).collect()),
            project_folder: match manifest.first() {
                Some(path) => working_folder.join(paths::folder_of(path.as_ref())),
                None => config_folder.clone(),
            },
            config_folder,
            config_values: values(&words, "--config"),
            unstable_flags: values(&words, "-Z"),
            is_install: subcommand.is_some_and(|pair| pair[1] == "install"),
            is_locked: words.contains(&"--locked") || words.contains(&"--frozen"),
        }
    }

    /// Returns the features that the command names.
    pub fn features(&self) -> Vec<String> {
        let lists = self
            .selection
            .iter()
            .flatten()
            .filter_map(|value| value.strip_prefix("--features="));
        lists
            .flat_map(|list| list.split([',', ' ']))
            .map(str::to_owned)
            .collect()
    }

    /// Returns the options that make another run of Cargo see the project as this one does.
    pub fn options(&self) -> Vec<String> {
        let config = self
            .config_values
            .iter()
            .map(|value| format!("--config={value}"));
        let unstable = self.unstable_flags.iter().map(|value| format!("-Z{value}"));
        config.chain(unstable).collect()
    }
}

/// Returns the values of an option, in any spelling: `--long=V`, `--long V`, `-s V`, `-sV` or `-qs V`.
fn values(words: &[&str], option: &str) -> Vec<String> {
    let value = |(index, word): (usize, &&str)| {
        let attached = match option.starts_with("--") {
            true => word
                .strip_prefix(option)
                .filter(|rest| rest.is_empty() || rest.starts_with('=')),
            false => (word.strip_prefix('-')?.trim_start_matches(['q', 'r', 'v']))
                .strip_prefix(&option[1..]),
        };
        match attached? {
            "" => words.get(index + 1).map(|&next| next.to_owned()),
            rest => Some(rest.strip_prefix('=').unwrap_or(rest).to_owned()),
        }
    };
    words.iter().enumerate().filter_map(value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        let arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        Invocation::parse(&arguments, Path::new("/here"))
    }

    #[test]
    fn cargos_command_names_the_project() {
        for (line, folder) in [
            ("cargo run -- --path elsewhere", "/here"),
            ("cargo build --message-format json -pmine", "/here"),
            ("cargo build --manifest-path=app/Cargo.toml", "/here/app"),
            ("cargo build -m app/Cargo.toml", "/here/app"),
            ("cargo build -mapp/Cargo.toml", "/here/app"),
            ("cargo build -m=app/Cargo.toml", "/here/app"),
            ("cargo build -rm app/Cargo.toml", "/here/app"),
            ("cargo install --locked --path=/app", "/app"),
        ] {
            assert_eq!(parse(line).project_folder, Path::new(folder), "{line}");
        }
    }

    #[test]
    fn the_value_of_an_option_is_no_subcommand() {
        let install = parse("cargo -q --config a=1 -Z b install --path /app");
        assert!(install.is_install && !install.is_locked);
        assert_eq!(install.options(), ["--config=a=1", "-Zb"]);
        assert!(!parse("cargo run install").is_install);
    }
}
