//! Builds the command that starts the child.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::job::{CHILD_ARGUMENT, JOB_VARIABLE, PROGRAM_VARIABLE};
use crate::system;

/// This crate, compiled as a shared library. It is empty if build.rs could not make one.
static PRELOAD_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The name of the loader's debug log. glibc appends the child's process ID to it.
const LOADER_LOG: &str = "loader-log";

/// How to start the child.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// A program that calls [`serve_if_asked`](crate::serve_if_asked).
    pub host: PathBuf,
    /// The path of glibc's loader, on Linux.
    pub loader: Option<PathBuf>,
    /// The user's program, to run as the child in place of the host. This requires `loader`.
    pub program: Option<PathBuf>,
    /// The libraries to load at start, as if the child were linked with them. This requires `loader`.
    pub preload: Vec<PathBuf>,
    /// The name of the library path variable, and the folders to put in it.
    pub library_path: Option<(&'static str, Vec<PathBuf>)>,
    /// The child's whole environment, apart from the library path.
    pub variables: Vec<(OsString, OsString)>,
}

impl Launch {
    /// Builds the command. It may refer to the files that this adds to `open_files`, which must stay
    /// open while it runs.
    pub(crate) fn command(&self, folder: &Path, open_files: &mut Vec<File>) -> io::Result<Command> {
        let mut variables = self.variables.clone();
        let mut set = |name: &str, value: &OsStr| variables.push((name.into(), value.to_owned()));
        set(JOB_VARIABLE, folder.as_ref());
        if let Some((variable, folders)) = &self.library_path {
            let names = Vec::from_iter(
                folders
                    .iter()
                    .map(|path| list_safe_folder(path, ":;", open_files)),
            );
            set(
                variable,
                &std::env::join_paths(names).map_err(io::Error::other)?,
            );
        }
        let mut preload = Vec::from_iter(
            self.preload
                .iter()
                .map(|path| list_safe_file(path, open_files)),
        );
        let list = |names: &[PathBuf]| std::env::join_paths(names).map_err(io::Error::other);
        let mut command = Command::new(self.program.as_ref().unwrap_or(&self.host));
        if let Some(loader) = &self.loader {
            set("LD_DEBUG", "files".as_ref());
            set("LD_DEBUG_OUTPUT", folder.join(LOADER_LOG).as_ref());
            if let Some(program) = &self.program {
                let library = folder.join("in-place-of-main.so");
                std::fs::write(&library, PRELOAD_LIBRARY)?;
                preload.insert(0, list_safe_file(&library, open_files));
                require_preloadable(loader, &self.host, program, &preload[0])?;
                set(PROGRAM_VARIABLE, program.as_ref());
                set("LD_PRELOAD", &list(&preload)?);
            } else if list_libraries(Command::new(loader).args(["--preload", ""]), &self.host)
                .is_ok()
            {
                // Unlike LD_PRELOAD, this option is not inherited by a program that a constructor
                // starts. It came in glibc 2.30.
                command = Command::new(loader);
                command
                    .arg("--preload")
                    .arg(list(&preload)?)
                    .arg(&self.host);
            } else {
                set("LD_PRELOAD", &list(&preload)?);
            }
        }
        if self.program.is_none() {
            command.arg(CHILD_ARGUMENT).arg(folder);
        }
        command.env_clear().envs(variables).stdin(Stdio::null());
        Ok(command)
    }
}

/// Returns the files whose constructors glibc has begun to run in the child, in order.
pub(crate) fn initialised_files(folder: &Path, child: u32) -> Vec<PathBuf> {
    let log = std::fs::read(folder.join(format!("{LOADER_LOG}.{child}"))).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let files = log.lines().filter_map(|line| {
        let (_, line) = line.split_once('\t')?;
        line.strip_prefix("calling init: ")
            .or(line.strip_prefix("initialize program: "))
    });
    files.map(PathBuf::from).collect()
}

/// Fails unless glibc will preload `library` into `program`. If it cannot, glibc only warns, and runs the real `main`.
fn require_preloadable(
    loader: &Path,
    host: &Path,
    program: &Path,
    library: &Path,
) -> io::Result<()> {
    if system::is_privileged(program)? {
        return Err(io::Error::other(
            "the program has a set-user-ID bit or capabilities, so its `main` could not be kept from running",
        ));
    }
    let listing = list_libraries(Command::new(loader).env("LD_PRELOAD", library), host)?;
    match listing.contains(&*library.to_string_lossy()) {
        true => Ok(()),
        false if PRELOAD_LIBRARY.is_empty() => Err(io::Error::other(
            "torch-link-guard was built without the library that takes the place of `main`",
        )),
        false => Err(io::Error::other(format!(
            "{} cannot be loaded, as on a file system mounted with noexec",
            library.display()
        ))),
    }
}

/// Has the loader list a program's libraries, without running any of their code.
fn list_libraries(loader: &mut Command, program: &Path) -> io::Result<String> {
    let output = loader.arg("--list").arg(program).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        )),
    }
}

/// Returns a path to `file` that is safe in a preload list. The file is named through its real folder,
/// since the library's own search path is relative to that.
fn list_safe_file(file: &Path, open_files: &mut Vec<File>) -> PathBuf {
    match file.parent().zip(file.file_name()) {
        Some((folder, name)) => list_safe_folder(folder, ": ", open_files).join(name),
        None => file.to_owned(),
    }
}

/// Returns a path to `folder` that is safe in one of glibc's lists. glibc splits them at `separators` and expands `$`,
/// with no way to escape either. A folder with such a character is therefore opened, and named through /proc.
fn list_safe_folder(folder: &Path, separators: &str, open_files: &mut Vec<File>) -> PathBuf {
    let has_special_character = |name: &OsStr| {
        let name = name.to_string_lossy();
        name.contains(|c: char| c == '$' || separators.contains(c))
    };
    if cfg!(target_os = "linux")
        && has_special_character(folder.as_os_str())
        && let Ok(file) = File::open(folder)
    {
        #[cfg(unix)]
        let number = std::os::fd::AsRawFd::as_raw_fd(&file);
        #[cfg(not(unix))]
        let number = 0;
        open_files.push(file);
        return format!("/proc/{}/fd/{number}", std::process::id()).into();
    }
    folder.to_owned()
}
