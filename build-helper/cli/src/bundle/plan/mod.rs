//! Decides which files go into the bundle, under which names, and with which patches.

mod data;
mod gpu_part;
mod member;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
pub use gpu_part::reason_to_keep_backend;
pub use member::{Entry, Member, Source};
use torch_link_guard_core::catalog::{self, ProcessExt, shipping};
use torch_link_guard_core::facts::Program;
use torch_link_guard_loader::binary::Kind;
use torch_link_guard_loader::platform::Os;
use torch_link_guard_loader::process::{BlindSpot, Process, Timing};
use torch_link_guard_loader::{files, libraries, paths};

use super::patch::{self, Patch, Placement, Role};
use super::{manifest, work_folder};
use crate::access::Mode;

pub struct Plan {
    /// The bundle's files, starting with the inputs.
    pub members: Vec<Member>,
    /// The subfolder for libraries. It is empty for a flat bundle.
    pub lib_dir: PathBuf,
    /// The subfolder for the GPU part, if the user wants that apart from the other libraries.
    pub gpu_dir: Option<PathBuf>,
    /// Whether the inputs open their GPU backend late, so that the bundle would run without its GPU part.
    pub loads_late: bool,
    pub os: Os,
    /// Maps each name of a binary to its index in `members`.
    by_name: HashMap<OsString, usize>,
    /// The path in the bundle and the source of each model and data file.
    unpatched: HashSet<(PathBuf, PathBuf)>,
    /// The folders that are copied, each with its source and its mode.
    copied_folders: BTreeMap<PathBuf, (PathBuf, Option<Mode>)>,
}

impl Plan {
    /// The names in a bundle's root folder that `bundle` needs for itself.
    pub const RESERVED: [&str; 2] = [manifest::NAME, work_folder::NAME];

    /// Starts a plan with the programs and their libraries. Call [`finish`](Self::finish) after adding everything else.
    pub fn new(
        programs: &[&Program],
        lib_dir: PathBuf,
        gpu_dir: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        let processes = &Vec::from_iter(programs.iter().map(|program| &program.process));
        let os = common_system(processes)?;
        ensure!(
            lib_dir.as_os_str().is_empty() || os != Os::Windows,
            "--lib-dir cannot be used for Windows, which has no search path in a program and looks for DLLs beside it; leave the flag out"
        );
        let mut plan = Self {
            members: Vec::new(),
            lib_dir,
            loads_late: gpu_part::is_separable(programs, gpu_dir.is_some())?,
            gpu_dir,
            os,
            by_name: HashMap::new(),
            unpatched: HashSet::new(),
            copied_folders: BTreeMap::new(),
        };
        for input in processes.iter().map(|process| &process.objects[0]) {
            let source = Source {
                file: &input.file,
                timing: input.timing,
                role: Role::Input,
                is_for_gpu: false,
            };
            let member = plan.add_binary(paths::name_of(&input.path), source)?;
            member.is_program = input.kind == Kind::Executable;
            // A zip file drops the execute permission. Restore it for everyone who may read the program.
            if member.is_program && patch::needs_execute_permission(os) {
                let lacking = member.mode.filter(|mode| mode & 0o111 == 0);
                member.mode = lacking
                    .map(|mode| mode | (mode & 0o444) >> 2)
                    .or(member.mode);
            }
        }
        for process in processes {
            plan.add_libraries(process, None)?;
        }
        Ok(plan)
    }

    /// Checks that no two files have the same path, and computes each file's patch.
    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.require_distinct_paths()?;
        self.require_only_gpu_part_in_its_folder()?;
        // An input's load list holds the sizes of the patched libraries, so the inputs come last.
        for index in (0..self.members.len()).rev() {
            let member = &self.members[index];
            let patch = self.patch_for(member);
            self.members[index].patch = patch
                .with_context(|| format!("cannot make {} relocatable", member.source.display()))?;
        }
        Ok(())
    }

    fn patch_for(&self, member: &Member) -> anyhow::Result<Patch> {
        let name = paths::name_of(&member.path);
        let is_input = member.role == Role::Input;
        let folder_for_input = |folder: &Path| {
            if is_input {
                manifest::key(folder)
            } else {
                String::new()
            }
        };
        // The top library must not bring in a part of libtorch that the bundle lacks, or that the inputs open late.
        let is_top_library = libraries::stem(name) == "torch";
        let is_dropped = |need: &OsStr| match self.member_named(need) {
            Some(library) => is_top_library && self.loads_late && library.is_for_gpu,
            None => member.role == Role::TopLibrary && catalog::is_torch(&libraries::stem(need)),
        };
        let placement = Placement {
            role: member.role,
            lib_dir: &folder_for_input(&self.lib_dir),
            gpu_dir: &self
                .gpu_dir
                .as_deref()
                .map(folder_for_input)
                .unwrap_or_default(),
            is_bundled: &|name| self.member_named(name).is_some(),
            is_dropped: &is_dropped,
        };
        let mut patch = patch::compute(self.os, &member.source, name, &placement)?;
        if is_input {
            self.rewrite_load_list(&member.source, &mut patch)?;
        }
        Ok(patch)
    }

    fn member_named(&self, name: &OsStr) -> Option<&Member> {
        let index = self
            .by_name
            .get(&self.name_key(paths::name_of(name.as_ref())))?;
        Some(&self.members[*index])
    }

    fn require_distinct_paths(&self) -> anyhow::Result<()> {
        let reserved =
            Self::RESERVED.map(|name| (name.into(), Path::new("a file of the bundle itself")));
        let mut owners = HashMap::from(reserved);
        let paths = self.members.iter().flat_map(|member| {
            let paths = member.links().chain([member.path.clone()]);
            paths.map(|path| (path, member.source.as_path()))
        });
        for (path, source) in paths {
            ensure!(
                path.to_str().is_some(),
                "the name of {} is not UTF-8, so the manifest cannot list it; rename it",
                source.display()
            );
            if let Some(other) = owners.insert(self.name_key(path.as_os_str()), source) {
                bail!(
                    "two different files would both be named {}: {} and {}",
                    path.display(),
                    other.display(),
                    source.display()
                );
            }
        }
        for folder in self.folders().keys() {
            if let Some(file) = owners.get(&self.name_key(folder.as_os_str())) {
                bail!(
                    "{} cannot be both a folder and the copy of {}",
                    folder.display(),
                    file.display()
                );
            }
        }
        Ok(())
    }

    /// Lists every file and link in the bundle, except the manifest.
    pub fn entries(&self) -> impl Iterator<Item = (PathBuf, Entry<'_>)> {
        self.members.iter().flat_map(|member| {
            let target = Path::new(paths::name_of(&member.path));
            let links = member.links().map(|link| (link, Entry::Link(target)));
            [(member.path.clone(), Entry::File(member))]
                .into_iter()
                .chain(links)
        })
    }

    /// Lists the paths in the order in which to put them in place: each library after those that it loads, and the
    /// programs last.
    pub fn paths_in_install_order(&self) -> impl Iterator<Item = PathBuf> {
        let mut members = Vec::from_iter(self.members.iter().rev());
        members.sort_by_key(|member| (member.is_program, member.role == Role::Input));
        let paths = members.into_iter();
        paths.flat_map(|member| [member.path.clone()].into_iter().chain(member.links()))
    }

    /// Returns every folder inside the bundle, outermost first. A copied folder has the mode of its source.
    pub fn folders(&self) -> BTreeMap<PathBuf, Option<Mode>> {
        let paths = self.members.iter().map(|member| &member.path);
        let parents = paths
            .chain(self.copied_folders.keys())
            .flat_map(|path| manifest::parents(path));
        let mut folders = BTreeMap::from_iter(parents.map(|path| (path.to_owned(), None)));
        folders.extend(
            self.copied_folders
                .iter()
                .map(|(path, (_, mode))| (path.clone(), *mode)),
        );
        folders
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(move |member| member.role == role)
    }

    pub fn has_stem(&self, stem: &str) -> bool {
        self.by_name
            .keys()
            .any(|name| libraries::stem(name) == stem)
    }

    /// Adds the libraries that a process loads. `in_model` is the index of one to skip, because it is stored inside a
    /// model's file.
    pub fn add_libraries(
        &mut self,
        process: &Process,
        in_model: Option<usize>,
    ) -> anyhow::Result<()> {
        let has_host_program = process.objects[0].kind == Kind::Library;
        let is_in_gpu_part = process.in_gpu_part();
        for requester in shipping::carried(process) {
            let links = shipping::carried_links(process, requester);
            for (link, index) in links.filter(|&(_, index)| Some(index) != in_model) {
                let library = &process.objects[index];
                // A library that is opened later inherits only the program's search path. If the input is a plug-in,
                // that program is not in the bundle and cannot be patched.
                let lacks_search_path = has_host_program
                    && library.timing != Timing::Start
                    && shipping::carried_links(process, index).next().is_some();
                let source = Source {
                    file: &library.file,
                    timing: library.timing,
                    role: if lacks_search_path {
                        Role::LibraryWithoutSearchPath
                    } else {
                        Role::Library
                    },
                    is_for_gpu: is_in_gpu_part[index],
                };
                self.add_binary(paths::name_of(link.name.as_ref()), source)?;
                // cuDNN falls back to the soname if the name with its exact release is missing. Its release is also
                // read through the soname.
                if let Some(soname) = library.linkage.soname.as_ref().filter(|_| link.opened) {
                    self.add_binary(paths::name_of(soname.as_ref()), source)?;
                }
            }
        }
        Ok(())
    }

    pub fn add_binary(&mut self, name: &OsStr, source: Source) -> anyhow::Result<&mut Member> {
        let (key, file) = (self.name_key(name), source.file);
        ensure!(
            Path::new(name).file_name() == Some(name),
            "{} cannot be bundled under the name {}",
            file.display(),
            name.display()
        );
        let index = match self.by_name.get(&key) {
            Some(&taken) => {
                let other = &self.members[taken].source;
                ensure!(
                    is_identical(other, file)
                        .with_context(|| format!("cannot read {}", file.display()))?,
                    "two different files would both be named {}: {} and {}; bundle their programs separately",
                    name.display(),
                    other.display(),
                    file.display()
                );
                taken
            }
            None => {
                // A second name for a file becomes a link, except on Windows. Links do not survive shipping there, and
                // a DLL is loaded once for each name anyway.
                let same_source = self
                    .members
                    .iter()
                    .position(|member| files::same_file(&member.source, file));
                let same_source = same_source.filter(|_| self.os.conventions().has_symbolic_links);
                match same_source {
                    Some(same_source) => self.members[same_source].aliases.push(name.to_owned()),
                    None => self.members.push(Member::new(name.into(), source)?),
                }
                same_source.unwrap_or(self.members.len() - 1)
            }
        };
        self.by_name.insert(key, index);
        let member = &mut self.members[index];
        member.timing = member.timing.min(source.timing);
        member.role = member.role.max(source.role);
        member.is_for_gpu &= source.is_for_gpu;
        let folder = match &self.gpu_dir {
            _ if member.role == Role::Input => Path::new(""),
            Some(gpu_dir) if member.is_for_gpu => gpu_dir,
            _ => &self.lib_dir,
        };
        member.path = folder.join(paths::name_of(&member.path));
        Ok(member)
    }

    /// Returns a name in the form in which the target's file system compares it.
    fn name_key(&self, name: &OsStr) -> OsString {
        if !self.os.conventions().file_system_ignores_case {
            name.to_owned()
        } else {
            name.to_ascii_lowercase()
        }
    }
}

fn common_system(processes: &[&Process]) -> anyhow::Result<Os> {
    let first = processes.first().context("there is nothing to bundle")?;
    for process in processes {
        let path = process.objects[0].path.display();
        if let Some(BlindSpot::UnknownLoader(loader)) = &process.blind_spot {
            bail!(
                "cannot tell which libraries {path} loads: {} is not glibc",
                loader.display()
            );
        }
        ensure!(
            process.platform == first.platform,
            "{path} is for {}, and {} for {}; bundle them separately",
            process.platform,
            first.objects[0].path.display(),
            first.platform
        );
    }
    Ok(first.platform.os)
}

/// Compares every byte, because only one of the two files will be bundled.
fn is_identical(one: &Path, other: &Path) -> io::Result<bool> {
    if files::same_file(one, other) {
        return Ok(true);
    }
    let open = |path| files::open(path).map(|file| BufReader::with_capacity(1 << 18, file));
    let (mut one, mut other) = (open(one)?, open(other)?);
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let count = left.len().min(right.len());
        if count == 0 || left[..count] != right[..count] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(count);
        other.consume(count);
    }
}
