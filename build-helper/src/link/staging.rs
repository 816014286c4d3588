//! Stages DLLs beside the programs. Windows has no rpath, but its loader searches the program's own folder first.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use torch_link_guard_core::catalog;
use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::checks::shadowing::messages::UnmanagedFileBlocksStaging;
use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::hook::messages::CannotWrite;
use torch_link_guard_loader::{files, libraries, paths};

use crate::cargo::build::{Build, LONG_AGO};
use crate::cargo::directive::{Directive, text};
use crate::error::Failure;

const RECORD: &str = ".torch-link-guard-staged";

#[derive(Default)]
struct Staged {
    files: Vec<PathBuf>,
    problems: Vec<UnmanagedFileBlocksStaging>,
}

/// Returns the folders in which Cargo links and runs binaries, tests and examples.
pub fn folders(build: &Build) -> Vec<PathBuf> {
    let Some(profile_dir) = build.profile_dir() else {
        return Vec::new();
    };
    let artifact_dir = build.artifact_dir().filter(|folder| folder != profile_dir);
    let roots = [profile_dir.to_owned()].into_iter().chain(artifact_dir);
    let with_examples = roots.flat_map(|root| [root.clone(), root.join("examples")]);
    [profile_dir.join("deps")]
        .into_iter()
        .chain(with_examples)
        .collect()
}

/// Returns the directive that lets doctests find the DLLs. A doctest runs in a temporary folder. Under the build
/// layout of Cargo 1.100, Cargo puts a staging folder on its `PATH` only if a build script names that folder for the
/// linker.
pub fn for_doctests(build: &Build) -> Result<Option<Directive>, Failure> {
    let folder = build
        .artifact_dir()
        .or(build.profile_dir().map(Path::to_owned));
    let search = |folder: PathBuf| Ok(Directive::LinkSearch(text(&folder)?.to_owned()));
    folder.map(search).transpose()
}

/// Returns the DLLs to stage, by lower-case name: those that the program loads, and any others that libtorch ships
/// and may open later.
fn wanted(facts: &Facts, install: &Install) -> BTreeMap<String, PathBuf> {
    let folder = &install.libtorch.libraries;
    let is_dll = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("dll"))
    };
    let shipped = files::expand(&folder.path, "*")
        .into_iter()
        .filter(|path| folder.is_dedicated && is_dll(path));
    let loaded = facts
        .libraries()
        .iter()
        .filter(|object| object.found_by.is_built_in() && !catalog::is_driver(&object.stem))
        .map(|object| object.path.clone());
    shipped
        .chain(loaded)
        .map(|path| (name_key(&path), path))
        .collect()
}

pub fn stage(
    build: &Build,
    facts: &Facts,
    install: &Install,
) -> Result<Vec<UnmanagedFileBlocksStaging>, CannotWrite> {
    let (wanted, mut staged) = (wanted(facts, install), Staged::default());
    for path in folders(build) {
        stage_in(&path, &wanted, build.started(), &mut staged)
            .map_err(|cause| CannotWrite { path, cause })?;
    }
    build.watch(staged.files);
    Ok(staged.problems)
}

fn stage_in(
    folder: &Path,
    wanted: &BTreeMap<String, PathBuf>,
    started: SystemTime,
    staged: &mut Staged,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut record = Record::open(&folder.join(RECORD))?;
    let mut present: BTreeMap<String, PathBuf> = files::names_in(folder)
        .iter()
        .map(|name| (name_key(name.as_ref()), folder.join(name)))
        .collect();
    // Parts of an earlier libtorch must go. Other leftovers may be another package's.
    for (name, path) in &present {
        if !wanted.contains_key(name)
            && catalog::is_torch(&libraries::stem(name.as_ref()))
            && record.owns(path)
        {
            record.remove(path, started)?;
        }
    }
    for (name, source) in wanted {
        let destination = present
            .remove(name)
            .unwrap_or_else(|| folder.join(paths::name_of(source)));
        if !files::same_content(source, &destination) {
            if record.owns(&destination) {
                record.remove(&destination, started)?;
            } else if destination.symlink_metadata().is_ok() {
                staged.problems.push(UnmanagedFileBlocksStaging {
                    file: destination,
                    source_file: source.clone(),
                });
                continue;
            }
            link_or_copy(source, &destination)?;
            record.add(&destination, source)?;
        }
        staged.files.push(destination);
    }
    staged.files.push(folder.join(RECORD));
    Ok(())
}

/// The record of a staging folder. It has one line for each file that the guard has put there: the file's stamp, a
/// space and its source.
///
/// Staged files keep their old dates, so Cargo cannot see one being replaced. The record's own
/// date is therefore that of the last removal, which makes other configurations stage theirs again.
struct Record {
    file: File,
    lines: String,
    last_removal: SystemTime,
}

impl Record {
    fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        // Several packages of a workspace share these folders, and their build scripts run at once.
        file.lock()?;
        let mut lines = String::new();
        file.read_to_string(&mut lines)?;
        let never = SystemTime::UNIX_EPOCH + LONG_AGO;
        let last_removal = if lines.is_empty() {
            never
        } else {
            file.metadata()?.modified()?
        };
        file.set_modified(last_removal)?;
        Ok(Self {
            file,
            lines,
            last_removal,
        })
    }

    /// Returns true if the guard staged this file, and nobody has replaced it since.
    fn owns(&self, destination: &Path) -> bool {
        let Some(now) = files::stamp(destination) else {
            return false;
        };
        let entries = self.lines.lines().filter_map(|line| line.split_once(' '));
        // A hard link changes along with a source that is overwritten in place.
        entries
            .filter(|(_, source)| name_key(source.as_ref()) == name_key(destination))
            .any(|(stamp, source)| {
                stamp == now || files::stamp(source.as_ref()).as_ref() == Some(&now)
            })
    }

    fn add(&mut self, destination: &Path, source: &Path) -> io::Result<()> {
        let line = format!(
            "{} {}\n",
            files::stamp(destination).unwrap_or_default(),
            source.display()
        );
        if !self.lines.contains(&line) {
            self.file.write_all(line.as_bytes())?;
        }
        self.file.set_modified(self.last_removal)
    }

    fn remove(&mut self, destination: &Path, now: SystemTime) -> io::Result<()> {
        self.last_removal = self.last_removal.max(now);
        self.file.set_modified(self.last_removal)?;
        fs::remove_file(destination)
    }
}

/// Returns a file's name in lower case, since Windows ignores case.
fn name_key(path: &Path) -> String {
    paths::name_of(path).to_string_lossy().to_ascii_lowercase()
}

fn link_or_copy(source: &Path, destination: &Path) -> io::Result<()> {
    fs::hard_link(files::real(source), destination).or_else(|_| {
        let draft = destination.with_extension("torch-link-guard-draft");
        let mut copy = File::create(&draft)?;
        io::copy(&mut files::open(source)?, &mut copy)?;
        // A fresh time would make Cargo run the build script again.
        copy.set_modified(source.metadata()?.modified()?)?;
        drop(copy);
        fs::rename(draft, destination)
    })
}
