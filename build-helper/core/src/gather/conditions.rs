//! The machine and the compiler, for where another libtorch has to be chosen.

use crate::binary::{Linkage, Need, NeedKind};
use crate::chooser::Conditions;
use crate::compiler::{Answer, Compiler};
use crate::environment::Environment;
use crate::install::nvidia;
use crate::loader::Loader;
use crate::machine::Machine;
use crate::origin::Origin;
use crate::os::{Context, Root};
use crate::platform::{Os, Platform, Target};
use crate::settings::{DRIVER, GPU, Settings};
use crate::version::Version;

/// `machine` is this one, unless the settings name another.
pub fn conditions(
    target: Target,
    settings: &Settings,
    machine: Option<&Machine>,
    compiler: Option<Compiler>,
    environment: &Environment,
) -> Conditions {
    let libcuda = machine.and_then(|_| libcuda_of_shell(environment));
    let own_driver = machine.and_then(|machine| machine.driver_with(libcuda.as_ref()));
    let (mut gpus, driver) = match machine {
        Some(machine) => (
            machine.usable_gpus(),
            own_driver.map(|own| own.version.clone()),
        ),
        None => (settings.gpus.clone(), settings.driver.clone()),
    };
    gpus.sort_unstable();
    gpus.dedup();
    let root = Root::from_outside(settings.sysroot.as_deref());
    let is_known = !root.is_host() || target.platform == Platform::host();
    let system = target.platform.os.system();
    Conditions {
        target,
        gpus,
        driver,
        driver_lists_gpus: own_driver.is_some_and(|own| own.lists_gpu),
        are_named: settings.names_a_machine(),
        are_recorded: settings.origin(&GPU).max(settings.origin(&DRIVER)) < Origin::Builder,
        baseline: is_known
            .then(|| system.baseline(target.platform.cpu, &root, environment))
            .flatten(),
        compiler,
    }
}

/// The release of the libcuda that a program would get in this shell.
fn libcuda_of_shell(environment: &Environment) -> Option<Version> {
    let system = Os::HOST.system();
    let linkage = Linkage {
        needs: vec![Need {
            name: system.conventions().nvidia.driver_library.into(),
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

/// This machine, if a program for `target` is taken to run here.
pub fn own_machine(
    target: Target,
    settings: &Settings,
    environment: &Environment,
) -> Option<Machine> {
    let is_for_here = target.platform == Platform::host() && !settings.names_a_machine();
    is_for_here.then(|| Machine::probe(environment))
}

/// The compiler's answer with the newest standard that it takes. None for a cross build.
pub fn newest_compiler(target: Target, environment: &Environment) -> Option<Compiler> {
    let standards = [20, 17, 14]
        .into_iter()
        .filter(|_| target == Target::host());
    let mut compiler = None;
    for standard in standards {
        let probed = compiler.insert(Compiler::probe(target, standard, None, environment)?);
        if !matches!(probed.answer, Answer::Complaint(_)) {
            break;
        }
    }
    compiler
}
