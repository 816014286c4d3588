//! Finds the real linker. The compiler may have changed since the build script looked.

use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::ancestors::ancestors;
use torch_link_guard_core::hook::messages::HookFault;
use torch_link_guard_core::hook::{HOOK_FOLDER, PLAN_FILE, Relay, Route, STAND_BY, clang};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::paths;

use crate::arguments;

pub fn real_linker(
    relay: &Relay,
    hook_path: &Path,
    environment: &Environment,
) -> Result<PathBuf, HookFault> {
    let first_other_program = |list: &str| {
        let programs = environment.programs_in(paths::name_of(hook_path), list);
        programs
            .into_iter()
            .find(|program| !program.with_file_name(PLAN_FILE).exists())
    };
    let current = match relay.route {
        _ if hook_path.ends_with(STAND_BY) => return clang_linker(relay, hook_path, environment),
        Route::LdPath => return clang_linker(relay, hook_path, environment),
        // gcc lists the folders of its own programs in this variable.
        Route::Collect2 => first_other_program("COMPILER_PATH"),
        Route::Path => (!relay.linker.exists())
            .then(|| first_other_program("PATH"))
            .flatten(),
    };
    Ok(current.unwrap_or_else(|| relay.linker.clone()))
}

/// Returns the linker that clang would run. Flags from the user's build script or from `cargo rustc` come too late
/// for the plan, and may choose another linker.
fn clang_linker(
    relay: &Relay,
    hook_path: &Path,
    environment: &Environment,
) -> Result<PathBuf, HookFault> {
    // `mold -run` intercepts the calls that start a linker, but not the call that Rust uses to start a program.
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
    let parent = ancestors().next();
    let words = parent
        .as_ref()
        .and_then(|parent| Some(arguments::expand(&parent.arguments()?)));
    let words = words.filter(|words| words.iter().any(|word| word.contains(HOOK_FOLDER)));
    let selectors = words.map_or_else(
        || relay.selectors.clone(),
        |words| clang::linker_selectors(&words),
    );
    let driver = if hook_path.ends_with(STAND_BY) {
        parent
            .and_then(|parent| parent.program())
            .unwrap_or_default()
    } else if selectors == relay.selectors && relay.linker.exists() {
        return Ok(relay.linker.clone());
    } else {
        relay.driver.clone()
    };
    clang::linker(
        environment,
        &driver,
        &selectors,
        &hook_path.with_file_name(PLAN_FILE),
    )
    .ok_or(HookFault::NoLinker(selectors))
}
