//! The product's source keeps the shape that docs/internals/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use torch_link_guard_loader::files::{expand, read_text};
use torch_link_guard_tests::repository;

const CRATES: [&str; 5] = ["runner/src", "core/src", "src", "hook", "cli/src"];

/// The code of each file by its module path, without comments and unit tests.
type Modules = BTreeMap<Vec<String>, String>;

fn modules(folder: &str) -> Modules {
    let root = repository().join("build-helper").join(folder);
    let files = ["*.rs", "*/*.rs", "*/*/*.rs"]
        .map(|pattern| expand(&root, pattern))
        .concat();
    let module = |file: &Path| {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = relative
            .iter()
            .map(|part| part.to_str().unwrap().to_owned());
        let path = parts
            .filter(|part| !matches!(part.as_str(), "mod" | "lib" | "main"))
            .collect();
        let text = read_text(file).unwrap();
        let lines = text
            .split("#[cfg(test)]\nmod tests")
            .next()
            .unwrap()
            .lines();
        (
            path,
            lines
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    };
    files.iter().map(|file| module(file)).collect()
}

/// Every path in the code, with `a::{b, c}` unfolded.
fn paths(code: &str) -> Vec<Vec<String>> {
    let (mut all, mut groups, mut path) = (Vec::new(), vec![Vec::new()], Vec::new());
    let spaced = code
        .replace("::", " :: ")
        .replace('{', " { ")
        .replace('}', " } ");
    let mut is_joined = false;
    for token in spaced
        .split(|c: char| !c.is_alphanumeric() && !"_:{}".contains(c))
        .filter(|token| !token.is_empty())
    {
        if !is_joined && token != "::" {
            all.push(std::mem::replace(
                &mut path,
                groups.last().cloned().unwrap_or_default(),
            ));
        }
        match token {
            "{" => groups.push(if is_joined { path.clone() } else { Vec::new() }),
            "}" => drop(groups.pop()),
            "::" => {}
            word => path.push(word.to_owned()),
        }
        is_joined = token == "::";
    }
    all.push(path);
    all
}

/// The other files that a module's code names.
fn imports(modules: &Modules, module: &[String]) -> BTreeSet<Vec<String>> {
    let resolve = |path: Vec<String>| {
        let mut target = module.to_vec();
        for part in &path {
            match part.as_str() {
                "crate" => target.clear(),
                "super" => drop(target.pop()),
                "self" => {}
                _ if modules.contains_key(&[&target[..], std::slice::from_ref(part)].concat()) => {
                    target.push(part.clone())
                }
                _ => break,
            }
        }
        target
    };
    let paths = paths(&modules[module])
        .into_iter()
        .filter(|path| path.len() > 1 && path[1] != "in");
    paths
        .map(resolve)
        .filter(|target| target != module)
        .collect()
}

/// The files that lie on a circle of imports, or lead to one.
fn in_circles(modules: &Modules) -> Vec<String> {
    let mut left: BTreeMap<_, _> = modules
        .keys()
        .map(|module| (module.clone(), imports(modules, module)))
        .collect();
    while let Some(leaf) = left
        .iter()
        .find(|(_, used)| used.iter().all(|other| !left.contains_key(other)))
    {
        left.remove(&leaf.0.clone());
    }
    left.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for folder in CRATES {
        assert_eq!(in_circles(&modules(folder)), [""; 0], "{folder}");
    }
    let mut spoiled = modules("core/src");
    let code = spoiled
        .get_mut(&["loader".to_owned(), "state".to_owned()][..])
        .unwrap();
    code.push_str("use super::{search::Outcome, state};");
    assert!(in_circles(&spoiled).contains(&"loader::state".to_owned()));
}

/// The files whose code holds one of these words.
fn holding(folder: &str, words: &[&str]) -> Vec<String> {
    let modules = modules(folder).into_iter();
    modules
        .filter(|(_, code)| words.iter().any(|word| code.contains(word)))
        .map(|(module, _)| module.join("::"))
        .collect()
}

#[test]
fn everything_after_the_facts_is_pure() {
    let reading = [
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
    let readers = holding("core/src", &reading);
    assert!(readers.contains(&"gather::program".to_owned()));
    let is_pure_stage = |module: &&String| {
        ["rules", "problem", "policy", "facts", "catalog"]
            .iter()
            .any(|stage| module.starts_with(stage))
    };
    assert_eq!(readers.iter().find(is_pure_stage), None);
}

#[test]
fn only_the_tables_of_systems_ask_which_system_it_is() {
    let asking = CRATES
        .map(|folder| holding(folder, &["Os::Linux", "Os::Windows", "Os::Macos"]))
        .concat();
    // The readers name the system of their format, and the start-up check has a default for docs.rs.
    let asking: Vec<&String> = asking
        .iter()
        .filter(|module| !module.starts_with("binary"))
        .collect();
    assert_eq!(
        asking,
        ["platform", "startup", "target_os", "bundle::patch"]
    );
}

#[test]
fn no_module_is_compiled_twice() {
    for folder in CRATES {
        assert_eq!(holding(folder, &["#[path"]), [""; 0]);
    }
}
