//! Gathers the facts that a fix needs in order to recommend another libtorch.

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::{Target, Toolchain};
use torch_link_guard_loader::version::Version;

use super::chooser;
use super::chooser::{Conditions, Flavour};
use super::conditions::{conditions, newest_compiler, own_machine};
use super::fitness::CudaBuild;
use super::replacement::Selection;
use crate::catalog;
use crate::catalog::OsExt;
use crate::facts::Facts;
use crate::install::search::messages::DiscoveredInstalls;
use crate::install::{Kernels, Libtorch};
use crate::project::setup_folder;

/// Describes the machine and the compiler, but only if a rule may have to recommend another libtorch.
pub(crate) fn conditions_for(facts: &Facts, environment: &Environment) -> Option<Conditions> {
    let (settings, machine) = (&facts.settings, facts.machine.as_ref());
    let checks_machine = facts.cuda_build().is_some()
        && (settings.names_a_machine() || machine.is_some_and(|machine| machine.driver.is_some()));
    let Some(install) = facts.install() else {
        let target = Target {
            platform: facts.program()?.process.platform,
            toolchain: Toolchain::Usual,
        };
        return checks_machine.then(|| conditions(target, settings, machine, None, environment));
    };
    let (libtorch, target) = (&install.libtorch, install.target);
    let gpu_is_built_in = libtorch.os.torch().gpu_is_built_in;
    let is_other_release = facts
        .project
        .libtorch()
        .is_some_and(|wanted| Some(wanted) != libtorch.version);
    let lacks_backend = !settings
        .backend
        .is_met_by(libtorch.backend, gpu_is_built_in);
    (checks_machine || is_other_release || lacks_backend).then(|| {
        let machine = machine
            .cloned()
            .or_else(|| own_machine(target, settings, environment));
        let probed = install
            .compiler
            .clone()
            .filter(|compiler| compiler.takes(20));
        let compiler = probed.or_else(|| newest_compiler(target, environment));
        conditions(target, settings, machine.as_ref(), compiler, environment)
    })
}

/// Completes the suggestions for a missing libtorch. Drops the best discovered install if it would not run, and
/// adds the build to download.
pub(crate) fn complete(
    discovered: &mut DiscoveredInstalls,
    target: Target,
    facts: &Facts,
    environment: &Environment,
) {
    let (settings, project) = (&facts.settings, &facts.project);
    let machine = own_machine(target, settings, environment);
    let compiler = newest_compiler(target, environment);
    let conditions = conditions(target, settings, machine.as_ref(), compiler, environment);
    let conventions = target.platform.os.torch();
    let series = |version: &Option<Version>| version.as_ref().map(Version::series);
    let is_unsuitable = |install: Libtorch| {
        let both = series(&install.version).zip(series(&discovered.wanted));
        both.is_some_and(|(installed, wanted)| installed != wanted)
            || !settings
                .backend
                .is_met_by(install.backend, conventions.gpu_is_built_in)
            || !may_run(&install, &conditions)
    };
    discovered
        .best
        .take_if(|root| Libtorch::at(root, target.platform, false).is_some_and(is_unsuitable));
    let flavour = match settings.backend.accepts(catalog::Backend::Cuda) {
        true if !conventions.gpu_is_built_in => Flavour::Cuda,
        false if settings.backend.demands_gpu() => return,
        _ => Flavour::Plain,
    };
    let selection = Selection {
        overriding: ["LIBTORCH_LIB", "LIBTORCH_INCLUDE"]
            .into_iter()
            .filter(|name| environment.get_untracked(name).is_some())
            .collect(),
        is_managed_by_setup: setup_folder::is_link(
            environment.get_untracked("LIBTORCH").unwrap_or_default(),
        ),
        ..Selection::default()
    };
    let (present, tch) = (project.libtorch(), project.tch());
    discovered.download =
        chooser::recommend(present.as_ref(), tch, flavour, &conditions, selection).map(Box::new);
}

fn may_run(install: &Libtorch, conditions: &Conditions) -> bool {
    let built_against = &install.built_against;
    let build = CudaBuild {
        title: install.title(),
        kernels: Kernels::of(install),
        cuda: built_against.cuda.as_ref(),
        cuda_release: built_against.cuda.clone(),
        nvrtc: None,
        cudnn: built_against.cudnn.as_ref(),
        is_own_cudnn: true,
        nvidia: install.os.torch().nvidia,
    };
    let fits = |conditions: &Conditions| chooser::judge(&build, conditions).is_none();
    fits(&conditions.narrowed(fits))
}
