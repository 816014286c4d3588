//! Finds the package that restores a library which is missing, damaged or of the wrong release.

use std::ffi::OsStr;

use torch_link_guard_loader::libraries;
use torch_link_guard_loader::version::Version;

use super::chooser;
use super::chooser::Flavour;
use super::installer::Reinstall;
use super::replacement::{Replacement, Selection};
use crate::catalog;
use crate::catalog::Backend;
use crate::facts::{Facts, Program};

/// Finds the package to reinstall for a library. `name` is the name that the loader was asked for.
pub fn reinstall(program: &Program, name: &OsStr) -> Option<Reinstall> {
    let (manager, stem) = (program.package_manager.as_ref()?, libraries::stem(name));
    let package = match &manager.wheel {
        Some(wheel) => wheel.requirement_for(&stem)?,
        None => {
            let recorded = program
                .hints
                .conda_packages
                .get(name)
                .map(|owner| owner.url.as_ref().unwrap_or(&owner.name).as_str());
            let usual = catalog::nvidia_component(&stem)
                .map(|component| component.conda)
                .or(catalog::is_torch(&stem).then_some("libtorch"));
            recorded.or(usual)?.to_owned()
        }
    };
    Some(Reinstall {
        installer: manager.installer.clone(),
        packages: vec![package],
    })
}

/// Returns the requirements for the NVIDIA wheels that provide a library. This serves a libtorch that is not a
/// wheel, and so has no requirements of its own.
pub(crate) fn nvidia_wheels(program: &Program, name: &OsStr) -> Option<Vec<String>> {
    let (built_against, stem) = (&program.nvidia.built_against, libraries::stem(name));
    let (major, minor) = built_against.cuda.as_ref()?.series();
    let wheel = |stem: &str| {
        let component = catalog::nvidia_component(stem)?;
        let version = match built_against
            .cudnn
            .as_ref()
            .filter(|_| catalog::is_cudnn(stem))
        {
            Some(cudnn) => format!("=={cudnn}.*"),
            None if catalog::is_cudnn(stem) => {
                format!("=={}.*", Version::after(name.to_str()?, ".so.")?.major())
            }
            None => String::new(),
        };
        Some(match component.toolkit_extra {
            "" => format!("nvidia-{}-cu{major}{version}", component.wheel),
            extra => format!("cuda-toolkit[{extra}]=={major}.{minor}.*"),
        })
    };
    let dependencies = catalog::nvidia_dependencies(&stem)
        .iter()
        .filter(|_| major >= 12);
    [stem.as_str()]
        .iter()
        .chain(dependencies)
        .map(|stem| wheel(stem))
        .collect()
}

/// Recommends another release or build to replace the libtorch in use.
pub fn replacement(facts: &Facts, backend: Option<Backend>) -> Option<Replacement> {
    let flavour = match backend {
        Some(Backend::Cuda) => Flavour::Cuda,
        Some(_) => return None,
        None => Flavour::Plain,
    };
    let variables = facts.install().map(|install| &install.variables);
    let selection = Selection {
        wheel: facts
            .package_manager()
            .and_then(|manager| manager.in_place()),
        overriding: variables.map_or_else(Vec::new, |variables| variables.overriding.clone()),
        cxx11_abi: variables.and_then(|variables| variables.cxx11_abi),
        is_managed_by_setup: variables.is_some_and(|variables| variables.link_of_setup.is_some()),
        needs_rebuild: variables.is_none(),
        ..Selection::default()
    };
    let wanted_by_tch = facts.project.libtorch();
    let tch = facts.project.tch().filter(|_| wanted_by_tch.is_some());
    let present = wanted_by_tch.as_ref().or(facts.libtorch_version());
    chooser::recommend(present, tch, flavour, facts.conditions.as_ref()?, selection)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;
    use crate::install::PackageManager;
    use crate::install::packaging::wheel::Wheel;
    use crate::remedy::installer::Installer;

    #[test]
    fn a_wheel_gives_the_requirement_to_reinstall() {
        let mut facts = cuda_program();
        let wheel = Wheel {
            requirements: vec!["nvidia-nccl-cu13==2.30".into()],

            ..Wheel::default()
        };
        facts.program_mut().package_manager = Some(PackageManager {
            installer: Installer::Pip("/python".into()),
            wheel: Some(wheel),
        });
        let nccl = reinstall(facts.program_mut(), "libnccl.so.2".as_ref()).unwrap();
        assert_eq!(nccl.packages, ["nvidia-nccl-cu13==2.30"]);

        assert_eq!(reinstall(facts.program_mut(), "libz.so.1".as_ref()), None);
    }

    #[test]
    fn a_zip_gets_the_wheels_of_its_own_cuda() {
        let mut facts = cuda_program();
        facts.program_mut().nvidia.built_against.cuda = Some(version("12.6"));
        let mut wheels = |name: &str| {
            nvidia_wheels(facts.program_mut(), name.as_ref())
                .unwrap_or_default()
                .join(" ")
        };
        assert_eq!(
            wheels("libcufft.so.11"),
            "cuda-toolkit[cufft]==12.6.* cuda-toolkit[nvjitlink]==12.6.*"
        );
        assert_eq!(wheels("libcudnn.so.9"), "nvidia-cudnn-cu12==9.*");
        assert_eq!(wheels("libz.so.1"), "");
    }
}
