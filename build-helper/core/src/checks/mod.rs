//! The checks, with one folder for each topic.
//!
//! In each folder, `facts` reads files and runs programs, `rules` holds pure functions from the facts to problems, and
//! `messages` gives each problem its message, evidence and fix. A large topic has further files whose names end in the
//! same three words.
//!
//! A rule is named after the condition that should hold, and returns a problem if it does not.

pub mod backend;
pub mod cuda;
pub mod extensions;
#[cfg(test)]
pub(crate) mod fixture;
pub mod install;
pub mod libraries;
pub mod link;
pub mod machine;
pub mod models;
pub mod operators;
pub mod project;
pub mod shadowing;
pub mod symbols;
pub mod toolchain;
#[cfg(feature = "trial")]
pub mod trial;

use crate::facts::Facts;
use crate::report::problem::{Problems, Scope};

/// Runs every rule except the trial's, and returns the problems that they find.
pub fn problems(facts: &Facts) -> Problems {
    let mut problems = Problems::default();
    if let Some(problem) = &facts.out_of_file_descriptors {
        problems.add(Scope::Location, [problem.clone()]);
        return problems;
    }
    for check in [
        install::rules::check,
        toolchain::rules::check,
        backend::static_rules::check,
        shadowing::rules::check,
        backend::rules::check,
        backend::late_rules::check,
        libraries::rules::check,
        libraries::rejection_rules::check,
        link::rules::check,
        toolchain::runtime_rules::check,
        cuda::rules::check,
        symbols::rules::check,
        symbols::clash_rules::check,
        machine::rules::check,
        project::rules::check,
        extensions::rules::check,
        #[cfg(feature = "model")]
        models::rules::check,
        #[cfg(feature = "model")]
        operators::rules::check,
        #[cfg(feature = "model")]
        models::compiled_rules::check,
    ] {
        check(facts, &mut problems);
    }
    problems
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::process::FoundBy;

    use crate::checks::fixture::*;
    use crate::report::code::Code;

    fn shown(facts: &crate::facts::Facts) -> Vec<String> {
        let diagnostics =
            crate::report::policy::apply(&super::problems(facts), &facts.settings, &facts.stage);
        diagnostics
            .iter()
            .map(|diagnostic| diagnostic.heading())
            .collect()
    }

    #[test]
    fn sound_programs_and_installs_have_no_problem() {
        assert!(shown(&cuda_program()).is_empty() && shown(&cuda_install()).is_empty());
    }

    #[test]
    fn a_shadowed_libtorch_hides_only_its_own_missing_libraries() {
        let mut facts = cuda_program();
        let other_part = facts.load(0, "/other/lib/libc10.so", FoundBy::LibraryPath);
        facts
            .program_mut()
            .copies
            .from_other_install
            .push(other_part);
        facts.miss(other_part, "libnuma.so.1");
        assert_eq!(shown(&facts), ["error[library-shadowed]"]);
        facts.miss(0, "libgone.so");
        assert_eq!(
            shown(&facts),
            ["error[library-shadowed]", "error[library-not-found]"]
        );
        facts.settings.allow.push(Code::LibraryShadowed);
        assert_eq!(
            shown(&facts),
            [
                "error[library-not-found]",
                "error[library-not-found]",
                "note[library-shadowed]"
            ]
        );
    }

    #[test]
    fn another_cudnn_hides_the_missing_one_unless_it_is_allowed() {
        let mut facts = cuda_program();
        facts.miss(1, "libcudnn.so.9");
        facts
            .program_mut()
            .nvidia
            .other_releases
            .insert("cudnn".into(), "/old/libcudnn.so.8".into());
        assert_eq!(shown(&facts), ["error[cudnn-version-mismatch]"]);
        facts.settings.allow.push(Code::CudnnVersionMismatch);
        assert_eq!(
            shown(&facts),
            ["error[library-not-found]", "note[cudnn-version-mismatch]"]
        );
    }
}
