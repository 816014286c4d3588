//! Extracts facts about a link from the linker's command line.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::paths;
use torch_link_guard_loader::platform::Os;

use crate::request::LinkCommand;

/// The prefix of the stub libraries through which a library crate makes its dependents record libtorch's path.
pub const STUB_PREFIX: &str = "torch_link_guard_pin_";

/// Returns the file that the linker writes. The last option that names one wins.
pub fn output(words: &[String]) -> Option<PathBuf> {
    words
        .iter()
        .enumerate()
        .rev()
        .find_map(|(index, word)| match word.as_str() {
            "-o" | "--output" => words.get(index + 1).map(PathBuf::from),
            _ => ["--output=", "/OUT:", "/out:", "-out:"]
                .iter()
                .find_map(|option| word.strip_prefix(option))
                .map(PathBuf::from),
        })
}

/// Finds the library folders of a link, whether it links a test, and whether it uses stubs.
pub fn describe(words: &[String]) -> LinkCommand {
    let mut command = LinkCommand::default();
    for (index, word) in words.iter().enumerate() {
        let name = word.rsplit(['/', '\\']).next().unwrap_or_default();
        let is_library = name.ends_with(".dll.lib")
            || Os::ALL
                .iter()
                .any(|os| name.ends_with(os.conventions().library_suffix));
        let folder = match ["-L", "/LIBPATH:"]
            .iter()
            .find_map(|option| word.strip_prefix(option))
        {
            Some("") => words.get(index + 1).map(Path::new),
            Some(folder) => Some(Path::new(folder)),
            None => is_library.then(|| paths::folder_of(word.as_ref())),
        };
        if let Some(folder) = folder.filter(|folder| {
            folder.is_absolute() && !command.folders.iter().any(|known| known == folder)
        }) {
            command.folders.push(folder.to_owned());
        }
        command.is_test |=
            word.contains("rustlib") && name.trim_start_matches("lib").starts_with("test-");
        command.has_stubs |= word.contains(STUB_PREFIX);
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn the_last_output_wins() {
        assert_eq!(
            output(&words("-o first --output=second a.o")),
            Some("second".into())
        );
        assert_eq!(output(&words("a.o -o")), None);
    }

    #[test]
    #[cfg(unix)]
    fn folders_come_from_search_options_and_from_shared_libraries() {
        let command = describe(&words(
            "-L /a -L/b -Lrelative /c/libstd-1.so /d/libx.rlib -L/a",
        ));
        assert_eq!(command.folders, ["/a", "/b", "/c"].map(PathBuf::from));
        assert!(!command.is_test && describe(&words("/rustlib/lib/libtest-1.rlib")).is_test);
    }
}
