//! Which package brings back a library that is gone, damaged or of another release.

use crate::catalog;
use crate::facts::{PackageManager, Program};
use crate::problem::evidence::Reinstall;

pub(super) fn reinstall(program: &Program, stem: &str) -> Option<Reinstall> {
    let is_torch = catalog::is_torch(stem);
    match program.package_manager.as_ref()? {
        PackageManager::Pip(wheel) => {
            let (site, requirement) = (wheel.site.clone(), wheel.requirement_for(stem)?);
            if site.to_string_lossy().ends_with("-packages") {
                return Some(Reinstall::PipEnvironment { site, requirement });
            }
            Some(Reinstall::PipTarget {
                site,
                torch: wheel.requirement_for("torch")?,
                brings: (!is_torch).then_some(requirement),
            })
        }
        PackageManager::Conda { prefix } => {
            let component = catalog::nvidia_component(stem).map(|component| component.conda);
            Some(Reinstall::Conda {
                prefix: prefix.clone(),
                package: component.or(is_torch.then_some("libtorch"))?,
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::wheel::Wheel;
    use crate::rules::fixture::cuda_program;

    #[test]
    fn one_wheel_is_reinstalled_alone_only_in_an_environment() {
        let command = |site: &str, stem| {
            let mut facts = cuda_program();
            facts.program().package_manager = Some(PackageManager::Pip(Wheel {
                site: site.into(),
                version: Some("2.15.0".into()),
                requirements: vec!["nvidia-nccl-cu13==2.30".into()],
                ..Wheel::default()
            }));
            reinstall(facts.program(), stem)
                .map(|fix| fix.to_string())
                .unwrap_or_default()
        };
        assert!(command("/site-packages", "nccl").contains("--no-deps \"nvidia-nccl-cu13==2.30\""));
        assert!(command("/opt", "nccl").contains("--target \"/opt\" torch==2.15.0\n"));
        assert_eq!(command("/opt", "z"), "");
    }
}
