//! Prepares the trial's child process, with the same libraries and environment that the rules checked.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::{FoundBy, Object, Process, Timing};
use torch_link_guard_loader::{files, paths};
use torch_link_guard_runner::{Action, Launch, Task};

use super::plan::{Options, Plan};
use crate::catalog;
use crate::catalog::ProcessExt;
use crate::install::LoadList;
use crate::settings::choices::Trial;

/// Only glibc's loader can load libraries at start for a program that was not linked with them.
const CAN_PRELOAD: bool = cfg!(target_os = "linux");

/// Returns how to start the child, and the tasks of the step `start`. The error says why it cannot be started.
pub(super) fn prepare(
    plan: &Plan,
    options: &Options,
    environment: &Environment,
) -> Result<(Launch, Vec<Task>), String> {
    let (process, conventions) = (plan.process, Os::HOST.conventions());
    let mut environment = environment.clone();
    for name in [
        "LD_AUDIT",
        "TORCH_SHOW_CPP_STACKTRACES",
        conventions.library_path.0,
    ] {
        environment.remove(name);
    }
    conventions
        .preload
        .inspect(|(name, _)| environment.remove(name));
    // With a cached kernel, libtorch would not use NVRTC, which the trial has to test.
    environment.set("USE_PYTORCH_KERNEL_CACHE", "0");
    // AddressSanitizer otherwise ends any program in which another library comes before its own.
    environment.set("ASAN_OPTIONS", "verify_asan_link_order=0");
    // A program that loads its backend late must load it for the trial, even on a machine without a driver.
    environment.set(
        LoadList::SWITCH,
        if process.backend().is_some() {
            "on"
        } else {
            "off"
        },
    );
    if !options.may_use_gpu {
        environment.set("CUDA_VISIBLE_DEVICES", "-1");
        environment.set("HIP_VISIBLE_DEVICES", "-1");
    }
    let mut launch = Launch {
        host: options.host.to_owned(),
        loader: loader(plan, options.host)?,
        program: plan
            .starts_program()
            .then(|| process.program().file.clone()),
        // On macOS the library path would override the paths that the system's own libraries name.
        library_path: (!cfg!(target_os = "macos"))
            .then(|| (conventions.library_path.0, library_path(plan))),
        variables: environment
            .variables()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        ..Launch::default()
    };

    let is_started = |object: &&Object| {
        object.timing == Timing::Start && object.found_by != FoundBy::Interpreter
    };
    let path_of = |object: &Object| object.path.clone();
    let (libraries, mut opened) = (process.libraries().iter().filter(is_started), Vec::new());
    if plan.level == Trial::Program {
        launch.preload = libraries
            .filter(|own| own.found_by == FoundBy::Preload)
            .map(path_of)
            .collect();
    } else if CAN_PRELOAD {
        launch.preload = libraries.map(path_of).collect();
    }
    // Windows and macOS find a library that is loaded already, whatever the host's own search path.
    if !CAN_PRELOAD {
        opened.extend(dependencies_first(process).filter(is_started).map(path_of));
    }
    if plan.level == Trial::Program && !plan.starts_program() {
        opened.extend_from_slice(options.earlier_plug_ins);
        opened.push(process.program().path.clone());
    } else if catalog::is_torch(&process.program().stem) {
        opened.push(process.program().path.clone());
    }
    let task = |action: Action, path: PathBuf| Task {
        action,
        path,
        name: String::new(),
    };
    let mut tasks = Vec::from_iter(opened.into_iter().map(|path| task(Action::Open, path)));
    // An empty path stands for the child's own executable, so the step always has at least one task.
    let libtorch = process.libtorch().map(|own| match &own.linkage.soname {
        // An earlier plug-in may have loaded another file with this SONAME, and glibc then uses that one for every
        // request.
        Some(name) if CAN_PRELOAD => name.into(),
        _ => own.path.clone(),
    });
    tasks.push(task(Action::OpenLibtorch, libtorch.unwrap_or_default()));
    Ok((launch, tasks))
}

/// Returns the glibc loader that the child will use, on Linux.
fn loader(plan: &Plan, host: &Path) -> Result<Option<PathBuf>, String> {
    if !CAN_PRELOAD {
        return match plan.starts_program() {
            true => Err("only on Linux can a program start without its `main`".to_owned()),
            false => Ok(None),
        };
    }
    let mut libraries = plan.process.libraries().iter();
    let own = libraries.find(|library| library.found_by == FoundBy::Interpreter);
    if plan.starts_program() {
        let own = own.filter(|_| starts_through_glibc(&plan.process.program().file));
        let reason = "the program does not start through glibc, so its `main` could not be kept from running";
        return own
            .map(|own| Some(own.path.clone()))
            .ok_or(reason.to_owned());
    }
    let host_interpreter = Binary::open(host)
        .ok()
        .and_then(|host| host.linkage.interpreter);
    match host_interpreter.map(PathBuf::from) {
        Some(loader) if own.is_none_or(|own| files::same_file(&own.path, &loader)) => {
            Ok(Some(loader))
        }
        _ => Err("the program uses another C library than torch-link-guard itself".to_owned()),
    }
}

fn starts_through_glibc(program: &Path) -> bool {
    let imports = Binary::open(program).and_then(|binary| binary.symbols()?.imports(&|_| false));
    imports.is_ok_and(|all| all.iter().any(|import| import.name == b"__libc_start_main"))
}

/// Returns the child's library path. It includes the program's own search path, which the host program lacks.
fn library_path(plan: &Plan) -> Vec<PathBuf> {
    let program = plan.process.program();
    let origin = paths::folder_of(&program.file).to_string_lossy();
    let entries = program
        .linkage
        .search_path()
        .iter()
        .filter(|_| plan.level == Trial::Libraries);
    let own = entries.map(|entry| match entry.to_str() {
        Some(text) => text
            .replace("${ORIGIN}", "$ORIGIN")
            .replace("$ORIGIN", &origin)
            .into(),
        None => PathBuf::from(entry),
    });
    let is_wanted = |object: &&Object| {
        matches!(
            object.found_by,
            FoundBy::LibraryPath | FoundBy::ProgramFolder
        )
    };
    let objects = plan.process.libraries().iter();
    // A container may offer its driver only through the shell's library path.
    let in_shell = plan
        .facts
        .program()
        .into_iter()
        .filter_map(|program| program.in_shell.as_ref());
    let driver = in_shell
        .flat_map(|shell| shell.process.libraries())
        .filter(|library| {
            catalog::is_driver(&library.stem) && library.found_by == FoundBy::LibraryPath
        });
    let found = objects
        .filter(is_wanted)
        .chain(driver)
        .map(|object| object.folder().to_owned());
    let mut folders = Vec::new();
    for folder in own
        .chain(plan.facts.library_path.iter().cloned())
        .chain(found)
    {
        folders.extend((!folders.contains(&folder)).then_some(folder));
    }
    folders
}

/// Returns the libraries that are not the system's, each after those that it needs.
fn dependencies_first(process: &Process) -> impl Iterator<Item = &Object> {
    let order = process
        .dependencies_first()
        .into_iter()
        .filter(|&index| index != 0);
    order
        .map(|index| &process.objects[index])
        .filter(|library| library.found_by != FoundBy::SystemFolder)
}

/// Returns the libraries that the child opens in place of the program's late loader. At the level `program`, that
/// loader runs itself.
pub(super) fn opened_late<'a>(plan: &Plan<'a>) -> impl Iterator<Item = &'a Path> {
    let is_wanted = plan.level == Trial::Libraries;
    // On Linux the child's library path finds whatever the listed libraries need.
    let is_opened = move |library: &&Object| {
        is_wanted
            && library.timing == Timing::Constructor
            && (library.parent == Some(0) || !CAN_PRELOAD)
    };
    dependencies_first(plan.process)
        .filter(is_opened)
        .map(|library| library.path.as_path())
}
