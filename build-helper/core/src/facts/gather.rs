//! Does all the reading for a request: files, variables and programs. It ends in one [`Facts`].

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Target;
use torch_link_guard_loader::{Loader, binary, files};

use super::models::ModelFacts;
use super::{Examined, Facts, Load, Program, Unreadable, load, read_program};
use crate::checks::libraries::messages::TooManyOpenFiles;
use crate::checks::{extensions, install, link, machine, models, shadowing};
use crate::install::Libtorch;
use crate::install::search::messages::NoLibtorch;
use crate::request::{Mode, Request, Stage, Subject};
use crate::{remedy, settings};

/// The outcome of the search for libtorch. There is no search if the subject is a file.
pub type Location = Option<Result<Libtorch, Box<NoLibtorch>>>;

pub(crate) fn locate(request: &Request, environment: &Environment) -> Location {
    let Subject::Install { project, target } = &request.subject else {
        return None;
    };
    Some(crate::install::locate(environment, project, *target))
}

pub(crate) fn facts(request: Request, location: Location, environment: &Environment) -> Facts {
    let mut facts = read(request, location, environment);
    facts.out_of_file_descriptors =
        files::take_descriptor_shortage().map(|(path, reason)| TooManyOpenFiles { path, reason });
    facts
}

fn read(mut request: Request, location: Location, environment: &Environment) -> Facts {
    let mut facts = Facts {
        settings: request.settings.clone(),
        stage: request.stage.clone(),
        models: request.models.drain(..).map(ModelFacts::new).collect(),
        ..Facts::default()
    };
    let (loaded, path) = match request.subject.clone() {
        Subject::Install { project, target } => {
            let location =
                location.unwrap_or_else(|| crate::install::locate(environment, &project, target));
            facts.project = project;
            facts.unknown_variables = settings::unknown_variables(environment);
            match location {
                Ok(libtorch) => (
                    read_install(&mut facts, &mut request, libtorch, target, environment),
                    None,
                ),
                Err(mut problem) => {
                    if let Some(discovered) = problem.discovered() {
                        remedy::facts::complete(discovered, target, &facts, environment);
                    }
                    facts.examined = Examined::NoLibtorch(problem);
                    return facts;
                }
            }
        }
        Subject::LinkedFile {
            path,
            linked,
            command,
        } => {
            facts.examined = Examined::LinkedFile { linked, command };
            (load_subject(&request, &facts), Some(path))
        }
        Subject::File { path } | Subject::BundledFile { path, .. } => {
            (load_subject(&request, &facts), Some(path))
        }
    };
    facts.load = match loaded {
        Ok(loader) => Load::Done(Box::new(read_loaded(
            &mut facts,
            &request,
            loader,
            environment,
        ))),
        Err(error) => Load::Failed(Unreadable {
            path,
            reason: error.to_string(),
        }),
    };
    facts.machine = machine::facts::read(&facts, environment);
    facts.conditions = remedy::facts::conditions_for(&facts, environment);
    facts
}

/// Adds the facts about a project's libtorch, and loads a planned program that links it.
fn read_install(
    facts: &mut Facts,
    request: &mut Request,
    libtorch: Libtorch,
    target: Target,
    environment: &Environment,
) -> binary::Result<Loader> {
    // With the user's own link arguments, the operators may come from any library.
    let guard_links =
        !matches!(&request.stage, Stage::BuildScript(call) if call.mode == Mode::Verify);
    let models = facts.models.iter().filter(|_| guard_links);
    let models = Vec::from_iter(models.map(|examined| &examined.model));
    facts.extensions =
        extensions::facts::for_install(&mut facts.settings, &models, &libtorch, target.platform);
    request.settings = facts.settings.clone();
    let (layout, loaded) = load::planned_program(request, &libtorch, target.platform, environment);
    facts.examined = Examined::Install {
        linked: install::facts::linked(&libtorch, &layout),
        install: Box::new(install::facts::read(
            libtorch,
            layout,
            target,
            facts,
            environment,
        )),
    };
    loaded
}

/// Reads everything that depends on which libraries the subject loads.
fn read_loaded(
    facts: &mut Facts,
    request: &Request,
    loader: Loader,
    environment: &Environment,
) -> Program {
    if matches!(facts.examined, Examined::File) {
        facts.extensions = extensions::facts::for_file(&mut facts.settings, &loader);
        // A bundle holds libraries but no Python packages, so a package name in `keep` is not missing from it.
        if matches!(request.subject, Subject::BundledFile { .. }) {
            facts.extensions.not_found.clear();
        }
    }
    #[cfg(feature = "model")]
    models::facts::examine(facts, &loader, &|facts| load_subject(request, facts));
    let mut program = read_program::read(loader, facts, environment);
    let os = program.process.platform.os;
    program.process.shell_entries = shadowing::shell_facts::entries(request, &program.process);
    program.in_shell = shadowing::shell_facts::compare(request, facts, &program.process);
    match &request.subject {
        Subject::Install { .. } => {
            if let Examined::Install { install, .. } = &mut facts.examined {
                install.libraries_by_path =
                    install::facts::libraries_by_path(request, &install.layout, &program.process);
                // Without an rpath, a compiled model finds libtorch.so only if that is loaded already.
                let mut models = facts.models.iter();
                install.layout.needs_top_library |= !install.libraries_by_path.is_empty()
                    && models.any(|model| model.top_library().is_some());
            }
        }
        Subject::LinkedFile {
            linked, command, ..
        } => program.libtorch_of_torch_sys = link::facts::torch_sys_libtorch(linked, command, os),
        Subject::BundledFile { bundle, .. } => program.bundle = Some(bundle.clone()),
        Subject::File { .. } => program.cuda_build = machine::facts::cuda_build(&program, facts),
    }
    facts.library_path = load::library_path(request, os);
    program
}

/// A planned program can be loaded only once its layout is among the facts.
fn load_subject(request: &Request, facts: &Facts) -> binary::Result<Loader> {
    match &request.subject {
        Subject::Install { .. } => {
            let install = facts.install().ok_or(binary::Error::Empty)?;
            install.layout.simulate_load(&load::clean_context(request))
        }
        Subject::LinkedFile {
            path,
            linked,
            command,
        } => load::linked_file(
            request,
            path,
            linked,
            &link::facts::cargo_folders(linked, command),
        ),
        Subject::File { path } | Subject::BundledFile { path, .. } => load::file(request, path),
    }
}
