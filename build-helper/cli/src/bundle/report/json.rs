//! The document that `bundle --json` prints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::report::diagnostic::{Diagnostic, has_errors};
use torch_link_guard_loader::version::Version;

use super::requirements::Requirements;
use crate::bundle::manifest::key;
use crate::bundle::patch::Role;
use crate::bundle::plan::{Member, Plan};
use crate::bundle::update::{Action, Origin, Update};

/// Builds the document. `planned` is None if an input has errors, since no plan is made then.
pub fn document(
    out: &Path,
    diagnostics: &[Diagnostic],
    planned: Option<(&Plan, &Requirements, &Update)>,
    is_written: bool,
    trials: &[TrialReport],
) -> Value {
    let members = planned.iter().flat_map(|&(plan, _, update)| {
        plan.members.iter().map(move |member| {
            json!({
                "path": key(&member.path),
                "source": member.source.to_string_lossy(),
                "size": member.size_of_copy(),
                "kind": match member.role {
                    Role::Input => "input",
                    Role::Model => "model",
                    Role::Data => "data",
                    _ => "library",
                },
                "on_demand": !member.timing.is_before_main(),
                "gpu_part": plan.is_in_gpu_dir(&member.path),
                "patched": !member.patch.edits.is_empty(),
                "needs_signing": member.patch.breaks_signature,
                "unchanged": update.keeps(&member.path),
                "links": Vec::from_iter(member.links().map(|link| key(&link))),
            })
        })
    });
    let removed = planned.iter().flat_map(|(.., update)| update.removed());
    json!({
        "schema": 1,
        "ok": !has_errors(diagnostics),
        "written": is_written,
        "out": out.to_string_lossy(),
        "diagnostics": crate::json::diagnostics(diagnostics),
        "contents": Vec::from_iter(members),
        "sizes": planned.map(|(plan, ..)| sizes(plan)),
        "removed": Vec::from_iter(removed.map(|path| key(path))),
        "yours": Vec::from_iter(planned.iter().flat_map(|(plan, _, update)| users_files(plan, update))),
        "trials": Vec::from_iter(trials.iter().map(crate::json::trial)),
        "needs": planned.map(|(_, requirements, _)| needs(requirements)),
    })
}

fn sizes(plan: &Plan) -> Value {
    let rest = plan
        .members
        .iter()
        .filter(|member| !plan.is_in_gpu_dir(&member.path));
    json!({
        "total": plan.members.iter().map(Member::size_of_copy).sum::<u64>(),
        "without_gpu_part": rest.map(Member::size_of_copy).sum::<u64>(),
    })
}

/// Lists the user's files in the output folder, with the former name of any that was renamed.
fn users_files(plan: &Plan, update: &Update) -> Vec<Value> {
    let mut all = BTreeMap::from_iter(
        update
            .other_files(plan)
            .into_iter()
            .map(|path| (path, (None, false))),
    );
    for (path, existing) in &update.existing {
        let is_changed = existing.origin == Origin::Changed;
        match &existing.action {
            Action::RenameTo(name) => all.insert(name.clone(), (Some(key(path)), is_changed)),
            Action::Leave => all.insert(path.clone(), (None, is_changed)),
            _ => None,
        };
    }
    let describe = |(path, (was, is_changed)): (PathBuf, _)| json!({"path": key(&path), "was": was, "changed": is_changed});
    all.into_iter().map(describe).collect()
}

fn needs(requirements: &Requirements) -> Value {
    let (glibc, gpu) = (requirements.glibc.as_ref(), requirements.gpu.as_ref());
    let kernels = gpu.and_then(|gpu| gpu.kernels.as_ref());
    json!({
        "glibc": glibc.map(|glibc| json!({
            "version": glibc.minimum.as_str(),
            "set_by": glibc.set_by,
            "to_lower": glibc.how_to_lower(),
        })),
        "minimum_driver": gpu.and_then(|gpu| gpu.driver.as_ref()).map(Version::as_str),
        "gpu_archs": kernels.map(|kernels| kernels.machine_code()),
        "ptx_archs": kernels.map(|kernels| kernels.ptx()),
        "also": requirements.others(),
    })
}
