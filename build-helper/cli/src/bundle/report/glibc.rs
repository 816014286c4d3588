//! Finds the oldest glibc that can run a bundle, and the files that require that version.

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
    /// The names of the files that need the minimum version.
    pub set_by: Vec<String>,
    /// The newest glibc that any file of the libtorch install needs.
    libtorch_minimum: Option<Version>,
    /// Whether a file that the user built needs the minimum version.
    is_set_by_users_file: bool,
    /// The system libraries that need the minimum version.
    system_libraries: Vec<String>,
}

/// Who provides a bundled file.
#[derive(PartialEq, Eq)]
enum Provider {
    User,
    System,
    Install,
}

impl Glibc {
    pub fn of(processes: &[&Process]) -> Option<Self> {
        let mut needs: BTreeMap<&Path, (String, Provider, Option<Version>)> = BTreeMap::new();
        for process in processes {
            let in_libtorch = process.in_libtorch();
            for index in shipping::carried(process) {
                let object = &process.objects[index];
                let provider = match object.found_by {
                    FoundBy::Cache | FoundBy::SystemFolder => Provider::System,
                    _ if in_libtorch[index] => Provider::Install,
                    _ => Provider::User,
                };
                let describe = || (object.file_name(), provider, required_glibc(object));
                needs.entry(&object.file).or_insert_with(describe);
            }
        }
        let highest = |is_included: fn(&Provider) -> bool| {
            let included = needs
                .values()
                .filter(|(_, provider, _)| is_included(provider));
            included
                .filter_map(|(.., need)| need.clone())
                .max_by_key(Version::numbers)
        };
        let minimum = highest(|_| true)?;
        let at_minimum = || {
            needs
                .values()
                .filter(|(.., need)| need.as_ref() == Some(&minimum))
        };
        let system_libraries =
            at_minimum().filter(|(_, provider, _)| *provider == Provider::System);
        Some(Self {
            set_by: at_minimum().map(|(name, ..)| name.clone()).collect(),
            libtorch_minimum: highest(|provider| *provider == Provider::Install),
            is_set_by_users_file: at_minimum().any(|(_, provider, _)| *provider == Provider::User),
            system_libraries: system_libraries.map(|(name, ..)| name.clone()).collect(),
            minimum,
        })
    }

    pub fn how_to_lower(&self) -> String {
        let limit = match &self.libtorch_minimum {
            Some(version) if *version == self.minimum => {
                return "use a libtorch built for an older glibc, and build and bundle on such a system".to_owned();
            }
            Some(version) => format!("; libtorch itself needs {version}"),
            None => String::new(),
        };
        match self.is_set_by_users_file {
            true => format!("build and bundle on an older system{limit}"),
            false => format!(
                "bundle on an older system, or name a folder with its {} in --library-path{limit}",
                listed(&self.system_libraries, 4)
            ),
        }
    }
}

/// Returns the newest version of glibc that this file requires.
fn required_glibc(object: &Object) -> Option<Version> {
    let needs = Binary::open(&object.file)
        .ok()?
        .symbols()
        .ok()?
        .version_needs();
    // libgcc_s has GLIBC_ versions of its own on some CPUs.
    let glibc_needs = needs
        .into_iter()
        .filter(|need| !need.weak && libraries::is_glibc(&libraries::stem(&need.library)));
    let versions = glibc_needs.filter_map(|need| {
        match str::from_utf8(&need.version).ok()?.strip_prefix("GLIBC_")? {
            "ABI_DT_RELR" => Version::leading("2.36"),
            number => Version::leading(number),
        }
    });
    versions.max_by_key(Version::numbers)
}
