//! Rules that a compiled model (an AOTInductor package) loads into the program, and runs on its machine.

use torch_link_guard_loader::process::{BindError, Process};
use torch_link_guard_model::{Capability, Part};

use super::compiled_messages::{CompiledModelFault, CompiledModelProblem};
use crate::catalog;
use crate::catalog::{Backend, ProcessExt};
use crate::facts::Facts;
use crate::facts::models::{ModelFacts, PartLoad};
use crate::install::Kernels;
use crate::report::problem::{Problems, Scope};

pub fn check(facts: &Facts, problems: &mut Problems) {
    if facts.examined_program().is_none() {
        return;
    }
    for examined in &facts.models {
        let mut seen = Vec::new();
        for (scope, fault) in faults(facts, examined) {
            if !seen.contains(&fault) {
                seen.push(fault.clone());
                let path = examined.model.path.clone();
                problems.add(scope, [CompiledModelProblem { path, fault }]);
            }
        }
    }
}

fn faults(facts: &Facts, examined: &ModelFacts) -> Vec<(Scope, CompiledModelFault)> {
    let mut faults = Vec::new();
    for (index, part) in examined.model.parts().iter().enumerate() {
        // A missing backend explains the missing libraries and symbols, so they are not reported too.
        let load = examined.loads.get(index).unwrap_or(&PartLoad::NotRead);
        let first = backend_is_loaded(facts, part).or_else(|| library_loads(facts, load));
        let own = first.into_iter().chain(device_is_used(facts, part));
        faults.extend(own.map(|fault| (Scope::Model, fault)));

        let named = facts
            .settings
            .gpus
            .iter()
            .filter_map(|&gpu| gpu_fits(facts, part, gpu, true));
        faults.extend(named.map(|fault| (Scope::NamedMachine, fault)));
        faults.extend(a_gpu_here_fits(facts, part).map(|fault| (Scope::ThisMachine, fault)));
    }
    if !examined.lacking_instructions.is_empty() {
        let fault = CompiledModelFault::Instructions(examined.lacking_instructions.clone());
        faults.push((Scope::ThisMachine, fault));
    }
    faults
}

/// Reports a model whose device has no loaded backend. The backend registers the code that runs a compiled model.
fn backend_is_loaded(facts: &Facts, part: &Part) -> Option<CompiledModelFault> {
    let (program, device) = (facts.program()?, part.device.as_deref()?);
    let is_for_device = |backend: &Backend| backend.names().device == device;
    let is_lacking = Backend::ALL.iter().any(is_for_device)
        && !program.process.backend().iter().any(is_for_device);
    let folder = program.process.libtorch().filter(|_| is_lacking)?.folder();
    Some(CompiledModelFault::NoBackend {
        device: device.to_owned(),
        is_installed: program.backend_in(folder).iter().any(is_for_device),
    })
}

fn device_is_used(facts: &Facts, part: &Part) -> Option<CompiledModelFault> {
    let used = facts.device().filter(|&used| used != "cpu")?;
    (part.device.as_deref()? == "cpu").then_some(CompiledModelFault::OnlyCpu { used })
}

fn library_loads(facts: &Facts, load: &PartLoad) -> Option<CompiledModelFault> {
    match load {
        PartLoad::NotRead => Some(CompiledModelFault::NotRead),
        PartLoad::Invalid(reason) => Some(CompiledModelFault::Damaged(reason.clone())),
        PartLoad::Foreign(own) => Some(CompiledModelFault::Foreign {
            own: *own,
            target: facts.program()?.process.platform,
        }),
        PartLoad::Opened { process, object } => needs_are_met(facts, process, *object),
    }
}

fn needs_are_met(facts: &Facts, process: &Process, object: usize) -> Option<CompiledModelFault> {
    let mut failures = process.failures.iter();
    if let Some(failure) =
        failures.find(|failure| failure.requester >= object && !catalog::is_driver(&failure.stem))
    {
        return Some(CompiledModelFault::LibraryMissing {
            name: failure.name.to_string_lossy().into_owned(),
            belongs_to_libtorch: catalog::is_torch(&failure.stem),
        });
    } else if let Some(rejection) = process
        .rejections
        .iter()
        .find(|rejection| rejection.object == object)
    {
        return Some(CompiledModelFault::Rejected(rejection.clone()));
    }
    let unbound = process
        .unbound
        .iter()
        .find(|unbound| unbound.object == object)?;
    let belongs_to_libtorch = |name: &String| catalog::is_in_torch_interface(name);
    Some(match unbound.error.clone() {
        BindError::Symbols { names, .. } if names.iter().any(belongs_to_libtorch) => {
            CompiledModelFault::OtherLibtorch {
                actual: facts.libtorch_version().cloned(),
                lacking: names.into_iter().filter(belongs_to_libtorch).collect(),
            }
        }
        BindError::Symbols { names, .. } => CompiledModelFault::SymbolsMissing(names),
        BindError::Versions { names, provider } => CompiledModelFault::VersionsMissing {
            library: process.objects[provider].path.clone(),
            names,
        },
        BindError::Unreadable(reason) => CompiledModelFault::Damaged(reason),
    })
}

fn gpu_fits(
    facts: &Facts,
    part: &Part,
    gpu: Capability,
    is_needed: bool,
) -> Option<CompiledModelFault> {
    let kernels = Kernels(part.kernels.clone());
    let lacks_kernels =
        !part.kernels.is_empty() && kernels.for_gpu(gpu, facts.cuda_version()).is_none();
    lacks_kernels.then(|| CompiledModelFault::NoKernels {
        gpu,
        kernels: kernels.names(),
        is_certain: is_needed && part.has_all_kernels,
    })
}

fn a_gpu_here_fits(facts: &Facts, part: &Part) -> Option<CompiledModelFault> {
    let visible = facts
        .machine
        .as_ref()?
        .gpus
        .iter()
        .filter(|gpu| gpu.is_visible);
    let gpus: Vec<Capability> = visible.filter_map(|gpu| gpu.capability).collect();
    // A program can pick its GPU.
    let none_fits = gpus
        .iter()
        .all(|&gpu| gpu_fits(facts, part, gpu, true).is_some());
    gpus.iter()
        .find_map(|&gpu| gpu_fits(facts, part, gpu, none_fits))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::fixture::*;
    use crate::checks::machine::detection::{Gpu, Machine};

    #[test]
    fn a_compiled_model_is_a_fault_only_if_no_gpu_of_this_machine_runs_it() {
        let part = Part {
            kernels: cuda_install().install_mut().kernels.take().unwrap().0,
            has_all_kernels: true,
            ..Part::default()
        };
        let verdict = |architectures: &[u32]| {
            let gpus = architectures.iter().map(|&number| Gpu {
                name: String::new(),
                uuid: String::new(),
                capability: Some(Capability::from_sm(number)),
                is_visible: true,
            });
            let machine = Some(Machine {
                gpus: gpus.collect(),
                ..Machine::default()
            });
            let fault = a_gpu_here_fits(
                &Facts {
                    machine,
                    ..cuda_install()
                },
                &part,
            );
            fault.map(|fault| {
                matches!(
                    fault,
                    CompiledModelFault::NoKernels {
                        is_certain: true,
                        ..
                    }
                )
            })
        };
        assert_eq!(
            [&[86][..], &[86, 75], &[75, 90]].map(verdict),
            [None, Some(false), Some(true)]
        );
    }
}
