//! Finds out which linker clang would run without the hook.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;

use super::plan::HOOK_FOLDER;

/// Returns those of the user's arguments that affect which linker is run.
pub fn linker_selectors(arguments: &[String]) -> Vec<String> {
    let (mut chosen, mut takes_value) = (Vec::new(), false);
    for argument in arguments {
        let joined = [
            "-fuse-ld=",
            "--ld-path=",
            "-B",
            "--target=",
            "--sysroot=",
            "--gcc-toolchain=",
        ];
        let is_separate = matches!(argument.as_str(), "-B" | "-target" | "--sysroot" | "-arch");
        if (takes_value || is_separate || joined.iter().any(|start| argument.starts_with(start)))
            && !argument.contains(HOOK_FOLDER)
        {
            chosen.push(argument.clone());
        }
        takes_value = is_separate;
    }
    chosen
}

/// Asks clang for its linker with `-###`, which prints the commands without running them. `input` is any file that
/// exists.
pub fn linker(
    environment: &Environment,
    driver: &Path,
    selectors: &[String],
    input: &Path,
) -> Option<PathBuf> {
    let arguments: Vec<&OsStr> = selectors
        .iter()
        .map(OsStr::new)
        .chain(["-###".as_ref(), input.as_os_str()])
        .collect();
    let commands = environment
        .ask(driver, &arguments)
        .ok()
        .filter(|text| !text.contains("error:"))?;
    let link = commands.lines().rfind(|line| line.starts_with(" \""))?;
    quoted_words(link).into_iter().next().map(PathBuf::from)
}

/// Splits a command that clang or rustc printed in double quotes, and drops any `NAME="value"`.
pub fn quoted_words(command: &str) -> Vec<String> {
    let (mut words, mut characters, mut previous) = (Vec::new(), command.chars(), ' ');
    while let Some(character) = characters.next() {
        if character == '"' {
            let mut word = String::new();
            while let Some(character) = characters.next().filter(|&character| character != '"') {
                word.extend(if character == '\\' {
                    characters.next()
                } else {
                    Some(character)
                });
            }
            words.extend((previous != '=').then_some(word));
        }
        previous = character;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_words_lose_their_escapes_and_the_variables() {
        let command = r#"LC_ALL="C" PATH="/a b" "cc" "-o" "my \"app\"" "C:\\x""#;
        assert_eq!(quoted_words(command), ["cc", "-o", "my \"app\"", r"C:\x"]);
    }

    #[test]
    fn selectors_are_the_users_own_with_their_values() {
        let words = [
            "-O2",
            "-fuse-ld=mold",
            "-B",
            "/tools",
            "main.o",
            &format!("--ld-path=/{HOOK_FOLDER}/ld"),
        ];
        assert_eq!(
            linker_selectors(&words.map(str::to_owned)),
            ["-fuse-ld=mold", "-B", "/tools"]
        );
    }
}
