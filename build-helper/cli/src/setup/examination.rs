//! Runs `doctor`'s checks on an install, as the project would use it once it is set up.

use std::path::Path;

use torch_link_guard_core::catalog::{self, Backend};
use torch_link_guard_core::checks::trial::TrialReport;
use torch_link_guard_core::install::Libtorch;
use torch_link_guard_core::project::Project;
use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::remedy::chooser;
use torch_link_guard_core::remedy::chooser::Flavour;
use torch_link_guard_core::report::diagnostic::Diagnostic;
use torch_link_guard_core::report::problem::Scope;
use torch_link_guard_core::request::{Request, Subject};
use torch_link_guard_core::settings::Settings;
use torch_link_guard_core::{facts, pipeline};
use torch_link_guard_loader::platform::Os;

use super::choice::{Wish, nothing_fits};
use super::messages::OnlyOnGpu;
use super::situation::Situation;
use crate::trial::{self, TrialOptions};

/// The variables that override `LIBTORCH`, or change what it means.
pub const OVERRIDING: [&str; 4] = [
    "LIBTORCH_USE_PYTORCH",
    "LIBTORCH_LIB",
    "LIBTORCH_INCLUDE",
    "LIBTORCH_STATIC",
];

/// An install that has passed the checks.
pub struct Examined {
    pub libtorch: Libtorch,
    /// The warnings and notes about the install.
    pub diagnostics: Vec<Diagnostic>,
    pub trial: TrialReport,
}

/// The install if it passed, or else its diagnostics, of which at least one is an error.
pub type Verdict = Result<Examined, Vec<Diagnostic>>;

pub fn examine(root: &Path, torch_sys: &TorchSys, situation: &Situation, wish: &Wish) -> Verdict {
    let (conditions, mut environment) = (&wish.conditions, situation.environment.clone());
    let target = conditions.target;
    for name in OVERRIDING
        .into_iter()
        .chain(["LIBTORCH_BYPASS_VERSION_CHECK"])
    {
        environment.remove(name);
    }
    environment.set("LIBTORCH", root);
    let has_old_abi =
        Libtorch::at(root, target.platform, false).is_some_and(|own| own.cxx11_abi == Some(false));
    environment.set("LIBTORCH_CXX11_ABI", if has_old_abi { "0" } else { "1" });
    let project = Project {
        folder: situation.project.folder.clone(),
        torch_sys: Some(torch_sys.clone()),
        ..Project::default()
    };
    // The settings for models and kept libraries are left out. They concern the program, and not the install.
    let settings = Settings {
        backend: wish.backend,
        rpath: situation.settings.rpath.clone(),
        search: situation.settings.search.clone(),
        sysroot: situation.settings.sysroot.clone(),
        allow: situation.settings.allow.clone(),
        trial: situation.settings.trial,
        gpus: conditions.gpus.clone(),
        driver: conditions.driver.clone(),
        ..Settings::default()
    };
    let mut request = Request::new(Subject::Install { project, target }, settings);
    request.surroundings.shell = Os::HOST.system().shell(&environment);
    let mut report = pipeline::run(request, &environment);
    // The choice has already reported on this machine, and no other download would fix its problems.
    report.leave_out(Scope::ThisMachine);
    // The chooser checks the files below as it checked the published build, with all that it knows of the machine.
    report.leave_out(Scope::NamedMachine);
    let (incompatibility, doubts) = report
        .facts
        .cuda_fitness()
        .filter(|_| wish.backend.accepts(Backend::Cuda))
        .map_or_else(Default::default, |build| {
            (
                chooser::judge(&build, conditions),
                chooser::doubts(&build, conditions),
            )
        });
    if let Some(incompatibility) = incompatibility {
        let mut problem = nothing_fits(
            Some(torch_sys),
            incompatibility,
            Flavour::Cuda,
            situation,
            wish,
        );
        // Do not recommend the very build that has just failed.
        let facts = &report.facts;
        problem.replacement.take_if(|own| {
            Some(&own.build.libtorch) == facts.libtorch_version()
                && own.build.variant() == catalog::variant_name(facts.cuda_version())
        });
        report.add(Scope::NamedMachine, problem);
    }
    for doubt in doubts {
        report.add(Scope::NamedMachine, doubt);
    }
    trial::run(&mut report, TrialOptions::with_gpu(), &environment);
    // An install that computes on the CPU is kept, even if the trial then fails on the GPU.
    if report.trial.has_reached_gpu {
        let problems = &mut report.problems.0;
        let of_trial = Vec::from_iter(problems.extract_if(.., |(scope, _)| *scope == Scope::Trial));
        for (scope, problem) in of_trial {
            report.add(scope, OnlyOnGpu(problem));
        }
    }
    let has_errors = report.has_errors();
    match report.facts.examined {
        facts::Examined::Install { install, .. } if !has_errors => Ok(Examined {
            libtorch: install.libtorch,
            diagnostics: report.diagnostics,
            trial: report.trial,
        }),
        _ => Err(report.diagnostics),
    }
}
