//! The program that stands in for the linker: it runs the real one, then checks the result.
//!
//! It is also this crate's build script. Run by Cargo, it only hands its own executable to the
//! library. That gives the library a host program to embed, with no second compiler run.

mod arguments;
mod compiler;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use torch_link_guard_core::diagnostic::{framed, has_errors};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::hook::{HOOK_FOLDER, PLAN_FILE, PROOF_FILE, Plan, Relay, Route, clang};
use torch_link_guard_core::problem::Problem;
use torch_link_guard_core::problem::build::{HookBroken, HookFault, NoOutputNamed};
use torch_link_guard_core::{files, paths};

type Result<T> = std::result::Result<T, HookFault>;

fn main() -> ExitCode {
    run().unwrap_or_else(|fault| {
        eprintln!("{}", framed(&[HookBroken(fault).diagnostic()]));
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let itself = std::env::current_exe()?;
    match files::read_text(&itself.with_file_name(PLAN_FILE)) {
        Some(text) => {
            let plan = Plan::from_json(&text).ok_or(HookFault::DamagedPlan)?;
            link(&plan, paths::folder_of(&itself), &arguments)
        }
        None if arguments.is_empty() => hand_over(&itself),
        None => Err(HookFault::NoPlan),
    }
}

fn hand_over(itself: &Path) -> Result<ExitCode> {
    let out_dir = Environment::of_process()
        .path("OUT_DIR")
        .ok_or(HookFault::NoOutDir)?;
    std::fs::write(out_dir.join("hook"), std::fs::read(itself)?)?;
    println!("cargo:rerun-if-changed=hook/main.rs");
    Ok(ExitCode::SUCCESS)
}

fn link(plan: &Plan, folder: &Path, arguments: &[OsString]) -> Result<ExitCode> {
    let linker = real_linker(&plan.relay, folder)?;
    let words = arguments::expand(arguments);
    let output = arguments::output(&words);
    let is_probe = output
        .as_ref()
        .is_some_and(|output| files::same_file(paths::folder_of(output), folder));
    if is_probe {
        std::fs::write(folder.join(PROOF_FILE), "")?;
    }
    let status = Command::new(&linker)
        .args(arguments)
        .envs(plan.relay.variables.iter().cloned())
        .status();
    let status = status.map_err(|cause| HookFault::CannotStart { linker, cause })?;
    if !status.success() {
        return Ok(ExitCode::from(
            status
                .code()
                .and_then(|code| u8::try_from(code).ok())
                .unwrap_or(1),
        ));
    }
    // A program started by `cargo run` may use the same linker for its own purposes.
    if is_probe
        || plan.relay.route == Route::Path && !words.iter().any(|word| word.contains(HOOK_FOLDER))
    {
        return Ok(ExitCode::SUCCESS);
    }
    let diagnostics = match output {
        Some(output) => plan.check(&output, &Environment::of_process()),
        None => vec![NoOutputNamed.diagnostic()],
    };
    if has_errors(&diagnostics) {
        eprintln!("{}", framed(&diagnostics));
        return Ok(ExitCode::FAILURE);
    } else if !diagnostics.is_empty() {
        compiler::warn(&framed(&diagnostics));
    }
    Ok(ExitCode::SUCCESS)
}

/// Flags from the user's build script or from `cargo rustc` come too late for the plan, and may
/// choose another linker.
fn real_linker(relay: &Relay, folder: &Path) -> Result<PathBuf> {
    let of_clang = (relay.route == Route::LdPath)
        .then(compiler::arguments_of_parent)
        .flatten();
    let selectors = of_clang
        .map(|arguments| arguments::expand(&arguments))
        .filter(|words| words.iter().any(|word| word.contains(HOOK_FOLDER)));
    match selectors
        .map(|words| clang::selectors(&words))
        .filter(|selectors| *selectors != relay.selectors)
    {
        None => Ok(relay.linker.clone()),
        Some(selectors) => clang::linker(
            &Environment::of_process(),
            &relay.driver,
            &selectors,
            &folder.join(PLAN_FILE),
        )
        .ok_or(HookFault::NoLinker(selectors)),
    }
}
