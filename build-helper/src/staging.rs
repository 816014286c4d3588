//! Windows has no rpath, but the program's own folder comes first. So the DLLs are put there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use torch_link_guard_core::analysis::Survey;
use torch_link_guard_core::diagnostic::{Code, Diagnostic};
use torch_link_guard_core::{catalog, files};

use crate::Error;

/// One line for each file that the guard has put in its folder: its stamp, a space and its name.
const RECORD: &str = ".torch-link-guard-staged";

#[derive(Default)]
pub struct Staged {
    pub files: Vec<PathBuf>,
    pub problems: Vec<Diagnostic>,
}

/// Where Cargo runs binaries, tests and examples from.
pub fn folders(profile_dir: &Path) -> [PathBuf; 3] {
    [profile_dir.join("deps"), profile_dir.to_owned(), profile_dir.join("examples")]
}

/// What the program is known to load, and whatever else libtorch ships and may open later.
fn wanted(survey: &Survey) -> BTreeMap<String, PathBuf> {
    let folder = &survey.libtorch.libraries;
    let is_dll = |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dll"));
    let shipped = files::expand(&folder.path, "*").into_iter().filter(|path| folder.is_dedicated && is_dll(path));
    let loaded = survey.image.iter().flat_map(|image| &image.objects[1..]);
    let loaded = loaded
        .filter(|object| object.found_by.is_built_in() && !catalog::is_driver(&object.stem))
        .map(|object| object.path.clone());
    shipped.chain(loaded).map(|path| (files::name_of(&path).to_string_lossy().to_ascii_lowercase(), path)).collect()
}

pub fn stage(profile_dir: &Path, survey: &Survey) -> Result<Staged, Error> {
    let (wanted, mut staged) = (wanted(survey), Staged::default());
    for folder in folders(profile_dir) {
        stage_in(&folder, &wanted, &mut staged).map_err(|cause| Error::cannot_write(&folder, &cause))?;
    }
    Ok(staged)
}

fn stage_in(folder: &Path, wanted: &BTreeMap<String, PathBuf>, staged: &mut Staged) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Several packages of a workspace share these folders, and their build scripts run at once.
    let mut record = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(RECORD))?;
    record.lock()?;
    let mut lines = String::new();
    record.read_to_string(&mut lines)?;
    let line_for = |path: &Path| Some(format!("{} {}", files::stamp(path)?, files::name_of(path).display()));
    let is_ours = |path: &Path| line_for(path).is_some_and(|line| lines.lines().any(|known| known == line));
    let mut present: BTreeMap<String, PathBuf> = files::names_in(folder)
        .iter()
        .map(|name| (name.to_string_lossy().to_ascii_lowercase(), folder.join(name)))
        .collect();
    // Parts of an earlier libtorch must go. Other leftovers may be another package's.
    for (name, path) in &present {
        if !wanted.contains_key(name) && catalog::is_torch(&catalog::stem(name.as_ref())) && is_ours(path) {
            fs::remove_file(path)?;
        }
    }
    for (name, source) in wanted {
        let place = present.remove(name).unwrap_or_else(|| folder.join(files::name_of(source)));
        if !files::same_content(source, &place) {
            if is_ours(&place) {
                fs::remove_file(&place)?;
            } else if place.symlink_metadata().is_ok() {
                staged.problems.push(in_the_way(&place, source));
                continue;
            }
            link_or_copy(source, &place)?;
            record.seek(io::SeekFrom::End(0))?;
            writeln!(record, "{}", line_for(&place).unwrap_or_default())?;
        }
        staged.files.push(place);
    }
    Ok(())
}

fn link_or_copy(source: &Path, place: &Path) -> io::Result<()> {
    fs::hard_link(files::real(source), place).or_else(|_| {
        let draft = place.with_extension("torch-link-guard-draft");
        let mut copy = File::create(&draft)?;
        io::copy(&mut files::open(source)?, &mut copy)?;
        // A fresh time would make Cargo run the build script again.
        copy.set_modified(source.metadata()?.modified()?)?;
        drop(copy);
        fs::rename(draft, place)
    })
}

fn in_the_way(file: &Path, source: &Path) -> Diagnostic {
    let message =
        format!("{} would be loaded instead of libtorch's own, and the guard did not put it there", file.display());
    Diagnostic::error(Code::LibraryShadowed, message, "delete or move that file").with("instead of", source.display())
}
