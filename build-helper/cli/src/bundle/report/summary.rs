//! What `bundle` tells its user.

use std::path::Path;

use indicatif::HumanBytes;
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::report::diagnostic::{Diagnostic, Severity};
use torch_link_guard_core::report::text::{listed, printable};
use torch_link_guard_core::settings::choices::Trial;
use torch_link_guard_loader::process::Timing;

use super::requirements::Requirements;
use crate::arguments::Bundle;
use crate::bundle::patch::Role;
use crate::bundle::plan::{Member, Plan};
use crate::bundle::update::{Action, Origin, Update};
use crate::output::{self, BAD, DOUBTFUL, FAINT, GOOD, counted};

/// How many names in a row, or warnings about files, are shown without `--verbose`.
const FEW: usize = 3;

type Row = (&'static str, String);

/// The report on a bundle that is in place, or would be.
pub fn report(
    arguments: &Bundle,
    (plan, requirements, update): (&Plan, &Requirements, &Update),
    diagnostics: &[Diagnostic],
    trials: &[TrialReport],
) -> String {
    let limit = if arguments.verbose { usize::MAX } else { FEW };
    let (mut text, mut rows) = (String::new(), contents(plan, limit));
    rows.extend(changes(plan, update, limit, arguments.dry_run));
    if arguments.verbose {
        text.extend(plan.members.iter().map(|member| line(member, update)));
        text.push('\n');
        let others = update.other_files(plan);
        rows.push((
            "yours, kept",
            listed(others.iter().map(|path| output::shown(path)), 8),
        ));
    }
    rows.extend(needs(requirements, limit));
    // The inputs of one install have the same trial, which runs for the first of them.
    let is_news = |(index, trial): &(usize, &TrialReport)| *index == 0 || !trial.remembered;
    let trials = trials
        .iter()
        .enumerate()
        .filter(is_news)
        .filter(|(_, own)| own.level != Trial::Off);
    let mut lines = Vec::from_iter(trials.flat_map(|(_, trial)| trial.lines()));
    lines.dedup();
    rows.extend(lines.into_iter().map(|line| ("trial", line)));
    for (label, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
        text += &format!("{label:<19}{}\n", printable(value));
    }

    let warnings = Vec::from_iter(
        signatures(plan)
            .into_iter()
            .chain(kept_files(update, arguments.dry_run)),
    );
    for warning in warnings.iter().take(limit) {
        text += &format!("{DOUBTFUL}warning{DOUBTFUL:#}: {warning}\n");
    }
    if warnings.len() > limit {
        text += &format!(
            "{} more files were kept; --verbose shows the warning for each\n",
            warnings.len() - limit
        );
    }
    let is_warning = |diagnostic: &&Diagnostic| diagnostic.severity == Severity::Warning;
    let count = warnings.len() + diagnostics.iter().filter(is_warning).count();
    text + &last_line(arguments, plan, count)
}

fn last_line(arguments: &Bundle, plan: &Plan, warnings: usize) -> String {
    let state = match arguments.dry_run {
        true => "dry run, nothing written".to_owned(),
        false => format!("{GOOD}ok{GOOD:#}"),
    };
    let warnings = match warnings {
        0 => String::new(),
        count => format!(", {DOUBTFUL}{}{DOUBTFUL:#}", counted(count, "warning")),
    };
    let (out, total) = (output::shown(&arguments.out), amount(plan.members.iter()));
    format!("{out}: {state}, {total}{warnings}\n")
}

pub fn rejected(out: &Path, is_written: bool) -> String {
    let (state, reason) = match is_written {
        true => (
            "broken",
            "although it is up to date, because of a file in it that is not the bundle's",
        ),
        false => (
            "not written",
            "because the copies would not work on their own",
        ),
    };
    format!("{}: {BAD}{state}{BAD:#}, {reason}\n", output::shown(out))
}

/// Such as `3 files, 1.20 MiB`.
fn amount<'a>(members: impl Iterator<Item = &'a Member>) -> String {
    let sizes = Vec::from_iter(members.map(|member| member.size));
    format!(
        "{}, {}",
        counted(sizes.len(), "file"),
        HumanBytes(sizes.iter().sum())
    )
}

/// Each group is one file, or one folder of data.
fn groups(members: &[Member]) -> impl Iterator<Item = &[Member]> {
    members.chunk_by(|one, other| one.group.is_some() && one.group == other.group)
}

fn contents(plan: &Plan, limit: usize) -> Vec<Row> {
    let names = |role: Role| listed(plan.with_role(role).map(|own| own.path.display()), limit);
    let is_library = |member: &&Member| Role::Model < member.role && member.role < Role::Input;
    let data = groups(&plan.members).filter_map(|members| match &members[0].group {
        Some(folder) => Some(format!("{} ({})", folder.display(), amount(members.iter()))),
        None => (members[0].role == Role::Data).then(|| members[0].path.display().to_string()),
    });
    vec![
        ("inputs", names(Role::Input)),
        ("libraries", amount(plan.members.iter().filter(is_library))),
        ("models", names(Role::Model)),
        ("data", listed(data, limit)),
    ]
}

/// Says how the bundle differs from an earlier one.
fn changes(plan: &Plan, update: &Update, limit: usize, is_dry_run: bool) -> Vec<Row> {
    if update.existing.is_empty() {
        return Vec::new();
    }
    let written = plan
        .members
        .iter()
        .filter(|member| !update.keeps(&member.path));
    let written = match listed(written.map(|member| member.path.display()), limit) {
        none if none.is_empty() => "nothing".to_owned(),
        names => names,
    };
    let removed = listed(update.removed().map(|path| path.display()), limit);
    match is_dry_run {
        true => vec![("would write", written), ("would remove", removed)],
        false => vec![("written", written), ("removed", removed)],
    }
}

/// The line of `--verbose` for one file.
fn line(member: &Member, update: &Update) -> String {
    let mut remarks = Vec::from_iter(match member.role {
        Role::Data => Some("data".to_owned()),
        Role::Model => Some("model".to_owned()),
        Role::TopLibrary => Some("for plug-ins".to_owned()),
        _ => (member.timing != Timing::Start).then(|| "on demand".to_owned()),
    });
    remarks.extend((!member.patch.edits.is_empty()).then(|| "patched".to_owned()));
    let aliases = member.aliases.iter();
    remarks.extend(aliases.map(|alias| format!("also {}", output::shown(alias.as_ref()))));
    if update.keeps(&member.path) {
        remarks.push("unchanged".to_owned());
    } else if update.action(&member.path) == Some(&Action::Replace) {
        remarks.push("replaced".to_owned());
    }
    let remarks = if remarks.is_empty() {
        String::new()
    } else {
        format!("  {FAINT}{}{FAINT:#}", remarks.join(", "))
    };
    format!(
        "{:>11}  {}{remarks}\n",
        HumanBytes(member.size).to_string(),
        output::shown(&member.path)
    )
}

fn needs(requirements: &Requirements, limit: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    if let Some(glibc) = &requirements.glibc {
        rows.push(("minimum glibc", glibc.minimum.to_string()));
        rows.push(("  set by", listed(&glibc.set_by, limit)));
        rows.push(("  to lower it", glibc.how_to_lower()));
    }
    if let Some(gpu) = &requirements.gpu {
        let unknown = || "unknown".to_owned();
        let (driver, kernels) = (gpu.driver.as_ref(), gpu.kernels.as_ref());
        rows.push((
            "minimum driver",
            driver.map_or_else(unknown, ToString::to_string),
        ));
        rows.push((
            "GPU architectures",
            kernels.map_or_else(unknown, |kernels| kernels.names()),
        ));
    }
    rows.extend(
        requirements
            .others()
            .into_iter()
            .map(|name| ("also needs", name)),
    );
    rows
}

fn signatures(plan: &Plan) -> Option<String> {
    let broken = plan
        .members
        .iter()
        .filter(|member| member.patch.breaks_signature);
    let names = listed(broken.map(|member| output::shown(&member.path)), usize::MAX);
    (!names.is_empty()).then(|| format!("sign these again with `codesign --force`: {names}"))
}

/// A warning for each file that would have been replaced or removed if it were the bundle's own.
fn kept_files<'a>(update: &'a Update, is_dry_run: bool) -> impl Iterator<Item = String> + 'a {
    let verb = if is_dry_run { "would be" } else { "is" };
    update.existing.iter().filter_map(move |(path, existing)| {
        let why = match existing.origin {
            Origin::Changed => "was changed in the bundle",
            Origin::Unknown => "may have been changed, which the old manifest cannot tell",
            _ => "is yours",
        };
        let outcome = match &existing.action {
            Action::Leave => "it is no longer bundled, and stays".to_owned(),
            Action::SetAside(name) => format!(
                "the bundle needs its name, so it {verb} kept as {}",
                output::shown(name)
            ),
            _ => return None,
        };
        Some(format!("{} {why}; {outcome}", output::shown(path)))
    })
}
