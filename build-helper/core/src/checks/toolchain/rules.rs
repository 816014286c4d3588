//! Rules that torch-sys's build script can find libtorch and compile against it.

use torch_link_guard_loader::platform::Platform;

use super::messages::{CompilerUnsuitable, NoSetuptools, RootUnset};
use crate::checks::install::rules::chosen;
use crate::facts::Facts;
use crate::remedy::fitness::compiler_fault;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Install, libtorch_variable_is_set(facts));
    problems.add(Scope::Install, python_has_setuptools(facts));
    problems.add(Scope::Install, compiler_suits_headers(facts));
}

fn libtorch_variable_is_set(facts: &Facts) -> Option<RootUnset> {
    let (install, torch_sys) = (facts.install()?, facts.project.torch_sys.as_ref()?);
    (install.variables.lack_root && !torch_sys.can_download).then(|| RootUnset {
        libtorch: chosen(install),
        is_certain: facts.is_inspection(),
    })
}

fn python_has_setuptools(facts: &Facts) -> Option<NoSetuptools> {
    let manager = facts.package_manager();
    Some(NoSetuptools {
        python: facts.install()?.python_without_setuptools.clone()?,
        installer: manager
            .filter(|manager| manager.wheel.is_some())
            .map(|manager| manager.installer.clone()),
        is_certain: facts.is_inspection(),
    })
}

fn compiler_suits_headers(facts: &Facts) -> Option<CompilerUnsuitable> {
    let install = facts.install()?;
    let compiler = install
        .compiler
        .as_ref()
        .filter(|compiler| !compiler.standard_is_too_old())?;
    let fault = compiler_fault(&compiler.answer, compiler.demanded)?;
    Some(CompilerUnsuitable {
        program: compiler.program.clone(),
        variable: compiler.variable.clone(),
        fault,
        standard: compiler.standard,
        // A cross build may get its compiler from a tool that wraps Cargo.
        is_certain: facts.is_inspection() && install.target.platform == Platform::host(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;
    use crate::checks::toolchain::facts::{Answer, Compiler, Levels};
    use crate::checks::toolchain::messages::CompilerFault;

    fn fault(standard: u32, language: u32, gcc: u32, clang: Option<u32>) -> Option<CompilerFault> {
        let mut facts = cuda_install();
        facts.install_mut().compiler = Some(Compiler {
            program: "c++".into(),
            variable: None,
            standard,
            answer: Answer::Offers(Levels {
                language: Some(language),
                gcc: Some(gcc),
                clang,
            }),
            demanded: Levels {
                language: Some(202_002),
                gcc: Some(9),
                clang: Some(9),
            },
        });
        compiler_suits_headers(&facts).map(|problem| problem.fault)
    }

    #[test]
    fn the_compiler_is_not_blamed_for_an_old_torch_sys() {
        assert_eq!(fault(20, 202_002, 4, Some(14)), None);
        assert!(matches!(
            fault(20, 201_709, 10, None),
            Some(CompilerFault::OldLanguage { .. })
        ));
        assert!(matches!(
            fault(20, 202_002, 8, None),
            Some(CompilerFault::OldRelease { .. })
        ));
        assert_eq!(fault(17, 201_703, 12, None), None, "torch-sys is too old");
    }
}
