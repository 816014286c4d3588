//! Turns a trial that failed, or left something unverified, into a problem.

use super::messages::{TrialFailed, TrialSkipped, TrialUnfinished};
use super::{Finding, Step, Stop, StopKind};
use crate::facts::Facts;
use crate::report::code::Code;
use crate::report::problem::{Impact, Problems, Scope};
use crate::request::Stage;
use crate::settings::TRIAL;
use crate::settings::choices::Trial;
use crate::settings::origin::Origin;

/// Adds the trial's problem, if any, to `problems`, which holds what the other rules have found.
pub fn check(facts: &Facts, finding: &Finding, problems: &mut Problems) {
    match finding.stop.clone() {
        Some(stop) if stop.kind == StopKind::Fault => {
            let is_excused = is_excused(facts, finding, &stop, problems);
            let lacks_program =
                stop.step == Step::Start && finding.report.level == Trial::Libraries;
            // At the level `program`, the linker hook will try the linked file, and that result is the one that counts.
            let is_early = facts.settings.trial == Trial::Program
                && matches!(facts.stage, Stage::BuildScript(_));
            let is_excused = is_excused || lacks_program && is_early;
            problems.add(
                Scope::Trial,
                [TrialFailed {
                    stop,
                    is_excused,
                    lacks_program,
                    loads_late: facts
                        .program()
                        .is_some_and(|program| program.late_load.is_some()),
                }],
            );
        }
        Some(stop) if stop.kind != StopKind::NeedsProgram => {
            problems.add(Scope::Trial, [TrialUnfinished(stop)])
        }
        _ => {
            // By default, a trial that cannot run is only listed as skipped. Someone who asked for one is warned.
            let settings = &facts.settings;
            let is_asked_for =
                settings.trial == Trial::Program || settings.origin(&TRIAL) == Origin::Flag;
            let uses_libtorch = facts.program().is_some_and(|own| own.uses_libtorch());
            let skipped = finding
                .report
                .skipped
                .as_ref()
                .filter(|_| is_asked_for && uses_libtorch);
            let reason = finding.shortfall.as_ref().or(skipped);
            problems.add(Scope::Trial, reason.cloned().map(TrialSkipped));
        }
    }
}

/// Whether a failure is only a remark: either the user has allowed an error that may be its cause, or it happened on a
/// GPU that the program is not meant for.
fn is_excused(facts: &Facts, finding: &Finding, stop: &Stop, problems: &Problems) -> bool {
    let may_be_cause = |scope: Scope, code: Code| match code {
        Code::LibraryInvalid
        | Code::LibraryNotFound
        | Code::LibraryShadowed
        | Code::LibraryUnloadable
        | Code::SymbolClash
        | Code::SymbolMissing
        | Code::SymbolVersionMissing
        | Code::ModelTooNew => scope != Scope::Model || stop.step.model().is_some(),
        Code::VersionMismatch | Code::AbiMismatch => matches!(scope, Scope::Process | Scope::Model),
        Code::CompanionMissing
        | Code::CudaVersionMismatch
        | Code::CudnnVersionMismatch
        | Code::DriverTooOld
        | Code::DriverRestartNeeded
        | Code::GpuArchUnsupported => stop.step.is_on_gpu(),
        _ => false,
    };
    let has_allowed_cause = problems.0.iter().any(|(scope, problem)| {
        let advice = &problem.advice;
        advice.impact == Impact::Fault && may_be_cause(*scope, advice.code)
    });
    let is_named = finding
        .gpu
        .is_some_and(|gpu| facts.settings.gpus.contains(&gpu));
    has_allowed_cause || stop.step.is_on_gpu() && facts.settings.names_a_machine() && !is_named
}
