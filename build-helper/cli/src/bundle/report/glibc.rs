//! The oldest glibc that runs a bundle, and the files that decide it.

use std::collections::BTreeMap;
use std::path::Path;

use torch_link_guard_core::catalog::{ProcessExt, shipping};
use torch_link_guard_core::report::text::listed;
use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::process::{FoundBy, Object, Process};
use torch_link_guard_loader::version::Version;

pub struct Glibc {
    pub minimum: Version,
    pub set_by: Vec<String>,
    /// The most that a file of libtorch's own install needs.
    of_install: Option<Version>,
    /// A file that the user builds needs the minimum.
    is_own: bool,
    /// The libraries of this system that need the minimum.
    of_system: Vec<String>,
}

#[derive(PartialEq, Eq)]
enum Maker {
    User,
    System,
    Install,
}

impl Glibc {
    pub fn of(processes: &[&Process]) -> Option<Self> {
        let mut needs: BTreeMap<&Path, (String, Maker, Option<Version>)> = BTreeMap::new();
        for process in processes {
            let in_libtorch = process.in_libtorch();
            for index in shipping::carried(process) {
                let object = &process.objects[index];
                let maker = match object.found_by {
                    FoundBy::Cache | FoundBy::SystemFolder => Maker::System,
                    _ if in_libtorch[index] => Maker::Install,
                    _ => Maker::User,
                };
                let describe = || (object.file_name(), maker, needed(object));
                needs.entry(&object.file).or_insert_with(describe);
            }
        }
        let highest = |is_meant: fn(&Maker) -> bool| {
            let meant = needs.values().filter(|(_, maker, _)| is_meant(maker));
            meant
                .filter_map(|(.., need)| need.clone())
                .max_by_key(Version::numbers)
        };
        let minimum = highest(|_| true)?;
        let setting = || {
            needs
                .values()
                .filter(|(.., need)| need.as_ref() == Some(&minimum))
        };
        let of_system = setting().filter(|(_, maker, _)| *maker == Maker::System);
        Some(Self {
            set_by: setting().map(|(name, ..)| name.clone()).collect(),
            of_install: highest(|maker| *maker == Maker::Install),
            is_own: setting().any(|(_, maker, _)| *maker == Maker::User),
            of_system: of_system.map(|(name, ..)| name.clone()).collect(),
            minimum,
        })
    }

    pub fn how_to_lower(&self) -> String {
        let limit = match &self.of_install {
            Some(own) if *own == self.minimum => {
                return "use a libtorch built for an older glibc, and build and bundle on such a system".to_owned();
            }
            Some(own) => format!("; libtorch itself needs {own}"),
            None => String::new(),
        };
        match self.is_own {
            true => format!("build and bundle on an older system{limit}"),
            false => format!(
                "bundle on an older system, or name a folder with its {} in --library-path{limit}",
                listed(&self.of_system, 4)
            ),
        }
    }
}

fn needed(object: &Object) -> Option<Version> {
    let needs = Binary::open(&object.file)
        .ok()?
        .symbols()
        .ok()?
        .version_needs();
    // libgcc_s has GLIBC_ versions of its own on some CPUs.
    let of_glibc = needs
        .into_iter()
        .filter(|need| !need.weak && libraries::is_glibc(&libraries::stem(&need.library)));
    let versions = of_glibc.filter_map(|need| {
        match str::from_utf8(&need.version).ok()?.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => Version::leading("2.36"),
            number => Version::leading(number),
        }
    });
    versions.max_by_key(Version::numbers)
}
