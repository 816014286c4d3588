//! What the parent asks of the child, and what the child answers. Both travel as files in the job's folder,
//! because a library's constructor may close or redirect any pipe.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The first argument that makes a host act as the child. The job's folder follows it.
pub const CHILD_ARGUMENT: &str = "--torch-link-guard-child";
/// The first argument that makes a host act as the watchdog, which cleans up after the child. The
/// trial's folder follows it.
pub const WATCHDOG_ARGUMENT: &str = "--torch-link-guard-watchdog";
/// The variable with the job's folder. It is set in the child, and inherited by whatever the child starts.
pub const JOB_VARIABLE: &str = "_TORCH_LINK_GUARD_JOB";
/// The variable with the path of the program whose `main` must not run.
pub const PROGRAM_VARIABLE: &str = "_TORCH_LINK_GUARD_PROGRAM";
/// The name of the job's folder inside the trial's folder.
pub const JOB_FOLDER: &str = "job";
/// The child prints this after each task, so that the parent can tell which task printed what.
pub const END_OF_TASK: &str = "\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Opens the library at `path`. A library that is loaded already is only looked up.
    Open,
    /// Opens the library at `path`, and lets the libraries that are opened later use its symbols.
    OpenGlobally,
    /// Opens libtorch at `path`, and directs the following tasks to it. An empty path stands for the program.
    OpenLibtorch,
    /// Confirms that a backend has replaced libtorch's placeholder. `name` is `CUDA` or `XPU`.
    ConfirmBackend,
    /// Loads the TorchScript file at `path` onto the CPU.
    LoadScript,
    /// Loads the model `name` from the AOTInductor package at `path`.
    LoadPackage,
    /// Asks the driver's library at `path` for its first GPU. If there is no GPU, the job ends here.
    FindGpu,
}

const ACTIONS: [Action; 7] = [
    Action::Open,
    Action::OpenGlobally,
    Action::OpenLibtorch,
    Action::ConfirmBackend,
    Action::LoadScript,
    Action::LoadPackage,
    Action::FindGpu,
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub action: Action,
    pub path: PathBuf,
    pub name: String,
}

/// A report from the child. Each task that it survives gives one event other than `Crashed`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    Passed,
    /// The task could not be attempted, for this reason.
    Skipped(String),
    /// `FindGpu` found a GPU with this name and architecture, such as 86.
    FoundGpu(String, u32),
    /// The child is crashing in the library with this path.
    Crashed(PathBuf),
}

pub fn write_tasks(folder: &Path, tasks: &[Task]) -> io::Result<()> {
    let mut bytes = Vec::new();
    for task in tasks {
        let path = task.path.as_os_str().as_encoded_bytes();
        let action = format!("{:?}", task.action);
        for field in [action.as_bytes(), path, task.name.as_bytes()] {
            bytes.extend(field.iter().filter(|&&byte| byte != 0).chain(&[0]));
        }
    }
    std::fs::write(folder.join("tasks"), bytes)
}

/// Reads the tasks and deletes their file, so that a copy of the child that a constructor has forked finds none.
pub fn take_tasks(folder: &Path) -> Option<Vec<Task>> {
    let bytes = std::fs::read(folder.join("tasks")).ok()?;
    std::fs::remove_file(folder.join("tasks")).ok()?;
    let fields = Vec::from_iter(bytes.split(|&byte| byte == 0));
    let task = |fields: &[&[u8]]| {
        let is_named = |action: &Action| format!("{action:?}").as_bytes() == fields[0];
        Some(Task {
            action: ACTIONS.into_iter().find(is_named)?,
            // SAFETY: the same code wrote these bytes from a path, on this machine.
            path: unsafe { OsStr::from_encoded_bytes_unchecked(fields[1]) }.into(),
            name: String::from_utf8_lossy(fields[2]).into_owned(),
        })
    };
    fields.chunks_exact(3).map(task).collect()
}

pub fn append_event(folder: &Path, event: &Event) {
    let record = match event {
        Event::Passed => "passed \0".to_owned(),
        Event::Skipped(reason) => format!("skipped {reason}\0"),
        Event::FoundGpu(name, architecture) => format!("{architecture} {name}\0"),
        Event::Crashed(library) => format!("crashed {}\0", library.display()),
    };
    let file = File::options()
        .create(true)
        .append(true)
        .open(folder.join("events"));
    if let Err(error) = file.and_then(|mut file| file.write_all(record.as_bytes())) {
        eprintln!("{error}");
    }
}

pub fn read_events(folder: &Path) -> Vec<Event> {
    let bytes = std::fs::read(folder.join("events")).unwrap_or_default();
    let event = |record: &str| {
        Some(match record.strip_suffix('\0')?.split_once(' ')? {
            ("passed", _) => Event::Passed,
            ("skipped", reason) => Event::Skipped(reason.to_owned()),
            ("crashed", library) => Event::Crashed(library.into()),
            (architecture, name) => Event::FoundGpu(name.to_owned(), architecture.parse().ok()?),
        })
    };
    let text = String::from_utf8_lossy(&bytes);
    text.split_inclusive('\0').filter_map(event).collect()
}
