//! The rule that the loader accepts every file that it finds.

use torch_link_guard_loader::process::Timing;
use torch_link_guard_loader::rejection::{RejectReason, Rejection};

use super::rejection_messages::Unloadable;
use crate::facts::Facts;
use crate::remedy::reinstall::reinstall;
use crate::report::evidence::Chain;
use crate::report::problem::{Problems, Scope};

const MOST_REPORTED: usize = 20;

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Process, files_are_accepted(facts));
}

fn files_are_accepted(facts: &Facts) -> Vec<Unloadable> {
    let Some(program) = facts.examined_program() else {
        return Vec::new();
    };
    let process = &program.process;
    let unloadable = |Rejection {
                          object,
                          reject_reason,
                          is_certain,
                      }: &Rejection| {
        let library = &process.objects[*object];
        // A build does not know whether its library will be opened, or linked into a program.
        let may_be_linked = facts.linked().is_some()
            && reject_reason.is_dlopen_only()
            && library.timing == Timing::Start;
        let is_repeated = |entry: &&_| matches!(reject_reason, RejectReason::RepeatedRpath(folder) if folder == *entry);
        Unloadable {
            library: Chain::to(process, *object),
            file: library.file.clone(),
            reject_reason: reject_reason.clone(),
            is_certain: *is_certain && !may_be_linked,
            is_input: *object == 0,
            repeats: library.linkage.rpath.iter().filter(is_repeated).count(),
            starts_in_this_shell: process.shell_entries.is_some(),
            reinstall: reinstall(program, &library.name).filter(|_| library.found_by.is_built_in()),
        }
    };
    process
        .rejections
        .iter()
        .take(MOST_REPORTED)
        .map(unloadable)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;

    #[test]
    fn a_rejection_by_dlopen_alone_does_not_fail_a_build() {
        for (mut facts, reject_reason, is_certain) in [
            (cuda_program(), RejectReason::ForbidsDlopen, true),
            (cuda_install(), RejectReason::ForbidsDlopen, false),
            (cuda_install(), RejectReason::Misaligned, true),
        ] {
            facts
                .program_mut()
                .process
                .rejections
                .push(Rejection::new(1, reject_reason, true));
            assert_eq!(files_are_accepted(&facts)[0].is_certain, is_certain);
        }
    }
}
