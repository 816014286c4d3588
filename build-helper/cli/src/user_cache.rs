//! The user's cache folder, in which the commands keep data between runs.

use std::path::PathBuf;

use anyhow::Context;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;

pub fn folder(environment: &Environment) -> anyhow::Result<PathBuf> {
    let folder = environment
        .path("TORCH_LINK_GUARD_CACHE")
        .or_else(|| Some(dirs::cache_dir()?.join("torch-link-guard")))
        .context("this user has no cache folder: name one in TORCH_LINK_GUARD_CACHE")?;
    // A leading `~` arrives unexpanded if the value was quoted, or came from a file of variables.
    let below_home = || Some(environment.home()?.join(folder.strip_prefix("~").ok()?));
    let folder = std::path::absolute(below_home().unwrap_or(folder.clone()))?;
    Ok(files::real(&folder))
}
