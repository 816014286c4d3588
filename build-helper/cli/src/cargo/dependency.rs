//! Dependencies as Cargo reports them, and as a manifest spells them.

use cargo_metadata::semver::{self, VersionReq};
use cargo_metadata::{Dependency, Metadata};
use toml_edit::InlineTable;
use torch_link_guard_core::catalog;
use torch_link_guard_core::version::Version;

pub const TCH_CRATES: [&str; 2] = ["tch", "torch-sys"];

/// Those of every member.
pub fn all(workspace: &Metadata) -> impl Iterator<Item = &Dependency> {
    let packages = workspace.packages.iter();
    packages.flat_map(|package| &package.dependencies)
}

/// The newest known release that every member's own requirement accepts.
pub fn named_tch(workspace: &Metadata) -> Option<Version> {
    let requirements: Vec<&VersionReq> = all(workspace)
        .filter(|used| TCH_CRATES.contains(&used.name.as_str()) && is_from_registry(used))
        .map(|used| &used.req)
        .collect();
    let is_accepted = |release: &Version| {
        let [major, minor, patch] = release.numbers().map(u64::from);
        let release = semver::Version::new(major, minor, patch);
        !requirements.is_empty() && requirements.iter().all(|own| own.matches(&release))
    };
    catalog::releases().map(|(tch, _)| tch).rfind(is_accepted)
}

fn is_from_registry(dependency: &Dependency) -> bool {
    let source = dependency.source.as_ref();
    source.is_some_and(|source| !source.repr.starts_with("git+"))
}

/// From a source such as `git+https://host/repository?branch=main#commit`.
pub fn git_keys(source: &str) -> Option<InlineTable> {
    let address = source.strip_prefix("git+")?.split('#').next()?;
    let (url, query) = address.split_once('?').unwrap_or((address, ""));
    let mut keys = InlineTable::from_iter([("git", url)]);
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        keys.insert(key, value.as_ref().into());
    }
    Some(keys)
}

/// Where it comes from. A path is absolute.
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
