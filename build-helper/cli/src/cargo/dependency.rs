//! Dependencies as Cargo reports them, and as a manifest spells them.

use cargo_metadata::semver::{self, VersionReq};
use cargo_metadata::{Dependency, Metadata, Package};
use toml_edit::InlineTable;
use torch_link_guard_core::catalog;
use torch_link_guard_core::project::cargo_files::CargoFiles;
use torch_link_guard_core::project::lockfile::{Lockfile, NonRegistrySource};
use torch_link_guard_loader::version::Version;

pub const TCH_CRATES: [&str; 2] = ["tch", "torch-sys"];

/// Returns the dependencies of every member.
pub fn all(workspace: &Metadata) -> impl Iterator<Item = &Dependency> {
    let packages = workspace.packages.iter();
    packages.flat_map(|package| &package.dependencies)
}

/// Returns each dependency on a registry's tch or torch-sys, with the member that has it.
pub fn registry_tch(workspace: &Metadata) -> impl Iterator<Item = (&Package, &Dependency)> {
    let members = workspace.packages.iter();
    members
        .flat_map(|member| member.dependencies.iter().map(move |used| (member, used)))
        .filter(|(_, used)| TCH_CRATES.contains(&used.name.as_str()) && is_from_registry(used))
}

/// Returns whether a member asks for a release of tch that differs from the locked one.
pub fn outdates_tch(workspace: &Metadata, lockfile: &Lockfile) -> bool {
    registry_tch(workspace).any(|(_, used)| {
        let locked = lockfile.packages.iter().filter(|own| own.name == used.name);
        let versions: Vec<semver::Version> =
            locked.filter_map(|own| own.version.parse().ok()).collect();
        !versions.is_empty() && !versions.iter().any(|own| used.req.matches(own))
    })
}

/// Returns whether tch or torch-sys now comes from a path or from Git, and the lock file does not say so yet.
pub fn redirects_tch(workspace: &Metadata, lockfile: &Lockfile, files: &CargoFiles) -> bool {
    let direct = all(workspace).filter(|used| !is_from_registry(used));
    let direct = direct.map(|used| match used.path {
        Some(_) => (used.name.clone(), NonRegistrySource::Path),
        None => (used.name.clone(), NonRegistrySource::Git),
    });
    direct
        .chain(files.patches())
        .any(|(name, source)| TCH_CRATES.contains(&&*name) && !lockfile.has_seen(&name, source))
}

/// Returns the newest release that meets all the requirements, among those named by them or by the built-in table.
pub fn newest_tch(requirements: &[&VersionReq]) -> Option<Version> {
    let bounds = requirements
        .iter()
        .flat_map(|own| &own.comparators)
        .filter_map(|bound| {
            let numbers = [
                bound.major,
                bound.minor.unwrap_or(0),
                bound.patch.unwrap_or(0),
            ];
            let [major, minor, patch] = numbers.map(|number| u32::try_from(number).ok());
            Some(Version::new(major?, minor?, patch?))
        });
    let is_accepted = |release: &Version| {
        let [major, minor, patch] = release.numbers().map(u64::from);
        let release = semver::Version::new(major, minor, patch);
        requirements.iter().all(|own| own.matches(&release))
    };
    let listed = catalog::releases().map(|(tch, _)| tch);
    listed
        .chain(bounds)
        .filter(is_accepted)
        .max_by_key(Version::numbers)
}

fn is_from_registry(dependency: &Dependency) -> bool {
    let source = dependency.source.as_ref();
    source.is_some_and(|source| !source.repr.starts_with("git+"))
}

/// Converts a source such as `git+https://host/repository?branch=main#commit` to the keys of a dependency.
pub fn git_keys(source: &str) -> Option<InlineTable> {
    let address = source.strip_prefix("git+")?.split('#').next()?;
    let (url, query) = address.split_once('?').unwrap_or((address, ""));
    let mut keys = InlineTable::from_iter([("git", url)]);
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        keys.insert(key, value.as_ref().into());
    }
    Some(keys)
}

/// Returns the manifest keys that give a dependency's source and version. A path is absolute.
pub fn source_keys(dependency: &Dependency) -> InlineTable {
    let git = dependency
        .source
        .as_ref()
        .and_then(|source| git_keys(&source.repr));
    let mut keys = git.unwrap_or_default();
    if let Some(path) = &dependency.path {
        keys.insert("path", path.as_str().into());
    }
    if let Some(index) = &dependency.registry {
        keys.insert("registry-index", index.into());
    }
    if keys.is_empty() || dependency.req != VersionReq::STAR {
        let requirement = dependency.req.to_string();
        keys.insert("version", requirement.trim_start_matches('^').into());
    }
    keys
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_git_source_keeps_its_branch_and_loses_its_commit() {
        let keys = super::git_keys("git+https://host/a.git?branch=fix%2Fgpu#0a1b").unwrap();
        assert_eq!(
            keys.to_string(),
            r#"{ git = "https://host/a.git", branch = "fix/gpu" }"#
        );
        assert!(super::git_keys("path+file:///a").is_none());
    }
}
