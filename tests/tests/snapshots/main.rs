//! Every word that a user sees, held against the files in `expected/`.
//!
//! After an intended change, run `INSTA_UPDATE=always tests/run all --test snapshots`,
//! and read the diff.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod build_messages;
mod building;
mod commands;
mod cuda;
mod directives;
mod late_loading;
mod linking;
mod loading;
mod locating;
mod machine;
mod models;
mod other_systems;
mod portable;
mod refusals;
mod scene;
mod setup;
mod trial;

use std::fs::read_to_string;

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::repository;

const BUILD_ONLY: &[&str] = &[
    "library-in-target-folder",
    "not-relocatable",
    "package-is-library",
    "anchor-unavailable",
    "hook-unavailable",
    "rpath-weak",
    "static-backend-unverified",
    "cannot-write",
];

/// `name` is `TOPIC.CASE`. Where the topic is a diagnostic code, the text must show that code.
fn snapshot(name: &str, text: &str) {
    let topic = name.split('.').next().unwrap();
    if codes().iter().any(|code| code == topic) {
        assert!(text.contains(&format!("[{topic}]")), "{name}: {text}");
    }
    insta::with_settings!(
        { snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, text) }
    );
}

fn codes() -> Vec<String> {
    let page = read_to_string(repository().join("docs/reference/codes.md")).unwrap();
    let headings = page.lines().filter_map(|line| line.strip_prefix("### "));
    headings.map(|heading| heading.replace('`', "")).collect()
}

#[test]
fn every_documented_code_has_snapshots_of_its_text_and_json() {
    let (files, codes) = (
        expand(repository(), "tests/tests/snapshots/expected/*.snap"),
        codes(),
    );
    let stored: String = files
        .iter()
        .map(|file| read_to_string(file).unwrap())
        .collect();
    assert!(!codes.is_empty());
    // A group has no message of its own, and the limit on work is reached only by crafted files.
    let without_snapshot = ["verification-unavailable", "file-unverified"];
    for code in codes
        .iter()
        .filter(|code| !without_snapshot.contains(&code.as_str()))
    {
        assert!(
            stored.contains(&format!("[{code}]: ")),
            "no snapshot holds the text of {code}"
        );
        // Only a build reports these, and a build prints no JSON.
        let has_json = stored.contains(&format!("\"code\": \"{code}\""));
        assert!(
            has_json || BUILD_ONLY.contains(&code.as_str()),
            "no snapshot holds the JSON of {code}"
        );
    }
}
