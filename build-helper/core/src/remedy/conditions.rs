//! Gathers the facts about the machine and the compiler that the choice of a libtorch depends on.

use torch_link_guard_loader::Loader;
use torch_link_guard_loader::binary::{Linkage, Need, NeedKind};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::os::{Context, Root};
use torch_link_guard_loader::platform::{Os, Platform, Target};
use torch_link_guard_loader::version::Version;

use super::chooser::Conditions;
use crate::catalog::OsExt;
use crate::checks::machine::detection::Machine;
use crate::checks::toolchain::facts::{Answer, Compiler};
use crate::install::nvidia;
use crate::settings::origin::Origin;
use crate::settings::{DRIVER, GPU, Settings};

/// Describes the machine to choose a libtorch for. That is `machine` if it is given, and otherwise the machine
/// that the settings name.
pub fn conditions(
    target: Target,
    settings: &Settings,
    machine: Option<&Machine>,
    compiler: Option<Compiler>,
    environment: &Environment,
) -> Conditions {
    let libcuda = machine.and_then(|_| libcuda_of_shell(environment));
    let local_driver = machine.and_then(|machine| machine.driver_with(libcuda.as_ref()));
    let (mut gpus, driver) = match machine {
        Some(machine) => (
            machine.usable_gpus(),
            local_driver.map(|driver| driver.version.clone()),
        ),
        None => (settings.gpus.clone(), settings.driver.clone()),
    };
    gpus.sort_unstable();
    gpus.dedup();
    let root = Root::from_outside(settings.sysroot.as_deref());
    let can_read_system = !root.is_host() || target.platform == Platform::host();
    let system = target.platform.os.system();
    Conditions {
        target,
        gpus,
        driver,
        driver_sees_gpus: local_driver.is_some_and(|driver| driver.sees_gpu),
        are_named: settings.names_a_machine(),
        is_machine_recorded: settings.origin(&GPU).max(settings.origin(&DRIVER)) < Origin::Builder,
        baseline: can_read_system
            .then(|| system.baseline(target.platform.cpu, &root, environment))
            .flatten(),
        compiler,
    }
}

/// Returns the release of the libcuda that a program started from this shell would load.
fn libcuda_of_shell(environment: &Environment) -> Option<Version> {
    let system = Os::HOST.system();
    let linkage = Linkage {
        needs: vec![Need {
            name: Os::HOST.torch().nvidia.driver_library.into(),
            kind: NeedKind::Required,
        }],
        ..Linkage::default()
    };
    let context = Context {
        shell: system.shell(environment),
        ..Context::default()
    };
    let loader = Loader::load_planned(Platform::host(), linkage, &context).ok()?;
    nvidia::driver_library(loader.process()).map(|(_, release)| release)
}

/// Probes this machine, unless `target` is another platform or the settings name another machine.
pub fn own_machine(
    target: Target,
    settings: &Settings,
    environment: &Environment,
) -> Option<Machine> {
    let is_for_here = target.platform == Platform::host() && !settings.names_a_machine();
    is_for_here.then(|| Machine::probe(environment))
}

/// Probes the C++ compiler with the newest standard that it accepts. Returns `None` for a cross build.
pub fn newest_compiler(target: Target, environment: &Environment) -> Option<Compiler> {
    let standards = [20, 17, 14]
        .into_iter()
        .filter(|_| target == Target::host());
    let mut compiler = None;
    for standard in standards {
        let probed = compiler.insert(Compiler::probe(target, standard, None, environment)?);
        if !matches!(probed.answer, Answer::Failed(_)) {
            break;
        }
    }
    compiler
}
