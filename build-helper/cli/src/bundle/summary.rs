//! What `bundle` tells its user.

use std::path::Path;

use indicatif::HumanBytes;
use torch_link_guard_core::diagnostic::Diagnostic;
use torch_link_guard_core::process::Timing;
use torch_link_guard_core::text::{listed, printable};

use super::plan::{Member, Plan};
use super::requirements::Requirements;
use crate::output::{self, BAD, DOUBTFUL, FAINT, GOOD};

pub fn contents(plan: &Plan, requirements: &Requirements) -> String {
    let files: String = plan.members.iter().map(file).collect();
    let needs = needs(requirements)
        .into_iter()
        .map(|(label, text)| format!("{label:<19}{}\n", printable(&text)));
    format!("{files}\n{}{}", needs.collect::<String>(), signatures(plan))
}

fn file(member: &Member) -> String {
    let mut remarks = Vec::new();
    remarks.extend((member.timing != Timing::Start).then(|| "on demand".to_owned()));
    remarks.extend((!member.patch.edits.is_empty()).then(|| "patched".to_owned()));
    remarks.extend(
        member
            .aliases
            .iter()
            .map(|alias| format!("also {}", output::shown(alias.as_ref()))),
    );
    let remarks = if remarks.is_empty() {
        String::new()
    } else {
        format!("  {FAINT}{}{FAINT:#}", remarks.join(", "))
    };
    format!(
        "{:>11}  {}{remarks}\n",
        HumanBytes(member.size).to_string(),
        output::shown(member.name.as_ref())
    )
}

fn needs(requirements: &Requirements) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    lines.extend(
        requirements
            .glibc
            .iter()
            .map(|version| ("minimum glibc", version.to_string())),
    );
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
    if requirements.needs_redistributable {
        lines.push((
            "also needs",
            "the Microsoft Visual C++ Redistributable".to_owned(),
        ));
    }
    lines.extend(
        requirements
            .files
            .iter()
            .map(|name| ("also needs", name.clone())),
    );
    lines
}

fn signatures(plan: &Plan) -> String {
    let broken = plan
        .members
        .iter()
        .filter(|member| member.patch.breaks_signature);
    match listed(
        broken.map(|member| output::shown(member.name.as_ref())),
        usize::MAX,
    ) {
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

pub fn verdict(out: &Path, plan: &Plan, is_dry_run: bool) -> String {
    let state = if is_dry_run {
        "dry run, nothing written".to_owned()
    } else {
        format!("{GOOD}ok{GOOD:#}")
    };
    format!(
        "{}: {state}, {} files, {}\n",
        output::shown(out),
        plan.members.len(),
        HumanBytes(plan.size())
    )
}
