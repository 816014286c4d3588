//! The files whose change must run the guard again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use torch_link_guard_core::facts::{Facts, Install};

use crate::cargo::Build;
use crate::directive::{Directive, text};

pub fn directives(
    build: &Build,
    facts: &Facts,
    install: &Install,
    staged: &[PathBuf],
) -> Vec<Directive> {
    let libtorch = &install.libtorch;
    let mut paths: BTreeSet<PathBuf> = BTreeSet::new();
    paths.extend(
        staged
            .iter()
            .chain(&install.layout.kept)
            .chain(&install.layout.core)
            .cloned(),
    );
    paths.extend(facts.libraries().iter().map(|object| object.path.clone()));
    paths.extend(
        ["build-version", "version.py", "share/cmake/Torch"].map(|file| libtorch.root.join(file)),
    );
    paths.extend(
        facts
            .project
            .torch_sys
            .iter()
            .map(|torch_sys| torch_sys.lockfile.clone()),
    );
    // Cargo notices only newer times. A folder's own time also shows files that were added, or
    // moved in with their old dates, and a link's shows that it was pointed elsewhere. But Cargo
    // walks the whole folder, which is too much for a shared one.
    if libtorch.libraries.is_dedicated {
        paths.insert(libtorch.libraries.path.clone());
        paths.extend(
            Some(libtorch.root.components().collect::<PathBuf>()).filter(|root| root.is_symlink()),
        );
    }
    // A missing file, or one that this script writes, would count as changed every time.
    let settled = paths.iter().filter(|path| {
        path.exists() && !path.starts_with(&build.out_dir) && !build.out_dir.starts_with(path)
    });
    settled
        .filter_map(|path| text(path).ok())
        .map(|path| Directive::RerunIfChanged(path.to_owned()))
        .collect()
}
