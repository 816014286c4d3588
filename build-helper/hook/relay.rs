//! Finds the real linker. The compiler may have changed since the build script looked.

use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::ancestors::ancestors;
use torch_link_guard_core::hook::messages::HookFault;
use torch_link_guard_core::hook::{HOOK_FOLDER, PLAN_FILE, Relay, Route, clang};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::paths;

use crate::arguments;

pub fn real_linker(
    relay: &Relay,
    itself: &Path,
    environment: &Environment,
) -> Result<PathBuf, HookFault> {
    let other_than_itself = |list: &str| {
        let programs = environment.programs_in(paths::name_of(itself), list);
        programs
            .into_iter()
            .find(|program| !program.with_file_name(PLAN_FILE).exists())
    };
    let current = match relay.route {
        Route::LdPath => return of_clang(relay, itself, environment),
        // gcc lists the folders of its own programs there.
        Route::Collect2 => other_than_itself("COMPILER_PATH"),
        Route::Path => (!relay.linker.exists())
            .then(|| other_than_itself("PATH"))
            .flatten(),
    };
    Ok(current.unwrap_or_else(|| relay.linker.clone()))
}

/// Flags from the user's build script or from `cargo rustc` come too late for the plan, and may
/// choose another linker.
fn of_clang(relay: &Relay, itself: &Path, environment: &Environment) -> Result<PathBuf, HookFault> {
    // `mold -run` swaps the linker as it is started, and misses the call with which Rust starts a program.
    let preloads = environment
        .get_untracked("LD_PRELOAD")
        .unwrap_or_default()
        .to_string_lossy();
    if let Some(mold) = environment
        .path("MOLD_PATH")
        .filter(|_| preloads.contains("mold-wrapper"))
    {
        return Ok(mold);
    }
    let words = ancestors()
        .next()
        .and_then(|parent| Some(arguments::expand(&parent.arguments()?)));
    let words = words.filter(|words| words.iter().any(|word| word.contains(HOOK_FOLDER)));
    let selectors = words.map_or_else(|| relay.selectors.clone(), |words| clang::selectors(&words));
    if selectors == relay.selectors && relay.linker.exists() {
        return Ok(relay.linker.clone());
    }
    clang::linker(
        environment,
        &relay.driver,
        &selectors,
        &itself.with_file_name(PLAN_FILE),
    )
    .ok_or(HookFault::NoLinker(selectors))
}
