//! How tests are marked with their tier, and what `tests/run` says before it builds or installs anything.

use torch_link_guard_loader::files::expand;
use torch_link_guard_tests::*;

fn run_script(arguments: &str) -> Ran {
    run(command(repository().join("tests/run")).args(arguments.split(' ')))
}

fn tiers() -> Vec<String> {
    let files = expand(repository(), "tests/tiers/*.sh");
    assert!(!files.is_empty());
    let names = files.iter().map(|file| file.file_stem().unwrap());
    names.map(|name| name.display().to_string()).collect()
}

/// How the names of a tier's tests start.
fn prefix(tier: &str) -> String {
    format!("tier_{}_", tier.replace('-', "_"))
}

/// `tests/run` goes by a test's name, and `cargo test` by its `#[ignore]`, so the two must agree.
#[test]
fn every_test_is_in_exactly_one_tier() {
    let tiers = tiers();
    for tier in &tiers {
        let overlaps = |other: &&String| prefix(other).starts_with(&prefix(tier));
        assert_eq!(tiers.iter().filter(overlaps).count(), 1, "{tier}");
    }
    let mut find = command("find");
    find.args(["build-helper", "tests/tests", "-name", "*.rs"]);
    let mut in_use = std::collections::BTreeSet::new();
    for file in succeed(find.current_dir(repository())).stdout.lines() {
        let text = std::fs::read_to_string(repository().join(file)).unwrap();
        let mut marked = None;
        for (line, number) in text.lines().map(str::trim).zip(1..) {
            if let Some(reason) = line.strip_prefix("#[ignore") {
                marked = tiers
                    .iter()
                    .find(|tier| reason == format!(" = \"tier {tier}\"]"));
                assert!(marked.is_some(), "{file}:{number} names no tier");
                in_use.extend(marked);
            } else if !line.starts_with("#[") && !line.starts_with("//") {
                // A macro may take the name of a test without `fn`.
                let name = ["pub ", "fn ", "mod "]
                    .into_iter()
                    .fold(line, str::trim_start_matches);
                match marked.take().filter(|tier| *tier != "main") {
                    Some(tier) => assert!(
                        name.starts_with(&prefix(tier)),
                        "{file}:{number}: start the name with {}",
                        prefix(tier)
                    ),
                    None => assert!(
                        name == line || !name.starts_with("tier_"),
                        "{file}:{number}: only a test with #[ignore = \"tier NAME\"] may be named after a tier"
                    ),
                }
            }
        }
    }
    assert_eq!(in_use.len(), tiers.len(), "only {in_use:?} have tests");
}

#[test]
fn the_help_and_the_manual_name_every_tier() {
    let help = run_script("tools --help").ok().stdout;
    let manual =
        std::fs::read_to_string(repository().join("docs/internals/contributing.md")).unwrap();
    for tier in tiers() {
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
