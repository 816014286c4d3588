//! The parts that the JSON documents of several commands share.

use serde_json::{Value, json};
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::report::diagnostic::Diagnostic;

pub fn diagnostics(diagnostics: &[Diagnostic]) -> Vec<Value> {
    diagnostics.iter().map(diagnostic).collect()
}

fn diagnostic(diagnostic: &Diagnostic) -> Value {
    let evidence = diagnostic.evidence.iter();
    let evidence = evidence.map(|item| json!({"label": item.label, "text": item.text}));
    let mut object = json!({
        "code": diagnostic.code.as_str(),
        "severity": diagnostic.severity.as_str(),
        "message": diagnostic.message,
        "evidence": Vec::from_iter(evidence),
        "fix": diagnostic.fix,
        "commands": diagnostic.commands,
    });
    if let Some(group) = diagnostic.group {
        object["group"] = json!(group.as_str());
    }
    object
}

pub fn trial(report: &TrialReport) -> Value {
    let steps = report.steps.iter();
    let not_run = report.not_run.iter();
    json!({
        "level": report.level.as_str(),
        "device": report.device,
        "steps": Vec::from_iter(steps.map(|step| json!({"name": step.name, "ok": step.ok}))),
        "not_run": Vec::from_iter(not_run.map(|step| json!({"name": step.name, "reason": step.reason}))),
        "skipped": report.skipped,
        "remembered": report.remembered,
    })
}
