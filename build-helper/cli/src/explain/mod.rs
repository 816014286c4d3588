//! `explain`: what does this code mean, and what should I do about it?

use anyhow::{Context, anyhow};
use torch_link_guard_core::report::code::Code;
use torch_link_guard_core::report::text::{listed, nearest, quoted};

use crate::output::{self, BOLD, Outcome};

/// A copy of docs/reference/codes.md, which is not part of this crate's package. A test keeps the two equal.
const PAGE: &str = include_str!("codes.md");

/// How the page starts the heading of a group of codes, and the heading of one code.
const GROUP_HEADING: &str = "## ";
const CODE_HEADING: &str = "### ";

pub fn run(typed: Option<&str>) -> anyhow::Result<Outcome> {
    let text = match typed {
        Some(typed) => explanation(parse_code(typed)?)?,
        None => list_of_codes(),
    };
    output::print(&text)?;
    Ok(Outcome::Fine)
}

/// Parses a code as people paste it, such as `error[library-not-found]:` or `LIBRARY_NOT_FOUND`.
fn parse_code(typed: &str) -> anyhow::Result<Code> {
    let after_bracket = typed.split_once('[').map_or(typed, |(_, rest)| rest);
    let inside = after_bracket.split(']').next().unwrap_or_default();
    let word = inside
        .trim_matches(|character: char| !character.is_alphanumeric())
        .replace(['_', ' '], "-");
    word.parse().map_err(|_| {
        let codes = || Code::ALL.iter().map(|code| code.as_str());
        let part = word.to_lowercase();
        let containing =
            Vec::from_iter(codes().filter(|code| !part.is_empty() && code.contains(&part)));
        let suggestion = match nearest(&word, codes()) {
            _ if !containing.is_empty() => format!(" (it is a part of {})", listed(containing, 8)),
            Some(code) => format!(" (the nearest is {code})"),
            None => String::new(),
        };
        anyhow!(
            "{} is not a code{suggestion}; run `torch-link-guard explain` to list them all",
            quoted(&typed)
        )
    })
}

/// Returns the code whose section starts at this line of the page.
fn code_in_heading(line: &str) -> Option<&str> {
    Some(line.strip_prefix(CODE_HEADING)?.trim_matches('`'))
}

fn explanation(code: Code) -> anyhow::Result<String> {
    let mut lines = PAGE.lines();
    lines
        .find(|line| code_in_heading(line) == Some(code.as_str()))
        .with_context(|| format!("this release has no explanation of {code}"))?;
    let is_heading = |line: &str| line.starts_with(GROUP_HEADING) || line.starts_with(CODE_HEADING);
    let section = Vec::from_iter(lines.take_while(|line| !is_heading(line))).join("\n");
    Ok(format!("{BOLD}{code}{BOLD:#}\n\n{}\n", section.trim()))
}

fn list_of_codes() -> String {
    let mut text = "Run `torch-link-guard explain CODE` with one of these codes.\n".to_owned();
    for line in PAGE.lines() {
        if let Some(group) = line.strip_prefix(GROUP_HEADING) {
            text += &format!("\n{BOLD}{group}{BOLD:#}\n");
        } else if let Some(code) = code_in_heading(line) {
            text += &format!("  {code}\n");
        }
    }
    text
}
