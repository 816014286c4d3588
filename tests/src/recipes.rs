//! The recipes in the manual, for tests that carry them out.

use crate::repository;

/// The first block of code under a heading of the page for teams.
#[track_caller]
pub fn team_recipe(heading: &str) -> String {
    recipe("docs/guide/teams.md", heading)
}

/// The first block of code under a heading of a page.
#[track_caller]
pub fn recipe(page: &str, heading: &str) -> String {
    let page = std::fs::read_to_string(repository().join(page)).unwrap();
    let (_, section) = page
        .split_once(&format!("\n## {heading}\n"))
        .expect(heading);
    let block = section.split("```").nth(1).unwrap();
    block.split_once('\n').unwrap().1.to_owned()
}
