//! Rules that the process provides each operator of the models exactly once.

use torch_link_guard_loader::binary::Kind;
use torch_link_guard_model::Operator;

use super::messages::{MissingCause, OperatorTwice, OperatorsMissing, OperatorsUnverified};
use crate::catalog;
use crate::checks::extensions::rules::installation;
use crate::checks::operators::facts::{Absence, Provision};
use crate::facts::models::ModelFacts;
use crate::facts::{Facts, Program};
use crate::report::problem::{Impact, Problems, Scope};
use crate::request::Stage;

pub fn check(facts: &Facts, problems: &mut Problems) {
    let Some(program) = facts.examined_program() else {
        return;
    };
    for examined in &facts.models {
        problems.add(
            Scope::Model,
            operators_are_provided(facts, program, examined),
        );
        problems.add(Scope::Model, each_is_registered_once(program, examined));
        problems.add(
            Scope::Model,
            operators_were_looked_up(facts, program, examined),
        );
    }
}

/// Reports the missing operators, with one problem for all that have the same cause.
fn operators_are_provided(
    facts: &Facts,
    program: &Program,
    examined: &ModelFacts,
) -> Vec<OperatorsMissing> {
    let mut found: Vec<OperatorsMissing> = Vec::new();
    for (operator, provision) in examined.operators() {
        let Some(cause) = cause(facts, program, examined, operator, provision) else {
            continue;
        };
        let title = match provision {
            Provision::WithoutKeyword(name) => format!("{operator} with `{name}`"),
            _ => operator.to_string(),
        };
        match found.iter_mut().find(|problem| problem.cause == cause) {
            Some(problem) => problem.operators.push(title),
            None => found.push(OperatorsMissing {
                model: examined.model.path.clone(),
                operators: vec![title],
                place: operator.place.clone(),
                impact: impact(facts, program, &cause),
                is_replaced: matches!(facts.stage, Stage::AfterLink)
                    && !examined.model.is_screened
                    && program.embedded.is_none(),
                is_planned: facts.install().is_some(),
                cause,
            }),
        }
    }
    found
}

fn cause(
    facts: &Facts,
    program: &Program,
    examined: &ModelFacts,
    operator: &Operator,
    provision: &Provision,
) -> Option<MissingCause> {
    let objects = &program.process.objects;
    Some(match provision {
        Provision::Libtorch | Provision::Twice(..) => return None,
        Provision::Object(index) => {
            let extensions = &facts.extensions;
            let mut unasked = extensions
                .kept
                .iter()
                .filter(|kept| extensions.unasked.contains(&kept.path));
            let extension = unasked.find(|kept| facts.object_of(kept) == Some(*index));
            MissingCause::UnknownToBuild(
                extension
                    .filter(|_| !examined.model.is_named_to_build)?
                    .clone(),
            )
        }
        Provision::Absent(_) if catalog::is_for_mobile(&operator.namespace) => {
            MissingCause::ForMobile
        }
        Provision::Doubtful(index) => MissingCause::Doubtful(objects[*index].path.clone()),
        Provision::WithoutKeyword(_) | Provision::Absent(Absence::FromLibtorch) => {
            MissingCause::LibtorchTooOld(facts.libtorch_version().cloned())
        }
        Provision::Absent(Absence::InPackage(extension)) => {
            MissingCause::NotLoaded(extension.clone())
        }
        Provision::Absent(Absence::InPython(file)) => MissingCause::OnlyInPython(file.clone()),
        Provision::Absent(Absence::Untraced) => {
            match catalog::package_of_namespace(&operator.namespace) {
                Some(package) => MissingCause::NotInstalled(installation(facts, package)),
                None => MissingCause::Untraced,
            }
        }
    })
}

fn impact(facts: &Facts, program: &Program, cause: &MissingCause) -> Impact {
    let is_test = facts.link_command().is_some_and(|command| command.is_test);
    match cause {
        MissingCause::LibtorchTooOld(_) | MissingCause::ForMobile => Impact::Fault,
        // The program's own code may provide the operator, and only the linker hook sees that code.
        _ if matches!(facts.stage, Stage::BuildScript(_)) => Impact::Remark,
        MissingCause::Doubtful(_) | MissingCause::UnknownToBuild(_) => Impact::Risk,
        // A test need not load the model, and a plug-in's host may provide the operator.
        _ if is_test || program.process.program().kind == Kind::Library => Impact::Risk,
        _ => Impact::Fault,
    }
}

fn each_is_registered_once(program: &Program, examined: &ModelFacts) -> Option<OperatorTwice> {
    let process = &program.process;
    examined
        .operators()
        .find_map(|(operator, provision)| match *provision {
            Provision::Twice(first, second) if program.duplicate_operator_libraries.is_none() => {
                Some(OperatorTwice {
                    operator: operator.to_string(),
                    files: [first, second].map(|index| process.objects[index].path.clone()),
                })
            }
            _ => None,
        })
}

/// Reports a model whose operators could not be looked up in libtorch. A static libtorch is searched after the link.
fn operators_were_looked_up(
    facts: &Facts,
    program: &Program,
    examined: &ModelFacts,
) -> Option<OperatorsUnverified> {
    let should_be_checked =
        program.uses_libtorch() || facts.is_inspection() && facts.install().is_some();
    let has_unchecked = examined.provisions.len() < examined.model.operators().len();
    (should_be_checked && has_unchecked && !program.process.fails_at_start("torch_cpu"))
        .then(|| OperatorsUnverified(examined.model.path.clone()))
}

#[cfg(test)]
mod tests {
    use torch_link_guard_model::{Content, Script};

    use super::*;
    use crate::checks::fixture::*;
    use crate::request::{Call, LinkCommand, Mode};

    fn impacts(facts: Facts, provisions: &[Provision]) -> Vec<(Impact, usize)> {
        let operators = vec![Operator::named("acme::twice").unwrap(); provisions.len()];
        let mut examined = model(Content::TorchScript(Script {
            operators,
            ..Script::default()
        }));
        examined.provisions = provisions.into();
        let program = facts.program().unwrap();
        let found = operators_are_provided(&facts, program, &examined);
        found
            .iter()
            .map(|problem| (problem.impact, problem.operators.len()))
            .collect()
    }

    #[test]
    fn only_a_certain_absence_is_an_error_and_one_cause_is_one_problem() {
        let absent = Provision::Absent(Absence::Untraced);
        let all = [
            Provision::Libtorch,
            Provision::Object(0),
            absent.clone(),
            Provision::Doubtful(0),
            absent.clone(),
        ];
        assert_eq!(
            impacts(cuda_program(), &all),
            [(Impact::Fault, 2), (Impact::Risk, 1)]
        );

        let mut test = cuda_program();
        test.link_with(LinkCommand {
            is_test: true,
            ..LinkCommand::default()
        });
        assert_eq!(impacts(test, &all[2..3]), [(Impact::Risk, 1)]);

        let stage = Stage::BuildScript(Call {
            mode: Mode::Link,
            is_library: false,
            profile_dir: None,
        });
        let script = Facts {
            stage,
            ..cuda_install()
        };
        assert_eq!(
            impacts(script, &[absent, Provision::Absent(Absence::FromLibtorch)]),
            [(Impact::Remark, 1), (Impact::Fault, 1)]
        );
    }
}
