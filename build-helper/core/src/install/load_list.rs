//! The load list: the record in a program that says how the program opens its GPU backend before `main`.
//!
//! The program's late loader reads the list when it runs, and the checks read the same bytes from the file. The list is
//! a series of `key=value` strings. Each ends in NUL, and further NULs fill the section.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, Section};
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::{Process, Timing};
use torch_link_guard_loader::{Loader, files, libraries, paths};

use crate::catalog::{self, Backend};

/// What a program opens on a machine with a GPU driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadList {
    pub backend: Backend,
    /// The name under which libtorch_cpu is loaded. The backend is looked for from that library's folder.
    pub core: String,
    /// The symbol of the function that shows whether the backend has registered itself.
    pub hooks: String,
    /// The libraries and device files that show that the machine has the driver.
    pub drivers: Vec<String>,
    /// The path from libtorch_cpu's folder to a bundle's GPU part. It is empty if the backend is beside libtorch_cpu.
    pub folder: String,
    /// The name and size of each file that a bundle has put into that folder for the backend.
    pub files: Vec<(String, u64)>,
    /// The libraries to open, in order. `./NAME` is a file in that folder. Anything else goes to the system's loader.
    pub libraries: Vec<String>,
}

impl LoadList {
    /// The name of the section that holds the list. PE allows no longer name.
    pub const SECTION: &str = ".gpuload";
    /// The size of that section, which leaves room for what a bundle adds.
    pub const SIZE: usize = 8192;
    /// The variable that forces the backend on or off when the program runs.
    pub const SWITCH: &str = "TORCH_LINK_GUARD_GPU_BACKEND";
    /// The variable in which the late loader leaves the cause of a failure for the start-up check.
    pub const CAUSE: &str = "TORCH_LINK_GUARD_LOAD_ERROR";
    const FIRST_STRING: &str = "torch-link-guard=1";

    pub(crate) fn new(backend: Backend, os: Os, core: String, libraries: Vec<String>) -> Self {
        Self {
            backend,
            core,
            hooks: backend.hooks_symbol(os),
            drivers: Vec::from_iter(backend.driver_files(os).iter().map(|&name| name.to_owned())),
            folder: String::new(),
            files: Vec::new(),
            libraries,
        }
    }

    /// Returns the entry of [`libraries`](Self::libraries) for a file in the backend's folder.
    pub fn in_folder(file: &Path) -> String {
        format!("./{}", paths::name_of(file).display())
    }

    /// Returns the contents of the section, or `None` if the list does not fit.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let Self {
            backend,
            core,
            hooks,
            folder,
            ..
        } = self;
        let (first, title) = (Self::FIRST_STRING, backend.names().title);
        let mut text =
            format!("{first}\0backend={title}\0core={core}\0hooks={hooks}\0folder={folder}\0");
        text.extend(self.drivers.iter().map(|name| format!("driver={name}\0")));
        text.extend(
            self.files
                .iter()
                .map(|(name, size)| format!("file={size} {name}\0")),
        );
        text.extend(
            self.libraries
                .iter()
                .map(|name| format!("library={name}\0")),
        );
        let mut bytes = text.into_bytes();
        bytes.extend(std::iter::repeat_n(0, Self::SIZE.checked_sub(bytes.len())?));
        Some(bytes)
    }

    pub fn read(binary: &Binary) -> Option<Self> {
        Self::decode(binary.section_bytes(Section::Named(Self::SECTION)))
    }

    fn decode(section: &[u8]) -> Option<Self> {
        let text = str::from_utf8(section.get(..Self::SIZE)?).ok()?;
        let text = text.strip_prefix(Self::FIRST_STRING)?.strip_prefix('\0')?;
        let values = |key: &'static str| {
            let strings = text.trim_end_matches('\0').split('\0');
            strings.filter_map(move |string| Some(string.strip_prefix(key)?.to_owned()))
        };
        let file = |value: String| {
            let (size, name) = value.split_once(' ')?;
            Some((name.to_owned(), size.parse().ok()?))
        };
        let title = values("backend=").next()?;
        Some(Self {
            backend: Backend::ALL
                .into_iter()
                .find(|backend| backend.names().title == title)?,
            core: values("core=").next()?,
            hooks: values("hooks=").next()?,
            drivers: values("driver=").collect(),
            folder: values("folder=").next()?,
            files: values("file=").map(file).collect::<Option<_>>()?,
            libraries: values("library=").collect(),
        })
    }

    /// Returns the folder that this process opens the backend from, or `None` if it has not loaded libtorch.
    pub fn folder_in(&self, process: &Process) -> Option<PathBuf> {
        let stem = libraries::stem(self.core.as_ref());
        let core = process
            .libraries()
            .iter()
            .find(|library| library.stem == stem && catalog::is_torch(&stem))?;
        Some(match self.folder.as_str() {
            "" => core.folder().to_owned(),
            folder => files::real(&core.folder().join(folder)),
        })
    }

    /// Whether the program is in a bundle that was shipped without its GPU part. The folder itself may be a mount point.
    pub fn is_left_out(&self, folder: &Path) -> bool {
        let mut listed = self.files.iter();
        !self.folder.is_empty() && !listed.any(|(name, _)| folder.join(name).exists())
    }

    /// Returns the listed files that are missing or have another size. The late loader opens nothing if there are any.
    pub(crate) fn changed_files(&self, folder: &Path) -> Vec<String> {
        let size_of = |name: &str| folder.join(name).metadata().ok().map(|file| file.len());
        let listed = self.files.iter();
        let changed = listed.filter(|(name, size)| size_of(name) != Some(*size));
        changed.map(|(name, _)| name.clone()).collect()
    }

    /// Simulates the late loader on a machine that has the driver.
    pub(crate) fn open_all(&self, loader: &mut Loader) {
        let Some(folder) = self
            .folder_in(loader.process())
            .filter(|folder| self.changed_files(folder).is_empty())
        else {
            return;
        };
        for library in &self.libraries {
            match library.strip_prefix("./") {
                Some(name) => loader.open_from_folder(&folder, name.as_ref()),
                None => loader.open(0, &[OsString::from(library)], Timing::Constructor, |_| true),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_unless_it_is_too_long_or_of_another_format() {
        let libraries = vec!["/a b/libcudnn.so.9".into(), "./libtorch_hip.so".into()];
        let mut list = LoadList::new(
            Backend::Rocm,
            Os::Linux,
            "libtorch_cpu.so".into(),
            libraries,
        );
        (list.folder, list.files) = ("../gpü".into(), vec![("a b.so".into(), 1 << 33)]);
        let mut bytes = list.encode().unwrap();
        assert_eq!(LoadList::decode(&bytes).as_ref(), Some(&list));
        assert_eq!(LoadList::decode(&bytes[..100]), None);
        bytes[LoadList::FIRST_STRING.len() - 1] = b'2';
        assert_eq!(LoadList::decode(&bytes), None);
        list.folder = "x".repeat(LoadList::SIZE);
        assert_eq!(list.encode(), None);
    }
}
