//! Adds the call of the guard to a build script.

use std::path::Path;

use cargo_metadata::{DependencyKind, Metadata};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use torch_link_guard_core::project::manifest::Manifest;
use torch_link_guard_core::report::code::Code;
use torch_link_guard_loader::files::{read_text, real, same_file};

use super::file::{Change, Files, Outcome};
use super::packages::{Member, script_of};
use crate::cargo::GUARD;
use crate::setup::messages::ObsoleteLinkArgument;

pub fn add_call(files: &mut Files, package: &Member, function: &str, workspace: &Metadata) {
    let (folder, guard) = (package.folder(), package.guard());
    let name = guard
        .and_then(|guard| guard.rename.as_deref())
        .unwrap_or(GUARD);
    let call = format!("{}::{function}();", name.replace('-', "_"));
    let path = package
        .script()
        .map_or_else(|| folder.join("build.rs"), Path::to_owned);
    let scripts = workspace.packages.iter().filter_map(script_of);
    let is_shared = scripts.filter(|own| same_file(own, &path)).count() > 1;
    let helpers = package.metadata.dependencies.iter();
    let helpers = Vec::from_iter(
        helpers.filter(|used| used.kind == DependencyKind::Build && used.name != GUARD),
    );
    let is_outside_crates_io =
        |source: Option<&cargo_metadata::Source>| source.is_none_or(|own| !own.is_crates_io());
    let reject_reason = if guard.is_some_and(|guard| guard.optional || guard.target.is_some()) {
        Some("the guard is a dependency only for some features or targets")
    } else if Manifest::read(folder).is_some_and(|manifest| manifest.build_script().is_none()) {
        Some("Cargo.toml has `build = false`, which must be removed")
    } else if is_shared || path.exists() && !real(&path).starts_with(real(folder)) {
        Some("other packages use it too, or may do so")
    } else if path.exists()
        && helpers
            .iter()
            .any(|used| is_outside_crates_io(used.source.as_ref()))
    {
        Some("one of its own build-dependencies may call the guard already")
    } else {
        None
    };
    let has_other_crates = !helpers.is_empty();
    let description = format!("call {call} at the start of main");
    let mut change = Change::new(description, |text| match reject_reason {
        Some(reason) => Err(reason.to_owned()),
        None => with_call(text, &call, has_other_crates),
    });
    change.follow_up =
        " unless the script calls the guard already,\nand have it print cargo:rerun-if-changed=PATH for each file that it reads"
            .to_owned();
    files.edit(&path, Code::GuardNotCalled, change);
    if read_text(&path).is_some_and(|text| text.contains("--copy-dt-needed-entries")) {
        files.warn(ObsoleteLinkArgument(path));
    }
}

/// Returns the script with `call` as the first statement of `main`, unless that could change what the script does.
fn with_call(text: &str, call: &str, has_other_crates: bool) -> Outcome {
    if text.trim().is_empty() {
        return Ok(Some(format!("fn main() {{\n    {call}\n}}\n")));
    }
    let tokens: TokenStream = text.parse().map_err(|_| "it is not valid Rust")?;
    let code = tokens.to_string().replace(' ', "");
    if code.contains(call) {
        return Ok(None);
    }
    if mentions(tokens.clone(), &["mod", "include"]) {
        return Err("it takes code from other files, which may call the guard already".to_owned());
    }
    // A script that uses only the standard library and none of these words can read nothing but variables.
    let io_words = [
        "fs",
        "process",
        "path",
        "os",
        "net",
        "time",
        "extern",
        "current_dir",
        "current_exe",
    ];
    let may_read_files = has_other_crates || mentions(tokens.clone(), &io_words);
    let body = body_of_main(tokens)
        .ok_or("it has no single, unconditional `fn main` without an inner attribute")?;
    if !body.stream().is_empty() && may_read_files && !always_prints_rerun_if(body.stream()) {
        return Err("it does not always print `cargo:rerun-if-changed`, so Cargo may run it after any change in the package. \
                    The guard prints such lines, after which Cargo would watch only the files that they name"
            .to_owned());
    }
    let start = body.span_open().byte_range().end;
    let (before, after) = text.split_at(start);
    let (rest_of_line, below) = after.split_once('\n').unwrap_or((after, ""));
    Ok(Some(match rest_of_line.trim() {
        rest if rest.is_empty() || rest.starts_with("//") => {
            let next = below
                .lines()
                .find(|line| !line.trim().is_empty())
                .unwrap_or_default();
            let indent = &next[..next.len() - next.trim_start().len()];
            let indent = if indent.is_empty() { "    " } else { indent };
            format!("{before}{rest_of_line}\n{indent}{call}\n{below}")
        }
        rest if rest.starts_with('}') => format!("{before}\n    {call}\n{}", after.trim_start()),
        _ => format!("{before} {call}{after}"),
    }))
}

fn mentions(tokens: TokenStream, words: &[&str]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => words.iter().any(|own| word == own),
        TokenTree::Group(group) => mentions(group.stream(), words),
        _ => false,
    })
}

/// Returns whether a top-level statement of `main` prints `cargo:rerun-if-`, before anything can return or exit.
fn always_prints_rerun_if(body: TokenStream) -> bool {
    let tokens = Vec::from_iter(body);
    let statements =
        tokens.split(|token| matches!(token, TokenTree::Punct(own) if own.as_char() == ';'));
    let mut reached = statements
        .map(|tokens| TokenStream::from_iter(tokens.iter().cloned()))
        .take_while(|statement| !mentions(statement.clone(), &["return", "exit"]));
    reached.any(|statement| {
        let code = statement
            .to_string()
            .replace(' ', "")
            .replace("cargo::", "cargo:");
        code.starts_with("println!(\"cargo:rerun-if-")
    })
}

/// Returns the body of `main`, if a statement can be put at its start.
fn body_of_main(tokens: TokenStream) -> Option<Group> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is_braces = |token: &TokenTree| matches!(token, TokenTree::Group(own) if own.delimiter() == Delimiter::Brace);
    let is_word =
        |token: &TokenTree, word: &str| matches!(token, TokenTree::Ident(own) if own == word);
    let ends_item = |token: &TokenTree| {
        is_braces(token) || matches!(token, TokenTree::Punct(own) if own.as_char() == ';')
    };
    let is_main = |item: &&[TokenTree]| {
        item.windows(2)
            .any(|own| is_word(&own[0], "fn") && is_word(&own[1], "main"))
    };
    let mut mains = tokens.split_inclusive(ends_item).filter(is_main);
    let (TokenTree::Group(body), head) = mains
        .next()
        .filter(|_| mains.next().is_none())?
        .split_last()?
    else {
        return None;
    };
    let is_conditional = head
        .iter()
        .any(|token| token.to_string().starts_with("[cfg"));
    let first: String = body
        .stream()
        .into_iter()
        .take(2)
        .map(|own| own.to_string())
        .collect();
    // An inner attribute has to come first.
    (!is_conditional && first != "#!").then(|| body.clone())
}

#[cfg(test)]
mod tests {
    use super::with_call;

    #[test]
    fn the_call_becomes_the_first_statement_of_the_real_main() {
        for (before, after) in [
            ("", "fn main() {\n    g();\n}\n"),
            ("fn main() {}\n", "fn main() {\n    g();\n}\n"),
            (
                "// é fn main() {\nfn a() { fn main() {} }\nfn main() -> R<()> { // why\n\tprintln!(\"cargo::rerun-if-changed={{\");\n\tfs::read(a)\n}\n",
                "// é fn main() {\nfn a() { fn main() {} }\nfn main() -> R<()> { // why\n\tg();\n\tprintln!(\"cargo::rerun-if-changed={{\");\n\tfs::read(a)\n}\n",
            ),
            (
                "fn main() { p!(\"cargo:rustc-cfg=a\"); }\n",
                "fn main() { g(); p!(\"cargo:rustc-cfg=a\"); }\n",
            ),
        ] {
            assert_eq!(with_call(before, "g();", false), Ok(Some(after.to_owned())));
            assert_eq!(with_call(after, "g();", false), Ok(None));
        }
    }

    #[test]
    fn a_script_that_could_change_its_meaning_is_refused() {
        for (text, reason) in [
            ("fn main() {", "not valid"),
            ("include!(\"main.rs\");", "other files"),
            ("mod gpu; fn main() { gpu::link(); }", "other files"),
            (
                "fn main() { #[cfg(windows)] println!(\"cargo:rerun-if-changed=a\"); fs::read(b); }",
                "any change",
            ),
            (
                "fn main() { if a { println!(\"cargo:rerun-if-changed=a\"); } fs::read(b); }",
                "any change",
            ),
            (
                "fn main() { if fs::exists(a) { return; } b(); println!(\"cargo:rerun-if-changed=a\"); }",
                "any change",
            ),
            ("#[cfg(unix)] fn main() {}", "no single"),
            (
                "#[cfg(unix)] fn main() {} #[cfg(windows)] fn main() {}",
                "no single",
            ),
            ("fn main() { #![allow(unused)] }", "no single"),
            (
                "fn main() { std::fs::read(\"a\"); } // rerun-if-changed",
                "any change",
            ),
        ] {
            assert!(
                with_call(text, "g();", false).unwrap_err().contains(reason),
                "{text}"
            );
        }
    }
}
