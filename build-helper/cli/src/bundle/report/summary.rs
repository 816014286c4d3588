//! The text that `bundle` prints.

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
use crate::output::{self, BAD, FAINT, GOOD, WARNING, counted};

/// The most names in one row, and the most warnings about files, that are shown without `--verbose`.
const DEFAULT_LIMIT: usize = 3;

type Row = (&'static str, String);

/// Renders the report on a bundle that was written, or that a dry run would write.
pub fn report(
    arguments: &Bundle,
    (plan, requirements, update): (&Plan, &Requirements, &Update),
    diagnostics: &[Diagnostic],
    trials: &[TrialReport],
) -> String {
    let limit = if arguments.verbose {
        usize::MAX
    } else {
        DEFAULT_LIMIT
    };
    let (mut text, mut rows) = (String::new(), contents(plan, limit));
    rows.extend(parts(plan));
    rows.extend(changes(plan, update, limit, arguments.dry_run));
    if arguments.verbose {
        text.extend(
            plan.members
                .iter()
                .map(|member| verbose_line(member, update)),
        );
        text.push('\n');
        let others = update.other_files(plan);
        rows.push((
            "yours, kept",
            listed(others.iter().map(|path| output::shown(path)), 8),
        ));
    }
    rows.extend(needs(requirements, limit));
    // Inputs that use the same install share one trial. It runs for the first, and is remembered for the others.
    let is_first_or_fresh =
        |(index, trial): &(usize, &TrialReport)| *index == 0 || !trial.remembered;
    let trials = trials
        .iter()
        .enumerate()
        .filter(is_first_or_fresh)
        .filter(|(_, trial)| trial.level != Trial::Off);
    let mut lines = Vec::from_iter(trials.flat_map(|(_, trial)| trial.lines()));
    lines.dedup();
    rows.extend(lines.into_iter().map(|line| ("trial", line)));
    for (label, value) in rows.iter().filter(|(_, value)| !value.is_empty()) {
        text += &format!("{label:<19}{}\n", printable(value));
    }

    let warnings = Vec::from_iter(
        signing_warning(plan)
            .into_iter()
            .chain(kept_file_warnings(update, arguments.dry_run)),
    );
    for warning in warnings.iter().take(limit) {
        text += &format!("{WARNING}warning{WARNING:#}: {warning}\n");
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
        count => format!(", {WARNING}{}{WARNING:#}", counted(count, "warning")),
    };
    let (out, total) = (
        output::shown(&arguments.out),
        count_and_size(plan.members.iter()),
    );
    format!("{out}: {state}, {total}{warnings}\n")
}

/// Renders the last line for a bundle that has errors.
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

/// Formats the number and total size of some files, such as `3 files, 1.20 MiB`.
fn count_and_size<'a>(members: impl Iterator<Item = &'a Member>) -> String {
    let sizes = Vec::from_iter(members.map(|member| member.size));
    format!(
        "{}, {}",
        counted(sizes.len(), "file"),
        HumanBytes(sizes.iter().sum())
    )
}

/// Splits the members into groups. A folder of data is one group, and every other file is its own.
fn groups(members: &[Member]) -> impl Iterator<Item = &[Member]> {
    members.chunk_by(|one, other| one.group.is_some() && one.group == other.group)
}

fn contents(plan: &Plan, limit: usize) -> Vec<Row> {
    let names = |role: Role| {
        listed(
            plan.with_role(role).map(|member| member.path.display()),
            limit,
        )
    };
    let is_library = |member: &&Member| Role::Model < member.role && member.role < Role::Input;
    let data = groups(&plan.members).filter_map(|members| match &members[0].group {
        Some(folder) => Some(format!(
            "{} ({})",
            folder.display(),
            count_and_size(members.iter())
        )),
        None => (members[0].role == Role::Data).then(|| members[0].path.display().to_string()),
    });
    vec![
        ("inputs", names(Role::Input)),
        (
            "libraries",
            count_and_size(plan.members.iter().filter(is_library)),
        ),
        ("models", names(Role::Model)),
        ("data", listed(data, limit)),
    ]
}

/// Returns the size of the GPU part and that of the rest, if the bundle would run without the former.
fn parts(plan: &Plan) -> Vec<Row> {
    let size = |is_wanted: &dyn Fn(&Member) -> bool| {
        count_and_size(plan.members.iter().filter(|member| is_wanted(member)))
    };
    match &plan.gpu_dir {
        Some(folder) => vec![
            (
                "GPU part",
                format!(
                    "{}, in {}",
                    size(&|member| plan.is_in_gpu_dir(&member.path)),
                    folder.display()
                ),
            ),
            (
                "without it",
                size(&|member| !plan.is_in_gpu_dir(&member.path)),
            ),
        ],
        None if plan.loads_late => vec![(
            "GPU part",
            format!(
                "{}; --gpu-dir gives it a folder of its own",
                size(&|member| member.is_for_gpu)
            ),
        )],
        None => Vec::new(),
    }
}

/// Returns the rows that say how the bundle differs from the earlier one in the folder.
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

/// Renders the line that `--verbose` prints for one file.
fn verbose_line(member: &Member, update: &Update) -> String {
    let mut remarks = Vec::from_iter(match member.role {
        Role::Data => Some("data".to_owned()),
        Role::Model => Some("model".to_owned()),
        Role::TopLibrary => Some("for plug-ins".to_owned()),
        _ if member.timing == Timing::Constructor => Some("with a GPU driver".to_owned()),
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

fn signing_warning(plan: &Plan) -> Option<String> {
    let broken = plan
        .members
        .iter()
        .filter(|member| member.patch.breaks_signature);
    let names = listed(broken.map(|member| output::shown(&member.path)), usize::MAX);
    (!names.is_empty()).then(|| format!("sign these again with `codesign --force`: {names}"))
}

/// Returns a warning for each file that is kept because it is the user's, or because the user changed it.
fn kept_file_warnings<'a>(
    update: &'a Update,
    is_dry_run: bool,
) -> impl Iterator<Item = String> + 'a {
    let verb = if is_dry_run { "would be" } else { "is" };
    update.existing.iter().filter_map(move |(path, existing)| {
        let why = match existing.origin {
            Origin::Changed => "was changed in the bundle",
            Origin::Unknown => "may have been changed (the old manifest has no digest for it)",
            _ => "is yours",
        };
        let outcome = match &existing.action {
            Action::Leave => "it is no longer bundled, and stays".to_owned(),
            Action::RenameTo(name) => format!(
                "the bundle needs its name, so it {verb} kept as {}",
                output::shown(name)
            ),
            _ => return None,
        };
        Some(format!("{} {why}; {outcome}", output::shown(path)))
    })
}
