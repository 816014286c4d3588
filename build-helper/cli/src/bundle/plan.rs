//! Which files go into the bundle, under which names, and with which changes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use torch_link_guard_core::binary::Kind;
use torch_link_guard_core::files;
use torch_link_guard_core::paths;
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::process::{BlindSpot, Object, Process, Timing};
use torch_link_guard_core::shipping;

use super::manifest;
use super::patch::{self, Patch, Role};

/// One real file of the bundle.
pub struct Member {
    pub name: OsString,
    /// Further names that it is asked for by.
    pub aliases: Vec<OsString>,
    pub source: PathBuf,
    /// Tells whether the source is still the file that `patch` was worked out for.
    pub stamp: Option<String>,
    pub size: u64,
    pub timing: Timing,
    pub role: Role,
    pub patch: Patch,
}

pub struct Plan {
    /// The inputs come first.
    pub members: Vec<Member>,
    os: Os,
    by_name: HashMap<OsString, usize>,
}

impl Plan {
    pub fn new(processes: &[Process]) -> anyhow::Result<Self> {
        let mut plan = Self {
            members: Vec::new(),
            os: common_system(processes)?,
            by_name: HashMap::new(),
        };
        for input in processes.iter().map(|process| &process.objects[0]) {
            plan.add(paths::name_of(&input.path), input, Role::Input)?;
        }
        for process in processes {
            plan.add_libraries(process)?;
        }
        for index in 0..plan.members.len() {
            let member = &plan.members[index];
            let is_bundled = |name: &OsStr| plan.by_name.contains_key(&plan.key(name));
            let patch = patch::work_out(
                plan.os,
                &member.source,
                &member.name,
                member.role,
                &is_bundled,
            );
            plan.members[index].patch = patch
                .with_context(|| format!("cannot make {} relocatable", member.source.display()))?;
        }
        Ok(plan)
    }

    /// Every name in the bundle, aliases included.
    pub fn names(&self) -> impl Iterator<Item = &OsString> {
        self.members
            .iter()
            .flat_map(|member| member.aliases.iter().chain([&member.name]))
    }

    pub fn size(&self) -> u64 {
        self.members.iter().map(|member| member.size).sum()
    }

    fn add_libraries(&mut self, process: &Process) -> anyhow::Result<()> {
        let has_host_program = process.objects[0].kind == Kind::Library;
        for requester in shipping::carried(process) {
            for (link, index) in shipping::carried_links(process, requester) {
                let library = &process.objects[index];
                // What is opened later inherits the program's search path, and a host program is not ours to patch.
                let is_stranded = has_host_program
                    && library.timing != Timing::Start
                    && shipping::carried_links(process, index).next().is_some();
                let role = if is_stranded {
                    Role::StrandedLibrary
                } else {
                    Role::Library
                };
                self.add(paths::name_of(link.name.as_ref()), library, role)?;
                // cuDNN falls back from its exact release to this name, and its release is read through it.
                if let Some(soname) = library.linkage.soname.as_ref().filter(|_| link.opened) {
                    self.add(paths::name_of(soname.as_ref()), library, role)?;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &OsStr, object: &Object, role: Role) -> anyhow::Result<()> {
        let (key, source) = (self.key(name), &object.file);
        ensure!(
            Path::new(name).file_name() == Some(name) && key != manifest::NAME,
            "{} cannot be bundled under the name {}",
            source.display(),
            name.display()
        );
        let index = match self.by_name.entry(key) {
            Entry::Occupied(taken) => {
                let other = &self.members[*taken.get()].source;
                ensure!(
                    is_identical(other, source)
                        .with_context(|| format!("cannot read {}", source.display()))?,
                    "two different files would both be named {}: {} and {}; bundle their programs separately",
                    name.display(),
                    other.display(),
                    source.display()
                );
                *taken.get()
            }
            Entry::Vacant(free) => {
                // Windows has no links that survive shipping, and loads a DLL once for each name anyway.
                let twin = self
                    .members
                    .iter()
                    .position(|member| files::same_file(&member.source, source));
                let twin = twin.filter(|_| self.os.conventions().has_symbolic_links);
                match twin {
                    Some(twin) => self.members[twin].aliases.push(name.to_owned()),
                    None => self.members.push(Member {
                        name: name.to_owned(),
                        aliases: Vec::new(),
                        source: source.clone(),
                        stamp: files::stamp(source),
                        size: source.metadata()?.len(),
                        timing: object.timing,
                        role,
                        patch: Patch::default(),
                    }),
                }
                *free.insert(twin.unwrap_or(self.members.len() - 1))
            }
        };
        let member = &mut self.members[index];
        (member.timing, member.role) = (member.timing.min(object.timing), member.role.max(role));
        Ok(())
    }

    fn key(&self, name: &OsStr) -> OsString {
        if !self.os.conventions().file_system_ignores_case {
            name.to_owned()
        } else {
            name.to_ascii_lowercase()
        }
    }
}

fn common_system(processes: &[Process]) -> anyhow::Result<Os> {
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

/// Compares every byte, since one of the two files will stand in for the other.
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
