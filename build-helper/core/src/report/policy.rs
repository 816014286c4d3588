//! Decides how severe each problem is, and which ones only follow from another.

use super::code::Code;
use super::diagnostic::{Diagnostic, Severity};
use super::problem::{Advice, Impact, Problem, Problems, Scope};
use crate::request::{Mode, Stage};
use crate::settings::Settings;
use crate::settings::choices::Verify;

/// Turns problems into diagnostics, the most severe first. An allowed problem becomes a note, and then hides nothing.
pub fn apply(problems: &Problems, settings: &Settings, stage: &Stage) -> Vec<Diagnostic> {
    let mut weighed = Vec::new();
    let mut causes = Vec::new();
    for (scope, problem) in &problems.0 {
        let advice = &problem.advice;
        let is_raised = settings.verify == Verify::Strict
            && advice.code.group() == Some(Code::VerificationUnavailable);
        let own = if is_raised {
            Severity::Error
        } else {
            severity_of(advice.impact)
        };
        let severity = own.max(ceiling(*scope, advice.code, settings, stage));
        if advice.impact == Impact::Fault && severity != Severity::Note {
            causes.push((*scope, advice.code));
        }
        weighed.push((severity, *scope, problem));
    }
    weighed.retain(|(_, scope, problem)| {
        // What is wrong with a model explains nothing about the program.
        let mut possible = causes
            .iter()
            .filter(|(own, _)| *own != Scope::Model || *scope == Scope::Model);
        !possible.any(|&(_, cause)| follows(*scope, &problem.advice, cause))
    });
    weighed.sort_by_key(|&(severity, scope, ..)| (severity, scope));
    weighed
        .into_iter()
        .map(|(severity, _, problem)| {
            diagnostic(problem.message.clone(), problem.advice.clone(), severity)
        })
        .collect()
}

/// Reports a problem that no setting can allow, such as a setting that cannot be read.
pub(super) fn without_settings(message: String, advice: Advice) -> Diagnostic {
    let severity = severity_of(advice.impact);
    diagnostic(message, advice, severity)
}

/// Reports a problem that has stopped a command, whatever its impact elsewhere.
pub fn fatal(problem: &impl Problem) -> Diagnostic {
    diagnostic(problem.to_string(), problem.advice(), Severity::Error)
}

fn severity_of(impact: Impact) -> Severity {
    match impact {
        Impact::Fault => Severity::Error,
        Impact::Risk => Severity::Warning,
        Impact::Remark => Severity::Note,
    }
}

fn diagnostic(message: String, advice: Advice, severity: Severity) -> Diagnostic {
    Diagnostic {
        code: advice.code,
        group: advice.code.group(),
        severity,
        message,
        evidence: advice.evidence,
        fix: advice.fix.text,
        commands: advice.fix.commands,
        variable_changes: advice.fix.variable_changes,
    }
}

/// Returns the highest severity that the stage and the settings let a problem have.
fn ceiling(scope: Scope, code: Code, settings: &Settings, stage: &Stage) -> Severity {
    let of_stage = match (stage, scope) {
        // Without a libtorch there is nothing to link, whatever the settings say.
        (Stage::BuildScript(_), Scope::Location) => return Severity::Error,
        // No setting can allow a bundle that does not stand on its own.
        (_, Scope::Bundle) => return Severity::Error,
        // The user's own arguments may repair a planned program, and only the hook sees those.
        (Stage::BuildScript(call), Scope::Process) if call.mode == Mode::Verify => Severity::Note,
        (Stage::BuildScript(_), Scope::ThisMachine) if code == Code::DriverMissing => {
            Severity::Note
        }
        (Stage::BuildScript(_), Scope::ThisMachine) | (_, Scope::Shell) => Severity::Warning,
        _ => Severity::Error,
    };
    let of_settings = match (stage, settings.verify) {
        _ if settings
            .allow
            .iter()
            .any(|&allowed| allowed == code || Some(allowed) == code.group()) =>
        {
            Severity::Note
        }
        (Stage::Inspection, _) | (_, Verify::Deny | Verify::Strict) => Severity::Error,
        (_, Verify::Warn) => Severity::Warning,
        (_, Verify::Off) => Severity::Note,
    };
    of_stage.max(of_settings)
}

fn follows(scope: Scope, advice: &Advice, cause: Code) -> bool {
    // A libtorch that cannot be linked for the target makes every other question about it moot.
    let is_about_libtorch = (Scope::Install..=Scope::ThisMachine).contains(&scope);
    let is_moot = cause == Code::WrongPlatform && is_about_libtorch && advice.code != cause;
    is_moot || advice.follows_from.contains(&cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Call;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Plain(Code, Option<Code>);

    impl Problem for Plain {
        fn advice(&self) -> Advice {
            Advice {
                code: self.0,
                impact: Impact::Fault,
                fix: String::new().into(),
                evidence: Vec::new(),
                follows_from: self.1.into_iter().collect(),
            }
        }
    }

    fn headings(list: Vec<(Scope, Plain)>, settings: &Settings, stage: &Stage) -> Vec<String> {
        let mut problems = Problems::default();
        list.into_iter()
            .for_each(|(scope, problem)| problems.add(scope, [problem]));
        apply(&problems, settings, stage)
            .iter()
            .map(Diagnostic::heading)
            .collect()
    }

    fn build_script(mode: Mode) -> Stage {
        Stage::BuildScript(Call {
            mode,
            is_library: false,
            profile_dir: None,
        })
    }

    #[test]
    fn a_consequence_is_hidden_only_while_its_cause_is_reported() {
        let shown = |allow: &[Code], verify| {
            let list = vec![
                (Scope::Process, Plain(Code::LibraryShadowed, None)),
                (
                    Scope::Process,
                    Plain(Code::SymbolMissing, Some(Code::LibraryShadowed)),
                ),
            ];
            let settings = Settings {
                allow: allow.to_vec(),
                verify,
                ..Settings::default()
            };
            headings(list, &settings, &Stage::AfterLink)
        };
        assert_eq!(shown(&[], Verify::Deny), ["error[library-shadowed]"]);
        assert_eq!(shown(&[], Verify::Warn), ["warning[library-shadowed]"]);
        assert_eq!(
            shown(&[Code::LibraryShadowed], Verify::Deny),
            ["error[symbol-missing]", "note[library-shadowed]"]
        );
    }

    #[test]
    fn the_wrong_platform_hides_what_is_about_libtorch_and_no_more() {
        let list = vec![
            (Scope::Model, Plain(Code::ModelCorrupt, None)),
            (Scope::Install, Plain(Code::WrongPlatform, None)),
            (Scope::Process, Plain(Code::LibraryInvalid, None)),
        ];
        assert_eq!(
            headings(list, &Settings::default(), &Stage::Inspection),
            ["error[wrong-platform]", "error[model-corrupt]"]
        );
    }

    #[test]
    fn what_is_unverified_is_allowed_by_either_code_and_fails_under_strict() {
        let severity = |allow: &[Code], verify, scope| {
            let mut problems = Problems::default();
            problems.add(scope, [crate::hook::messages::NoOutputNamed]);
            let settings = Settings {
                allow: allow.to_vec(),
                verify,
                ..Settings::default()
            };
            apply(&problems, &settings, &build_script(Mode::Link))[0].severity
        };
        assert_eq!(
            severity(&[Code::PackageIsLibrary], Verify::Deny, Scope::Build),
            Severity::Warning
        );
        assert_eq!(severity(&[], Verify::Strict, Scope::Build), Severity::Error);
        assert_eq!(
            severity(&[], Verify::Strict, Scope::ThisMachine),
            Severity::Warning
        );
        for allowed in [Code::HookUnavailable, Code::VerificationUnavailable] {
            assert_eq!(
                severity(&[allowed], Verify::Strict, Scope::Build),
                Severity::Note
            );
        }
    }

    #[test]
    fn each_stage_has_its_own_ceilings() {
        let (link, verify) = (build_script(Mode::Link), build_script(Mode::Verify));
        for (stage, scope, code, setting, expected) in [
            (
                &link,
                Scope::ThisMachine,
                Code::DriverTooOld,
                Verify::Deny,
                "warning",
            ),
            (
                &link,
                Scope::ThisMachine,
                Code::DriverMissing,
                Verify::Deny,
                "note",
            ),
            (
                &link,
                Scope::NamedMachine,
                Code::DriverTooOld,
                Verify::Deny,
                "error",
            ),
            (
                &link,
                Scope::Location,
                Code::LibtorchNotFound,
                Verify::Off,
                "error",
            ),
            (
                &link,
                Scope::Process,
                Code::LibraryNotFound,
                Verify::Deny,
                "error",
            ),
            (
                &verify,
                Scope::Process,
                Code::LibraryNotFound,
                Verify::Deny,
                "note",
            ),
            (
                &Stage::AfterLink,
                Scope::Shell,
                Code::DriverStub,
                Verify::Deny,
                "warning",
            ),
            (
                &Stage::Inspection,
                Scope::ThisMachine,
                Code::DriverTooOld,
                Verify::Off,
                "error",
            ),
        ] {
            let settings = Settings {
                verify: setting,
                ..Settings::default()
            };
            assert_eq!(
                headings(vec![(scope, Plain(code, None))], &settings, stage),
                [format!("{expected}[{code}]")]
            );
        }
    }
}
