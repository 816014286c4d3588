//! What `tests/run` says before it builds or installs anything.

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::*;

fn run_script(arguments: &str) -> Ran {
    run(command(repository().join("tests/run")).args(arguments.split(' ')))
}

#[test]
fn the_help_and_the_manual_name_every_tier() {
    let help = run_script("tools --help").ok().stdout;
    let manual = std::fs::read_to_string(repository().join("docs/contributing.md")).unwrap();
    let files = expand(repository(), "tests/tiers/*.sh");
    assert!(!files.is_empty());
    for tier in files.iter().map(|file| file.file_stem().unwrap().display()) {
        assert!(help.contains(&format!("\n  {tier} ")), "{tier}: {help}");
        assert!(manual.contains(&format!("\n| `{tier}` ")), "{tier}");
    }
}

#[test]
fn an_unknown_tier_is_named_wherever_it_stands() {
    for arguments in ["nosuch", "nosuch all", "ALL nosuch", "Main,tools,nosuch"] {
        let ran = run_script(arguments);
        assert!(
            ran.status == Some(2) && ran.stderr.contains("no tier \"nosuch\""),
            "{ran:?}"
        );
    }
}
