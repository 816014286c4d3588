//! Takes the user's files from the old bundle to the new one.
//!
//! The new bundle is built as a twin that shares them. While the twin stands in the folder's place,
//! the folder itself is brought up to date. So a program that has it open never loses it.

use std::fs;
use std::path::Path;

use anyhow::Context;
use torch_link_guard_core::{files, paths};

use super::manifest;
use super::plan::Plan;
use super::stamp::Mark;
use super::tree::{self, Tree};
use super::update::{Fate, Update};

/// A file on its way into the folder waits beside it, so that the folder never holds a temporary name.
pub const PASSING: &str = "passing";

/// Gives the twin all that is the user's.
pub fn share_users_files(update: &Update, folder: &Path, twin: &Path) -> anyhow::Result<()> {
    for path in &update.users_folders {
        fs::create_dir_all(twin.join(path))?;
    }
    for (path, fate) in &update.fates {
        let to = match fate {
            Fate::Stays { .. } => path,
            Fate::SetAside { to, .. } => to,
            _ => continue,
        };
        let shared = tree::share(&folder.join(path), &twin.join(to));
        // A running program may have removed a file of its own.
        if folder.join(path).symlink_metadata().is_ok() {
            shared?;
        }
    }
    // A private folder stays private. A read-only one could not be cleaned up.
    for (path, old) in update.tree.iter().filter(|(_, old)| old.is_dir()) {
        if twin.join(path).is_dir() && !old.permissions().readonly() {
            fs::set_permissions(twin.join(path), old.permissions())?;
        }
    }
    Ok(())
}

/// Makes `folder` equal to `twin`. A file that the user has changed since the update was worked out is left.
pub fn catch_up(update: &Update, plan: &Plan, folder: &Path, twin: &Path) -> anyhow::Result<()> {
    let is_as_seen = |path: &Path| match folder.join(path).symlink_metadata() {
        Ok(now) => update.tree.get(path).map(tree::mark) == Some(tree::mark(&now)),
        Err(_) => true,
    };
    for (path, fate) in &update.fates {
        match fate {
            Fate::Removed if is_as_seen(path) => fs::remove_file(folder.join(path))?,
            Fate::SetAside { to, .. } => move_file(&folder.join(path), &folder.join(to))?,
            _ => continue,
        }
        for emptied in path
            .ancestors()
            .skip(1)
            .filter(|own| !twin.join(own).is_dir())
        {
            let _ = fs::remove_dir(folder.join(emptied));
        }
    }
    let manifest = Path::new(manifest::NAME);
    let is_new = fs::read(folder.join(manifest)).ok() != Some(fs::read(twin.join(manifest))?);
    let written = plan
        .entries()
        .map(|(path, _)| path)
        .filter(|path| !update.keeps(path));
    let passing = folder.with_file_name(PASSING);
    for path in written.chain(is_new.then(|| manifest.to_owned())) {
        if is_as_seen(&path) {
            tree::share(&twin.join(&path), &passing)?;
            move_file(&passing, &folder.join(path))?;
        }
    }
    Ok(())
}

/// Moves to `folder` what has arrived in `discarded` since it held `known`.
pub fn rescue(
    discarded: &Path,
    known: &Tree,
    is_same: fn(&Mark, &Mark) -> bool,
    folder: &Path,
) -> anyhow::Result<()> {
    for (path, now) in tree::read(discarded)? {
        let is_known = known
            .get(&path)
            .is_some_and(|old| is_same(&tree::mark(old), &tree::mark(&now)));
        let (from, to) = (discarded.join(&path), folder.join(&path));
        if !now.is_dir() && !is_known {
            files::unless_absent(move_file(&from, &to))
                .with_context(|| format!("cannot move {} to {}", from.display(), to.display()))?;
        }
    }
    Ok(())
}

fn move_file(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(paths::folder_of(to))?;
    fs::rename(from, to)
}
