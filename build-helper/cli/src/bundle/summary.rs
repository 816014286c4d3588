//! What `bundle` tells its user.

use std::path::Path;

use indicatif::HumanBytes;
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::process::Timing;
use torch_link_guard_core::text::{listed, printable};

use super::patch::Role;
use super::plan::{Member, Plan};
use super::requirements::Requirements;
use super::update::{Fate, Update};
use crate::output::{self, BAD, DOUBTFUL, FAINT, GOOD};

pub fn contents(plan: &Plan, update: &Update, requirements: &Requirements) -> String {
    let groups = plan
        .members
        .chunk_by(|one, other| one.group.is_some() && one.group == other.group);
    let files: String = groups.map(|members| line(members, update)).collect();
    let needs = needs(requirements)
        .into_iter()
        .map(|(label, text)| format!("{label:<19}{}\n", printable(&text)));
    format!("{files}\n{}{}", needs.collect::<String>(), signatures(plan))
}

/// For one file, or one folder of data.
fn line(members: &[Member], update: &Update) -> String {
    let (member, mut remarks) = (&members[0], Vec::new());
    remarks.extend(match member.role {
        Role::Data if member.group.is_some() => Some(format!("data, {} files", members.len())),
        Role::Data => Some("data".to_owned()),
        Role::Model => Some("model".to_owned()),
        Role::TopLibrary => Some("for plug-ins".to_owned()),
        _ => (member.timing != Timing::Start).then(|| "on demand".to_owned()),
    });
    remarks.extend((!member.patch.edits.is_empty()).then(|| "patched".to_owned()));
    remarks.extend(
        member
            .aliases
            .iter()
            .map(|alias| format!("also {}", output::shown(alias.as_ref()))),
    );
    if members.iter().all(|member| update.keeps(&member.path)) {
        remarks.push("unchanged".to_owned());
    } else if update.fates.get(&member.path) == Some(&Fate::Replaced) {
        remarks.push("replaced".to_owned());
    }
    let remarks = if remarks.is_empty() {
        String::new()
    } else {
        format!("  {FAINT}{}{FAINT:#}", remarks.join(", "))
    };
    format!(
        "{:>11}  {}{remarks}\n",
        HumanBytes(members.iter().map(|member| member.size).sum()).to_string(),
        output::shown(member.group.as_ref().unwrap_or(&member.path))
    )
}

fn needs(requirements: &Requirements) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if let Some(glibc) = &requirements.glibc {
        lines.push(("minimum glibc", glibc.minimum.to_string()));
        lines.push(("  set by", listed(&glibc.set_by, 4)));
        lines.push(("  to lower it", glibc.how_to_lower()));
    }
    if let Some(gpu) = &requirements.gpu {
        let unknown = || "unknown".to_owned();
        lines.push((
            "minimum driver",
            gpu.driver
                .as_ref()
                .map_or_else(unknown, ToString::to_string),
        ));
        lines.push((
            "GPU architectures",
            gpu.kernels
                .as_ref()
                .map_or_else(unknown, |kernels| kernels.names()),
        ));
    }
    lines.extend(
        requirements
            .others()
            .into_iter()
            .map(|name| ("also needs", name)),
    );
    lines
}

fn signatures(plan: &Plan) -> String {
    let broken = plan
        .members
        .iter()
        .filter(|member| member.patch.breaks_signature);
    match listed(broken.map(|member| output::shown(&member.path)), usize::MAX) {
        names if names.is_empty() => names,
        names => format!(
            "{DOUBTFUL}warning{DOUBTFUL:#}: sign these again with `codesign --force`: {names}\n"
        ),
    }
}

pub fn rejected(out: &Path, problems: &[Diagnostic]) -> String {
    let (problems, out) = (output::render(problems), output::shown(out));
    format!(
        "\n{problems}{out}: {BAD}not written{BAD:#}, because the copies would not work on their own\n"
    )
}

/// What becomes of the files that are not part of the new bundle.
fn other_files(update: &Update) -> String {
    let (mut text, mut yours) = (String::new(), Vec::new());
    let warning = format!("{DOUBTFUL}warning{DOUBTFUL:#}");
    for (path, fate) in &update.fates {
        let name = output::shown(path);
        match fate {
            Fate::Unchanged | Fate::Replaced => {}
            Fate::Removed => text += &format!("{:<19}{name}\n", "removed"),
            Fate::Stays { is_changed: false } => yours.push(name),
            Fate::Stays { .. } => {
                text += &format!(
                    "{warning}: {name} is no longer bundled, and stays because it was changed in the bundle\n"
                );
            }
            Fate::SetAside { to, is_changed } => {
                let why = if *is_changed {
                    "was changed in the bundle"
                } else {
                    "is yours, and the bundle needs its name"
                };
                text += &format!(
                    "{warning}: {name} {why}; that file is kept as {}\n",
                    output::shown(to)
                );
            }
        }
    }
    if !yours.is_empty() {
        text += &format!("{:<19}{}\n", "yours, kept", listed(yours, 8));
    }
    text
}

pub fn verdict(out: &Path, plan: &Plan, update: &Update, is_dry_run: bool) -> String {
    let state = if is_dry_run {
        "dry run, nothing written".to_owned()
    } else {
        format!("{GOOD}ok{GOOD:#}")
    };
    format!(
        "{}{}: {state}, {} files, {}\n",
        other_files(update),
        output::shown(out),
        plan.members.len(),
        HumanBytes(plan.size())
    )
}
