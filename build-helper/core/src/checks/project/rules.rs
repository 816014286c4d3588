//! Rules that the project calls the guard, and from a place where it can work.

use super::messages::{CalledFromLibrary, GuardNotCalled, LoadsFromTargetFolder};
use crate::facts::Facts;
use crate::project::Package;
use crate::report::problem::{Problems, Scope};
use crate::request::{Call, Mode, Stage};
use crate::settings::choices::Rpath;

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Project, programs_call_guard(facts));
    problems.add(Scope::Project, caller_is_final(facts));
    problems.add(Scope::Project, libraries_survive_clean(facts));
}

/// Reports the packages that use tch and do not call the guard. A library is covered by the program that uses it. If no
/// program does, the library needs the call for its own tests.
fn programs_call_guard(facts: &Facts) -> Vec<GuardNotCalled> {
    let project = &facts.project;
    let in_a_program = project.used_by(|package| package.is_final);
    let uses_tch = project.depending_on(|package| package.names_tch);
    let is_guarded = project.depending_on(|package| package.guards_dependents);
    // Only a program's own call can give it a relative rpath.
    let needs_own_call = matches!(facts.settings.rpath, Rpath::Origin(_));
    let lacks_call = |&(index, package): &(usize, &Package)| {
        let is_top_level = package.is_final || !in_a_program[index];
        let has_call = package.calls_guard || is_guarded[index] && !needs_own_call;
        package.is_selected && is_top_level && uses_tch[index] && !has_call
    };
    let unguarded = project.packages.iter().enumerate().filter(lacks_call);
    unguarded
        .map(|(_, package)| GuardNotCalled {
            package: package.folder.clone(),
            is_script_misplaced: package.is_script_misplaced,
        })
        .collect()
}

fn call(facts: &Facts) -> Option<&Call> {
    let Stage::BuildScript(call) = &facts.stage else {
        return None;
    };
    facts.install().map(|_| call)
}

fn caller_is_final(facts: &Facts) -> Option<CalledFromLibrary> {
    let call = call(facts).filter(|call| call.is_library && call.mode != Mode::Dependents)?;
    Some(CalledFromLibrary {
        keeps_backend: call.mode == Mode::Link,
    })
}

fn libraries_survive_clean(facts: &Facts) -> Option<LoadsFromTargetFolder> {
    let (call, layout) = (call(facts)?, &facts.install()?.layout);
    let sets_rpath = call.mode != Mode::Verify
        && facts.settings.rpath == Rpath::Absolute
        && layout.target.os.has_rpath();
    let profile_dir = call.profile_dir.as_ref().filter(|_| sets_rpath)?;
    let folder = layout
        .folders
        .iter()
        .find(|folder| folder.starts_with(profile_dir))?;
    Some(LoadsFromTargetFolder(folder.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::cuda_install;

    #[test]
    fn a_library_needs_the_call_only_while_no_program_uses_it() {
        let package = |name: &str| Package {
            folder: name.into(),
            is_selected: true,
            ..Package::default()
        };
        let named = |facts: &Facts| -> Vec<String> {
            programs_call_guard(facts)
                .iter()
                .map(|problem| problem.package.display().to_string())
                .collect()
        };
        let mut facts = Facts::default();
        facts.project.packages = vec![
            Package {
                names_tch: true,
                dependencies: vec![0],
                ..package("model")
            },
            Package {
                is_final: true,
                ..package("app")
            },
        ];
        assert_eq!(named(&facts), ["model"]);
        facts.project.packages[1].dependencies.push(0);
        assert_eq!(named(&facts), ["app"]);
        facts.project.packages[0].guards_dependents = true;
        assert!(named(&facts).is_empty());
        facts.settings.rpath = Rpath::Origin("lib".into());
        assert_eq!(named(&facts), ["app"]);
        facts.project.packages[1].calls_guard = true;
        assert!(named(&facts).is_empty());
    }

    #[test]
    fn only_an_absolute_rpath_leads_into_the_target_folder() {
        let mut facts = cuda_install();
        facts.stage = Stage::BuildScript(Call {
            mode: Mode::Link,
            is_library: false,
            profile_dir: Some("/target/debug".into()),
        });
        facts
            .install_mut()
            .layout
            .folders
            .push("/target/debug/build/app/out".into());
        assert!(libraries_survive_clean(&facts).is_some() && caller_is_final(&facts).is_none());
        facts.settings.rpath = Rpath::None;
        assert!(libraries_survive_clean(&facts).is_none());
    }
}
