//! The child process. It carries out the tasks, and exits without running any destructor.
//!
//! Rust cannot catch a C++ exception, so none is caught. The C++ runtime prints the exception's
//! message and ends the process, and the parent reads that message.

mod gpu;
mod libtorch;
mod string;

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::job::{self, Action, END_OF_TASK, Event, Task};
use crate::system::{self, Library};

static JOB: OnceLock<(PathBuf, Vec<Task>)> = OnceLock::new();

pub fn serve(folder: &Path) -> ! {
    let Some(tasks) = job::take_tasks(folder) else {
        system::exit(1)
    };
    JOB.get_or_init(|| (folder.to_owned(), tasks));
    system::report_crashes(report_crash);
    // A thread of Rust's own would catch a C++ exception, and abort without printing its message.
    system::run_on_native_thread(run_tasks);
    system::exit(1)
}

fn report_crash(library: PathBuf) {
    if let Some((folder, _)) = JOB.get() {
        job::append_event(folder, &Event::Crashed(library));
    }
}

extern "C-unwind" fn run_tasks(_: *mut c_void) -> *mut c_void {
    let Some((folder, tasks)) = JOB.get() else {
        system::exit(1)
    };
    let mut libtorch = Library::program();
    for task in tasks {
        let event = run_task(task, folder, &mut libtorch).unwrap_or_else(|message| {
            eprintln!("{message}");
            system::exit(1)
        });
        job::append_event(folder, &event);
        eprint!("{END_OF_TASK}");
        if task.action == Action::FindGpu && matches!(event, Event::Skipped(_)) {
            break;
        }
    }
    system::exit(0)
}

fn run_task(task: &Task, folder: &Path, libtorch: &mut Library) -> Result<Event, String> {
    let model = || name_for_libtorch(&task.path, folder).map_err(|error| error.to_string());
    match task.action {
        Action::Open => Library::open(&task.path).map(|_| Event::Passed),
        Action::OpenGlobally => Library::open_globally(&task.path).map(|_| Event::Passed),
        Action::OpenLibtorch if task.path.as_os_str().is_empty() => Ok(Event::Passed),
        Action::OpenLibtorch => {
            *libtorch = Library::open(&task.path)?;
            Ok(Event::Passed)
        }
        Action::ConfirmBackend => libtorch::confirm_backend(libtorch, &task.name),
        Action::LoadScript => Ok(libtorch::load_script(libtorch, &model()?)),
        Action::LoadPackage => Ok(libtorch::load_package(libtorch, &model()?, &task.name)),
        Action::FindGpu => gpu::find(&task.path),
    }
}

/// Returns a path to the file that libtorch can open. On Windows, libtorch reads a path in the local code page. A file
/// whose path is not ASCII is therefore linked or copied into the job's folder, which becomes the working folder.
fn name_for_libtorch(path: &Path, folder: &Path) -> std::io::Result<PathBuf> {
    if !cfg!(windows) || path.as_os_str().is_ascii() {
        return Ok(path.to_owned());
    }
    std::env::set_current_dir(folder)?;
    let name = PathBuf::from(format!("{}.pt2", job::read_events(folder).len()));
    std::fs::hard_link(path, &name).or_else(|_| std::fs::copy(path, &name).map(drop))?;
    Ok(name)
}
