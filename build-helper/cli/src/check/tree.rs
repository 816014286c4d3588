//! The tree that `check --tree` prints. Each library appears once, under the file that loads it.

use std::fmt::Write;

use torch_link_guard_core::report::text::printable;
use torch_link_guard_loader::process::{FoundBy, Link, Process, Resolution, Timing};

use crate::output::{self, BAD, FAINT};

const MAX_DEPTH: usize = 64;

pub fn render(process: &Process) -> String {
    let mut text = format!("{}\n", output::shown(&process.objects[0].path));
    let mut shown = vec![false; process.objects.len()];
    shown[0] = true;
    let mut pending = rows(process, 0, "", &mut shown);
    while let Some((line, child)) = pending.pop() {
        let _ = writeln!(text, "{line}");
        if let Some((index, indent)) = child {
            pending.extend(rows(process, index, &indent, &mut shown));
        }
    }
    text + "\n"
}

/// A line of the tree, with the index and the indent of the object whose libraries go below it.
type Row = (String, Option<(usize, String)>);

/// Returns the rows for the libraries that `parent` needs, in reverse order so that they can be popped off a stack.
fn rows(process: &Process, parent: usize, indent: &str, shown: &mut [bool]) -> Vec<Row> {
    let (mut labels, mut repeats) = (Vec::new(), 0);
    for link in &process.objects[parent].links {
        match link.resolution {
            Resolution::Loaded(index)
                if shown[index] || process.objects[index].parent != Some(parent) =>
            {
                repeats += 1
            }
            Resolution::Loaded(index) => {
                shown[index] = true;
                labels.push((loaded_label(process, link, index), Some(index)));
            }
            Resolution::System => {
                labels.push((format!("{} {FAINT}[system]{FAINT:#}", name(link)), None))
            }
            Resolution::Unresolved => {
                labels.push((format!("{} {BAD}[not loaded]{BAD:#}", name(link)), None))
            }
        }
    }
    labels.extend((repeats > 0).then(|| {
        (
            format!("{FAINT}{repeats} more, shown elsewhere{FAINT:#}"),
            None,
        )
    }));
    let row = |(from_end, (label, child)): (usize, (String, Option<usize>))| {
        let (branch, below) = if from_end == 0 {
            ("└── ", "    ")
        } else {
            ("├── ", "│   ")
        };
        let deeper = if indent.chars().count() < MAX_DEPTH * 4 {
            format!("{indent}{below}")
        } else {
            indent.to_owned()
        };
        (
            format!("{indent}{branch}{label}"),
            child.map(|index| (index, deeper)),
        )
    };
    labels.into_iter().rev().enumerate().map(row).collect()
}

fn name(link: &Link) -> String {
    printable(&link.name.to_string_lossy())
}

fn loaded_label(process: &Process, link: &Link, index: usize) -> String {
    let object = &process.objects[index];
    let mut rule = process
        .platform
        .os
        .system()
        .rule_name(object.found_by)
        .to_owned();
    if let Some(owner) = object
        .search_path_owner
        .filter(|&owner| Some(owner) != object.parent)
    {
        rule = format!(
            "{rule} of {}",
            printable(&process.objects[owner].file_name())
        );
    }
    let timing = match object.timing {
        Timing::Start => "",
        Timing::Constructor => ", with a GPU driver",
        Timing::OnDemand | Timing::Optional => ", on demand",
    };
    let folder = if object.found_by == FoundBy::Interpreter {
        String::new()
    } else {
        output::shown(object.folder())
    };
    format!("{} [{rule}{timing}] {FAINT}{folder}{FAINT:#}", name(link))
}
