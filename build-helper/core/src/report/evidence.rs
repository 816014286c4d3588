//! Evidence and fixes that several topics share.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use torch_link_guard_loader::paths;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::{FoundBy, Object, Process};

use super::demangle::demangle;
use super::text::listed;
use crate::remedy::fix::Fix;
use crate::remedy::script::Script;

/// A loaded library and how it was found: `/opt/lib/libc10.so, found through RPATH of app`.
#[derive(Clone, Debug)]
pub struct Provenance {
    pub path: PathBuf,
    pub found_by: FoundBy,
    pub os: Os,
    /// The file whose search path led to the library.
    pub owner: Option<String>,
    /// The other entries of the variable that led to the library, if the variable is set in this shell.
    pub other_entries: Option<Vec<OsString>>,
}

impl Provenance {
    pub fn of(process: &Process, object: &Object) -> Self {
        Self {
            path: object.path.clone(),
            found_by: object.found_by,
            os: process.platform.os,
            owner: object
                .search_path_owner
                .map(|owner| process.objects[owner].file_name()),
            other_entries: other_entries(process, object),
        }
    }

    pub fn name(&self) -> impl Display {
        name(&self.path)
    }

    pub fn folder(&self) -> &Path {
        paths::folder_of(&self.path)
    }

    pub fn rule(&self) -> &'static str {
        self.os.system().rule_name(self.found_by)
    }

    /// Returns the fix that keeps the loader from finding the library this way.
    pub(crate) fn removal(&self) -> Fix {
        let entry = if self.found_by == FoundBy::Preload {
            &self.path
        } else {
            self.folder()
        };
        let command = self
            .other_entries
            .as_ref()
            .map(|others| Script::HOST.set_list(self.rule(), others));
        Fix::run(
            format!("remove {} from {}", entry.display(), self.rule()),
            command,
        )
    }
}

fn other_entries(process: &Process, object: &Object) -> Option<Vec<OsString>> {
    let entries = process
        .shell_entries
        .iter()
        .flatten()
        .filter(|entry| entry.rule == object.found_by);
    let (own, others): (Vec<_>, Vec<_>) = entries.partition(|entry| {
        entry.real == object.folder() || entry.real == object.file || entry.text == object.name
    });
    (!own.is_empty()).then(|| others.into_iter().map(|entry| entry.text.clone()).collect())
}

impl Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, found through {}", self.path.display(), self.rule())?;
        self.owner
            .iter()
            .try_for_each(|owner| write!(f, " of {owner}"))
    }
}

/// The path of dependencies from the program to an object: `app -> libtorch_cuda.so`.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    names: Vec<String>,
    /// Whether libtorch is in the chain. If it is, another libtorch might need other libraries.
    pub passes_through_libtorch: bool,
}

impl Chain {
    pub fn to(process: &Process, index: usize) -> Self {
        let mut names: Vec<String> = process.ancestry(index).map(Object::file_name).collect();
        names.reverse();
        if names.len() > 8 {
            names.splice(3..names.len() - 3, ["...".to_owned()]);
        }
        let passes_through_libtorch = process
            .ancestry(index)
            .any(|object| crate::catalog::is_torch(&object.stem));
        Self {
            names,
            passes_through_libtorch,
        }
    }

    pub fn last(&self) -> &str {
        self.names.last().map_or("", String::as_str)
    }
}

impl Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names.join(" -> "))
    }
}

pub fn name(path: &Path) -> impl Display {
    paths::name_of(path).display()
}

pub fn few(names: &[String]) -> String {
    listed(names, 3)
}

/// Lists the first few symbols, demangled.
pub(crate) fn few_symbols(names: &[String]) -> String {
    listed(
        names.iter().enumerate().map(|(index, name)| {
            if index < 3 {
                demangle(name)
            } else {
                String::new()
            }
        }),
        3,
    )
}

/// Returns the first symbol as the loader would print it, if demangling changes it.
pub(crate) fn mangled(names: &[String]) -> Option<&String> {
    names.first().filter(|name| demangle(name) != **name)
}

/// Returns commands that repeat one change to a Mach-O file, and then renew its signature.
pub(crate) fn edit_mach_o(file: &Path, change: &[&OsStr], times: usize) -> Vec<String> {
    let edit =
        Script::HOST.line([&["install_name_tool".as_ref()], change, &[file.as_os_str()]].concat());
    let sign = Script::HOST.line(
        ["codesign", "--force", "--sign", "-"]
            .map(OsStr::new)
            .into_iter()
            .chain([file.as_os_str()]),
    );
    std::iter::repeat_n(edit, times).chain([sign]).collect()
}
