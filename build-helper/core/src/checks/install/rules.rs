//! Rules that a libtorch is found, and that it suits the target, the settings and the project's torch-sys.

use super::messages::{
    Chosen, DebugBuild, ForeignHeaders, NeedsGlibc, NoHeaders, NotAsRecorded, VariableIgnored,
    VersionMismatch, VersionUnverified, WrongCxxAbi, WrongPlatform,
};
use crate::catalog::{Backend, OsExt};
use crate::checks::backend::messages::{LibtorchLocation, WrongBackend};
use crate::checks::install::facts::Install;
use crate::checks::toolchain::facts::Compiler;
use crate::facts::{Examined, Facts};
use crate::remedy::reinstall::replacement;
use crate::report::problem::{Problems, Scope};
use crate::request::Stage;
use crate::settings::choices::Rpath;
use crate::settings::messages::InvalidRpathEntry;
use crate::{catalog, settings};

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(Scope::Settings, facts.unknown_variables.clone());
    if let Examined::NoLibtorch(problem) = &facts.examined {
        problems.add(Scope::Location, [(**problem).clone()]);
    }
    problems.add(Scope::Install, platform_fits(facts));
    problems.add(Scope::Install, c_library_fits(facts));
    problems.add(Scope::Install, has_wanted_backend(facts));
    problems.add(Scope::Install, headers_fit_libraries(facts));
    problems.add(Scope::Install, libtorch_variable_is_used(facts));
    problems.add(Scope::Install, has_headers(facts));
    match version_fits_torch_sys(facts) {
        Some(problem) => problems.add(Scope::Install, [problem]),
        None => problems.add(Scope::Install, both_versions_are_known(facts)),
    }
    problems.add(Scope::Install, is_as_recorded(facts));
    problems.add(Scope::Install, fits_into_rpath(facts));
    problems.add(Scope::Install, is_release_build(facts));
    problems.add(Scope::Install, cxx_abi_fits(facts));
}

pub fn chosen(install: &Install) -> Chosen {
    Chosen {
        root: install.libtorch.root.clone(),
        by: install.libtorch.chosen_by,
    }
}

/// Compares libtorch with the build that the project records. A program without a GPU backend may use any build, as on
/// a laptop with a local choice.
fn is_as_recorded(facts: &Facts) -> Option<NotAsRecorded> {
    let (install, recorded) = (facts.install()?, facts.settings.recorded_libtorch.as_ref()?);
    let (libtorch, settings) = (&install.libtorch, &facts.settings);
    let is_for_same_machine = [&settings::GPU, &settings::DRIVER]
        .iter()
        .all(|own| settings.origin(own).is_committed());
    let is_compared = is_for_same_machine
        && settings.backend.demands_gpu()
        && libtorch.backend == Some(Backend::Cuda);
    let is_met = recorded.is_met_by(
        libtorch.version.as_ref()?,
        Some(libtorch.built_against.cuda.as_ref()?),
    );
    (is_compared && !is_met).then(|| NotAsRecorded {
        recorded: recorded.clone(),
        libtorch: chosen(install),
    })
}

/// Reports a folder that cannot be written into an rpath. The rule is for inspections only, because a build finds this
/// out when it writes the rpath.
fn fits_into_rpath(facts: &Facts) -> Option<InvalidRpathEntry> {
    let (layout, settings) = (&facts.install()?.layout, &facts.settings);
    let is_written = settings.rpath == Rpath::Absolute
        && settings.sysroot.is_none()
        && layout.target.os.has_rpath();
    let mut folders = layout
        .folders
        .iter()
        .filter(|_| is_written && matches!(facts.stage, Stage::Inspection));
    folders.find_map(|folder| InvalidRpathEntry::check(&folder.to_string_lossy()).err())
}

fn platform_fits(facts: &Facts) -> Option<WrongPlatform> {
    let install = facts.install()?;
    let (libtorch, target) = (&install.libtorch, install.target.platform);
    let own = libtorch.platform(target);
    (!own.may_be(target)).then(|| WrongPlatform {
        libtorch: chosen(install),
        own,
        target,
    })
}

fn c_library_fits(facts: &Facts) -> Option<NeedsGlibc> {
    let install = facts.install().filter(|_| platform_fits(facts).is_none())?;
    (!install.libtorch.suits(install.target)).then(|| NeedsGlibc {
        libtorch: chosen(install),
        cpu: install.target.platform.cpu,
    })
}

fn has_wanted_backend(facts: &Facts) -> Option<WrongBackend> {
    let install = facts.install()?;
    let (present, os, wanted) = (
        install.libtorch.backend,
        install.libtorch.os,
        facts.settings.backend,
    );
    let is_met = wanted.is_met_by(present, os.torch().gpu_is_built_in);
    (!is_met).then(|| WrongBackend {
        replacement: replacement(facts, Some(Backend::Cuda))
            .filter(|_| wanted.accepts(Backend::Cuda)),
        libtorch: LibtorchLocation::Chosen(chosen(install)),
        present,
        wanted,
        names_gpu: !facts.settings.gpus.is_empty(),
        os,
    })
}

fn headers_fit_libraries(facts: &Facts) -> Option<ForeignHeaders> {
    let install = facts.install()?;
    let (headers, libraries) = (
        install.header_version.clone()?,
        install.libtorch.version.clone()?,
    );
    (headers.series() != libraries.series()).then(|| ForeignHeaders {
        libtorch: chosen(install),
        include_root: install.libtorch.include_root.clone(),
        headers,
        libraries,
    })
}

fn libtorch_variable_is_used(facts: &Facts) -> Option<VariableIgnored> {
    let install = facts.install()?;
    Some(VariableIgnored {
        libtorch: chosen(install),
        value: install.variables.ignored_root.clone()?,
        by_python: install.variables.uses_python,
    })
}

fn has_headers(facts: &Facts) -> Option<NoHeaders> {
    let install = facts.install()?;
    (facts.project.torch_sys.is_some() && !install.has_headers).then(|| NoHeaders {
        libtorch: chosen(install),
        looked_for: install.libtorch.main_header(),
        is_certain: facts.is_inspection(),
    })
}

fn version_fits_torch_sys(facts: &Facts) -> Option<VersionMismatch> {
    let (install, torch_sys) = (facts.install()?, facts.project.torch_sys.as_ref()?);
    let actual = install.libtorch.version.clone()?;
    let wanted = torch_sys.libtorch()?;
    let (is_bypassed, is_other_series) = (
        install.variables.bypasses_version_check,
        wanted.series() != actual.series(),
    );
    if wanted.numbers() == actual.numbers() || is_bypassed && !is_other_series {
        return None;
    }
    let will_fail = match is_bypassed {
        true => {
            facts.is_inspection()
                && install
                    .compiler
                    .as_ref()
                    .is_some_and(Compiler::standard_is_too_old)
        }
        false => {
            is_other_series
                || facts.is_inspection()
                    && install.variables.reveal_version
                    && catalog::checks_version(&torch_sys.version)
        }
    };
    let fitting = catalog::torch_sys_for_libtorch(&actual);
    Some(VersionMismatch {
        libtorch: chosen(install),
        torch_sys: torch_sys.version.clone(),
        fitting_torch_sys: fitting.filter(|release| release.series() != torch_sys.version.series()),
        named_in: torch_sys.named_in.clone(),
        stated_in: torch_sys.stated_in(),
        replacement: replacement(facts, install.libtorch.backend),
        is_bypassed,
        is_certain: will_fail && torch_sys.is_libtorch_certain() && !facts.project.is_lock_advisory,
        wanted,
        actual,
    })
}

fn both_versions_are_known(facts: &Facts) -> Option<VersionUnverified> {
    let (install, project) = (facts.install()?, &facts.project);
    match &project.torch_sys {
        None => project
            .is_tch_unresolved
            .then_some(VersionUnverified::Unresolved),
        Some(torch_sys) if torch_sys.is_libtorch_unknown() => {
            Some(VersionUnverified::of(torch_sys))
        }
        Some(torch_sys) if install.libtorch.version.is_none() => {
            Some(VersionUnverified::NotStatedByLibtorch {
                libtorch: chosen(install),
                wanted: torch_sys.libtorch()?,
            })
        }
        Some(_) => None,
    }
}

fn is_release_build(facts: &Facts) -> Option<DebugBuild> {
    let install = facts.install()?;
    let matters = install.libtorch.os.conventions().has_debug_runtime;
    (matters && install.libtorch.debug == Some(true)).then(|| DebugBuild {
        libtorch: chosen(install),
    })
}

/// Compares libtorch's C++ ABI with the one that torch-sys will compile for. Unless torch-sys asks Python or
/// `LIBTORCH_CXX11_ABI` is set, it assumes the new one.
fn cxx_abi_fits(facts: &Facts) -> Option<WrongCxxAbi> {
    let install = facts
        .install()
        .filter(|install| !install.variables.uses_python)?;
    let (is_new, variable) = (install.libtorch.cxx11_abi?, install.variables.cxx11_abi);
    (variable.unwrap_or(true) != is_new).then(|| WrongCxxAbi {
        libtorch: chosen(install),
        is_new,
        matters: variable.is_some() || facts.project.torch_sys.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use torch_link_guard_loader::platform::{Cpu, Os, Toolchain};

    use super::*;
    use crate::checks::fixture::*;
    use crate::project::torch_sys::TorchSys;
    use crate::settings::choices::BackendChoice;

    fn with_torch_sys(release: &str, from_git: bool) -> Facts {
        let mut facts = cuda_install();
        facts.project.torch_sys = Some(TorchSys {
            from_git,
            ..TorchSys::of_release(version(release))
        });
        facts
    }

    #[test]
    fn a_wrong_cpu_is_reported_before_a_wrong_c_library() {
        let mut facts = cuda_install();
        facts.install_mut().target.toolchain = Toolchain::Musl;
        assert!(platform_fits(&facts).is_none() && c_library_fits(&facts).is_some());
        facts.install_mut().libtorch.cpu = Some(Cpu::Aarch64);
        assert!(platform_fits(&facts).is_some() && c_library_fits(&facts).is_none());
    }

    #[test]
    fn a_cpu_libtorch_needs_consent_except_on_macos() {
        let is_refused = |os, backend| {
            let mut facts = cuda_install();
            facts.install_mut().libtorch.backend = None;
            facts.install_mut().libtorch.os = os;
            facts.settings.backend = backend;
            has_wanted_backend(&facts).is_some()
        };
        assert!(
            is_refused(Os::Linux, BackendChoice::Gpu) && is_refused(Os::Macos, BackendChoice::Cuda)
        );
        assert!(
            !is_refused(Os::Linux, BackendChoice::Auto)
                && !is_refused(Os::Macos, BackendChoice::Gpu)
        );
    }

    #[test]
    fn headers_may_differ_in_their_patch_number_only() {
        let mut facts = with_torch_sys("0.27.0", false);
        facts.install_mut().header_version = Some(version("2.15.1"));
        assert!(headers_fit_libraries(&facts).is_none() && has_headers(&facts).is_none());
        facts.install_mut().header_version = Some(version("2.14.0"));
        facts.install_mut().has_headers = false;
        assert!(headers_fit_libraries(&facts).is_some() && has_headers(&facts).is_some());
    }

    #[test]
    fn a_version_mismatch_is_certain_only_for_a_known_release() {
        let mismatch = version_fits_torch_sys(&with_torch_sys("0.22.0", false)).unwrap();
        assert!(mismatch.is_certain && mismatch.fitting_torch_sys == Some(version("0.27.0")));
        assert!(
            !version_fits_torch_sys(&with_torch_sys("0.22.0", true))
                .unwrap()
                .is_certain
        );
        for release in ["0.27.3", "0.99.0"] {
            assert!(version_fits_torch_sys(&with_torch_sys(release, false)).is_none());
        }
    }

    #[test]
    fn a_version_that_nothing_confirms_is_unverified() {
        let is_unverified = |facts: &Facts| both_versions_are_known(facts).is_some();
        assert!(is_unverified(&with_torch_sys("0.99.0", false)));
        assert!(is_unverified(&with_torch_sys("0.27.0", true)));
        let mut facts = with_torch_sys("0.27.0", false);
        assert!(!is_unverified(&facts));
        facts.install_mut().libtorch.version = None;
        assert!(is_unverified(&facts));
    }

    #[test]
    fn the_old_abi_needs_the_variable_unless_python_is_asked() {
        let mut facts = with_torch_sys("0.27.0", false);
        facts.install_mut().libtorch.cxx11_abi = Some(false);
        assert!(cxx_abi_fits(&facts).unwrap().matters);
        facts.install_mut().variables.cxx11_abi = Some(false);
        assert!(cxx_abi_fits(&facts).is_none());
        facts.install_mut().variables.cxx11_abi = Some(true);
        facts.install_mut().variables.uses_python = true;
        assert!(cxx_abi_fits(&facts).is_none());
    }

    #[test]
    fn a_debug_build_matters_only_on_windows() {
        let mut facts = cuda_install();
        facts.install_mut().libtorch.debug = Some(true);
        assert!(is_release_build(&facts).is_none());
        facts.install_mut().libtorch.os = Os::Windows;
        assert!(is_release_build(&facts).is_some());
    }
}
