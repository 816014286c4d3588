//! The rules and messages stay pure, as docs/internals/architecture.md describes.

use torch_link_guard_loader::files::{expand, read_text};
use torch_link_guard_tests::repository;

/// Words that show that code reads a file or a variable, or runs a program.
const READING: [&str; 13] = [
    "fs::",
    "files::",
    "env::",
    "Environment:",
    "&Environment",
    "Binary",
    "Loader:",
    "Command::new",
    ".exists()",
    ".is_dir()",
    ".is_file()",
    "Libtorch::at",
    "::read(",
];

/// The files of the core crate that match `pattern`, each with whether it reads anything outside its tests.
fn readers(pattern: &str) -> Vec<(String, bool)> {
    let files = expand(&repository().join("build-helper/core/src"), pattern);
    assert!(!files.is_empty(), "no file matches {pattern}");
    let examine = |file: &std::path::PathBuf| {
        let text = read_text(file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        let mut lines = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let reads = lines.any(|line| READING.iter().any(|word| line.contains(word)));
        (file.display().to_string(), reads)
    };
    files.iter().map(examine).collect()
}

#[test]
fn everything_after_the_facts_is_pure() {
    assert!(readers("checks/*/facts.rs").iter().any(|(_, reads)| *reads));
    for pattern in [
        "checks/*/*rules.rs",
        "checks/*/*messages.rs",
        "report/*.rs",
        "catalog/*.rs",
    ] {
        for (file, reads) in readers(pattern) {
            assert!(
                !reads,
                "{file} reads the outside world; gather that as a fact"
            );
        }
    }
}
