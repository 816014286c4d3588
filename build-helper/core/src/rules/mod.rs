//! Facts in, problems out. A rule is a pure function for one cause; each file lists its own in `check`.

mod backend;
#[cfg(test)]
mod choice_property;
mod clash;
mod compiler;
mod cuda;
mod embedded;
mod extensions;
#[cfg(test)]
mod fixture;
mod glibc;
mod install;
mod link;
mod loading;
mod machine;
mod model;
mod operators;
mod package;
mod project;
mod refusal;
mod reinstall;
mod remedy;
mod runtime;
mod shadowing;
mod symbols;
pub(crate) mod trial;

use crate::facts::{Facts, Unreadable};
use crate::problem::loading::TooManyOpenFiles;
use crate::problem::{Problems, Scope};

pub fn problems(facts: &Facts) -> Problems {
    let mut problems = Problems::default();
    if let Some(Unreadable {
        path: Some(path),
        reason,
    }) = &facts.starved
    {
        let (path, reason) = (path.clone(), reason.clone());
        problems.add(Scope::Location, [TooManyOpenFiles { path, reason }]);
        return problems;
    }
    for check in [
        install::check,
        compiler::check,
        embedded::check,
        shadowing::check,
        backend::check,
        loading::check,
        refusal::check,
        link::check,
        runtime::check,
        cuda::check,
        symbols::check,
        clash::check,
        machine::check,
        project::check,
        extensions::check,
        model::check,
        operators::check,
        package::check,
    ] {
        check(facts, &mut problems);
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::fixture::*;
    use crate::code::Code;
    use crate::process::FoundBy;

    fn shown(facts: &crate::facts::Facts) -> Vec<String> {
        let diagnostics =
            crate::policy::apply(&super::problems(facts), &facts.settings, &facts.stage);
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
        let stranger = facts.load(0, "/other/lib/libc10.so", FoundBy::LibraryPath);
        facts.program().copies.strangers.push(stranger);
        facts.miss(stranger, "libnuma.so.1");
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
            .program()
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
