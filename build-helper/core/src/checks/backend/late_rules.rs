//! Rules for a program that should load its GPU backend only where there is a driver.

use torch_link_guard_loader::libraries;
use torch_link_guard_loader::process::Timing;

use super::late_messages::{AlwaysLoaded, GpuPartChanged, GpuPartLeftOut, LateLoaderDropped, Need};
use crate::catalog::{self, ProcessExt};
use crate::facts::Facts;
use crate::facts::models::ModelFacts;
use crate::report::evidence::Chain;
use crate::report::problem::{Problems, Scope};
use crate::settings::BACKEND;
use crate::settings::choices::{BackendChoice, Load};
use crate::settings::origin::Origin;

pub fn check(facts: &Facts, problems: &mut Problems) {
    problems.add(
        Scope::Process,
        starts_without_backend(facts).or_else(|| models_load_without_backend(facts)),
    );
    problems.add(Scope::Process, has_late_loader(facts));
    problems.add(Scope::Process, has_gpu_part(facts));
    problems.add(Scope::Process, gpu_part_is_as_bundled(facts));
}

fn starts_without_backend(facts: &Facts) -> Option<AlwaysLoaded> {
    let (program, is_asked_for) = (facts.examined_program(), facts.settings.load == Load::IfGpu);
    if let Some(linked) = facts.linked().filter(|linked| linked.is_static) {
        let backend = linked
            .backend
            .filter(|&backend| facts.settings.backend.accepts(backend))?;
        return is_asked_for.then_some(AlwaysLoaded {
            backend,
            need: Need::Static,
        });
    }
    let process = &program
        .filter(|program| is_asked_for || program.late_load.is_some())?
        .process;
    // The user that is hardest to do without comes first.
    let users = process.users_of_backend();
    let (user, object) =
        users.min_by_key(|&(index, object)| (object.stem == "torch", index == 0))?;
    let need = match user {
        // The program's own choice of `Load::Always` overrides a dependency's late loader.
        0 if !is_asked_for => return None,
        0 => Need::Program,
        _ if object.stem == "torch" => {
            let needs_it = |index: usize| {
                process.objects[index]
                    .dependencies()
                    .any(|other| other == user)
            };
            let library = process
                .indexed_libraries()
                .find(|&(index, library)| library.timing == Timing::Start && needs_it(index));
            Need::TopLibrary {
                name: object.file_name(),
                needed_by: library.map(|(_, library)| library.file_name()),
            }
        }
        _ => Need::Library(Chain::to(process, user)),
    };
    Some(AlwaysLoaded {
        backend: process.backend()?,
        need,
    })
}

/// Reports a model that was compiled for the CPU, and still brings the backend in through libtorch's top library.
fn models_load_without_backend(facts: &Facts) -> Option<AlwaysLoaded> {
    let backend = facts.examined_program()?.late_load.as_ref()?.list.backend;
    let is_for_cpu = |examined: &&ModelFacts| {
        examined
            .model
            .parts()
            .iter()
            .all(|part| part.device.as_deref() == Some("cpu"))
    };
    facts.models.iter().filter(is_for_cpu).find_map(|examined| {
        let top_library = examined.top_library()?;
        let mut needs = top_library.linkage.needs.iter();
        let need = Need::Model {
            model: examined.model.path.clone(),
            top_library: top_library.file_name(),
        };
        needs
            .any(|need| catalog::is_backend(&libraries::stem(&need.name)))
            .then_some(AlwaysLoaded { backend, need })
    })
}

/// Reports a link that has lost the code that opens the backend. That code is all that refers to the load list, so the
/// linker drops the two together.
pub(super) fn has_late_loader(facts: &Facts) -> Option<LateLoaderDropped> {
    let (program, linked) = (facts.examined_program()?, facts.linked()?);
    let backend = linked
        .backend
        .filter(|&backend| facts.required_backend().accepts(backend))?;
    let process = &program.process;
    let has_all_libraries = !process
        .failures
        .iter()
        .any(|failure| failure.timing.is_before_main());
    let lacks_backend =
        program.late_load.is_none() && process.backend().is_none() && has_all_libraries;
    (facts.settings.load == Load::IfGpu && !linked.is_static && lacks_backend).then(|| {
        LateLoaderDropped {
            program: process.program().file_name(),
            backend,
        }
    })
}

fn has_gpu_part(facts: &Facts) -> Option<GpuPartLeftOut> {
    let program = facts.examined_program()?;
    let late = program.late_load.as_ref().filter(|late| late.is_left_out)?;
    let (settings, mut libraries) = (&facts.settings, program.process.libraries().iter());
    let names_backend = settings.origin(&BACKEND) == Origin::Flag
        && !matches!(settings.backend, BackendChoice::Auto | BackendChoice::Cpu);
    Some(GpuPartLeftOut {
        program: program.process.program().file_name(),
        folder: late.folder.clone(),
        requires_gpu: settings.names_a_machine() || names_backend,
        is_forced_on: late.is_forced_on,
        has_driver: libraries.any(|library| catalog::is_driver(&library.stem)),
    })
}

fn gpu_part_is_as_bundled(facts: &Facts) -> Option<GpuPartChanged> {
    let late = facts.examined_program()?.late_load.as_ref()?;
    (!late.is_left_out && !late.changed_files.is_empty()).then(|| GpuPartChanged {
        folder: late.folder.clone(),
        names: late.changed_files.clone(),
    })
}
