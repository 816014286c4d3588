//! The manual keeps up with the code.

use std::path::PathBuf;

use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::settings::Settings;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files::{expand, read_text};
use torch_link_guard_tests::repository;

fn text_of(pattern: &str) -> String {
    expand(repository(), pattern)
        .iter()
        .filter_map(|path| read_text(path))
        .collect()
}

#[test]
fn every_code_has_an_entry_and_a_test() {
    let (entries, tests) = (
        text_of("docs/reference/codes.md"),
        [
            "*/*.rs",
            "*/*/*.rs",
            "*/*/*/*.rs",
            "snapshots/expected/*.snap",
        ]
        .map(|pattern| text_of(&format!("tests/tests/{pattern}")))
        .concat(),
    );
    for code in Code::ALL {
        assert!(
            entries.contains(&format!("\n### `{code}`\n")),
            "{code} has no entry"
        );
        assert!(
            tests.contains(&format!("\"{code}\"")) || tests.contains(&format!("[{code}]")),
            "{code} has no test"
        );
    }
    assert_eq!(entries.matches("\n### ").count(), Code::ALL.len());
}

/// The CLI's package cannot reach docs/, so it has its own copy of the page that `explain` prints from.
#[test]
fn the_cli_has_a_current_copy_of_the_codes_page() {
    let (page, copy) = (
        "docs/reference/codes.md",
        "build-helper/cli/src/explain/codes.md",
    );
    assert!(!repository().join(copy).is_symlink());
    assert!(
        text_of(page) == text_of(copy),
        "the two pages differ. Edit only the first, and then run this in the repository's root:\n    cp {page} {copy}"
    );
}

#[test]
fn every_variable_is_described() {
    let (environment, page) = (
        Environment::default(),
        text_of("docs/reference/settings.md"),
    );
    Settings::default().overridden_by(&environment).unwrap();
    let variables = environment.consulted();
    assert!(!variables.is_empty());
    for variable in variables.iter().map(String::as_str).chain(
        torch_link_guard_core::catalog::PREFIX_VARIABLES
            .iter()
            .copied(),
    ) {
        assert!(page.contains(&format!("`{variable}`")), "{variable}");
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    let pages: Vec<PathBuf> = [
        expand(repository(), "README.md"),
        expand(repository(), "docs/*.md"),
        expand(repository(), "docs/*/*.md"),
    ]
    .concat();
    for page in pages {
        let text = read_text(&page).unwrap();
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.starts_with("http")) {
            assert!(
                page.with_file_name(target).exists(),
                "{}: {target}",
                page.display()
            );
        }
    }
}
