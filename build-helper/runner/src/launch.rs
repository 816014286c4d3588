//! Builds the command that starts the child.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::job::{CHILD_VARIABLE, PRELOAD_FILE};

/// This crate as a shared library. It is empty where build.rs could not make one.
static IN_PLACE_OF_MAIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// glibc appends the child's process number to this name.
const LOADER_LOG: &str = "loader-log";

#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// A program that calls [`serve_if_asked`](crate::serve_if_asked).
    pub host: PathBuf,
    /// glibc's loader, on Linux. The child is started as its argument, so a set-user-ID bit has no effect.
    pub loader: Option<PathBuf>,
    /// The user's program, which is then the child in place of the host. It needs `loader`.
    pub program: Option<PathBuf>,
    /// The libraries to load at start, as if the child were linked with them. They need `loader`.
    pub preload: Vec<PathBuf>,
    /// The variable that holds the library path, and its folders.
    pub library_path: Option<(&'static str, Vec<PathBuf>)>,
    /// The child's whole environment, apart from the library path.
    pub variables: Vec<(OsString, OsString)>,
}

impl Launch {
    /// The command may refer to the files in `open_files`, which must stay open while it runs.
    pub(crate) fn command(&self, folder: &Path, open_files: &mut Vec<File>) -> io::Result<Command> {
        let mut command = Command::new(self.loader.as_ref().unwrap_or(&self.host));
        command.env_clear().envs(self.variables.iter().cloned());
        command.env(CHILD_VARIABLE, folder).stdin(Stdio::null());
        if let Some((variable, folders)) = &self.library_path {
            let names = folders.iter().map(|own| listable(own, ":;", open_files));
            let list = std::env::join_paths(names.collect::<Vec<_>>());
            command.env(variable, list.map_err(io::Error::other)?);
        }
        let Some(loader) = &self.loader else {
            return Ok(command);
        };
        let mut preload = self.preload.clone();
        if self.program.is_some() {
            let library = folder.join(PRELOAD_FILE);
            std::fs::write(&library, IN_PLACE_OF_MAIN)?;
            require_preloadable(loader, &self.host, &listable_file(&library, open_files))?;
            preload.insert(0, library);
        }
        let names = preload.iter().map(|own| listable_file(own, open_files));
        let list = std::env::join_paths(names.collect::<Vec<_>>()).map_err(io::Error::other)?;
        // Unlike the variable, the option is not inherited by what a constructor starts. It came in glibc 2.30.
        if list_libraries(Command::new(loader).args(["--preload", ""]), &self.host).is_ok() {
            command.arg("--preload").arg(list);
        } else {
            command.env("LD_PRELOAD", list);
        }
        command.arg(self.program.as_ref().unwrap_or(&self.host));
        command
            .env("LD_DEBUG", "files")
            .env("LD_DEBUG_OUTPUT", folder.join(LOADER_LOG));
        Ok(command)
    }
}

/// Returns the file whose constructors glibc was running when the child ended during its start.
pub(crate) fn last_initialised(folder: &Path, child: u32) -> Option<PathBuf> {
    let log = std::fs::read(folder.join(format!("{LOADER_LOG}.{child}"))).ok()?;
    let log = String::from_utf8_lossy(&log);
    let file = log.lines().rev().find_map(|line| {
        let (_, line) = line.split_once('\t')?;
        line.strip_prefix("calling init: ")
            .or(line.strip_prefix("initialize program: "))
    });
    file.map(PathBuf::from)
}

/// glibc only warns of a library that it cannot preload, and would go on to the program's `main`.
fn require_preloadable(loader: &Path, host: &Path, library: &Path) -> io::Result<()> {
    let listing = list_libraries(Command::new(loader).env("LD_PRELOAD", library), host)?;
    match listing.contains(&*library.to_string_lossy()) {
        true => Ok(()),
        false if IN_PLACE_OF_MAIN.is_empty() => Err(io::Error::other(
            "torch-link-guard was built without the library that takes the place of `main`",
        )),
        false => Err(io::Error::other(format!(
            "{} cannot be loaded, as on a file system mounted with noexec",
            library.display()
        ))),
    }
}

/// Has the loader list a program's libraries, which runs none of them.
fn list_libraries(loader: &mut Command, program: &Path) -> io::Result<String> {
    let output = loader.arg("--list").arg(program).output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        )),
    }
}

/// The folder of a library must keep its place, since the library's own search path starts there.
fn listable_file(file: &Path, open_files: &mut Vec<File>) -> PathBuf {
    match file.parent().zip(file.file_name()) {
        Some((folder, name)) => listable(folder, ": ", open_files).join(name),
        None => file.to_owned(),
    }
}

/// glibc splits its lists at `separators` and expands `$`, with no way to escape either.
/// A folder with such a character is therefore opened, and named through /proc.
fn listable(folder: &Path, separators: &str, open_files: &mut Vec<File>) -> PathBuf {
    let is_awkward = |name: &OsStr| {
        let name = name.to_string_lossy();
        name.contains(|c: char| c == '$' || separators.contains(c))
    };
    if cfg!(target_os = "linux")
        && is_awkward(folder.as_os_str())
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
