//! The hook: a program that the compiler runs in place of the linker. It runs the real linker, then checks the
//! result.
//!
//! The hook is also this crate's build script. When Cargo runs it, it only copies its own executable to `OUT_DIR`.
//! That gives the library a host program to embed, with no second compiler run.

mod arguments;
mod relay;
mod relink;

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use torch_link_guard_core::hook::ancestors::ancestors;
use torch_link_guard_core::hook::messages::{HookBroken, HookFault, NoOutputNamed};
use torch_link_guard_core::hook::{
    HOOK_FOLDER, PLAN_FILE, PROOF_FILE, Plan, Route, TRIPWIRE_FOLDER, command,
};
use torch_link_guard_core::report::diagnostic::{framed, has_errors};
use torch_link_guard_core::report::problem::Problem;
use torch_link_guard_loader::binary::elf::Elf;
use torch_link_guard_loader::binary::{Budget, MappedFile};
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::stored;
use torch_link_guard_loader::{files, paths};

type Result<T> = std::result::Result<T, HookFault>;

/// An exit status. `ExitCode` is too small, since link.exe exits with the number of its error, such as 1120.
type Status = i32;
const SUCCESS: Status = 0;
/// rustc tells the user to repair Visual Studio when link.exe fails with a status outside 1000 to 9999.
const FAILURE: Status = if cfg!(windows) { 1000 } else { 1 };

fn main() {
    torch_link_guard_core::hook::serve_trial_if_asked();
    std::process::exit(run().unwrap_or_else(|fault| {
        eprintln!("{}", framed(&[HookBroken(fault).diagnostic()]));
        FAILURE
    }))
}

fn run() -> Result<Status> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let hook_path = std::env::current_exe()?;
    match files::read_text(&hook_path.with_file_name(PLAN_FILE)) {
        Some(text) => {
            let plan = stored::decode::<Plan>(&text).ok_or(HookFault::DamagedPlan);
            plan.and_then(|plan| link(&plan, &hook_path, &arguments))
                .inspect_err(|_| rerun_build_script(&hook_path))
        }
        None if arguments.is_empty() => copy_to_out_dir(&hook_path),
        None => Err(HookFault::NoPlan),
    }
}

fn copy_to_out_dir(hook_path: &Path) -> Result<Status> {
    let out_dir = Environment::of_process()
        .path("OUT_DIR")
        .ok_or(HookFault::NoOutDir)?;
    std::fs::write(out_dir.join("hook"), without_symbols(hook_path)?)?;
    println!("cargo:rerun-if-changed=hook/main.rs");
    Ok(SUCCESS)
}

/// Reads an executable. A 64-bit ELF file loses all that is never loaded, which is nearly half of it: the library, each
/// build script and each `OUT_DIR` hold a copy.
fn without_symbols(path: &Path) -> std::io::Result<Vec<u8>> {
    /// Where the ELF header gives the offset and the number of the section headers.
    const SECTION_FIELDS: [Range<usize>; 2] = [40..48, 60..64];
    let mut bytes = std::fs::read(path)?;
    let elf = Elf::parse(MappedFile::open(path, &Budget::default())?).ok();
    let segments = elf
        .iter()
        .filter(|elf| elf.context.is_big())
        .flat_map(|elf| &elf.segments);
    if let Some(end) = segments.map(|segment| segment.file_range().end).max() {
        bytes.truncate(end);
        SECTION_FIELDS
            .into_iter()
            .for_each(|field| bytes[field].fill(0));
    }
    Ok(bytes)
}

/// Makes Cargo run the user's build script again, by touching the plan file that Cargo watches.
fn rerun_build_script(hook_path: &Path) {
    let plan = File::options()
        .write(true)
        .open(hook_path.with_file_name(PLAN_FILE));
    let _ = plan.and_then(|plan| plan.set_modified(SystemTime::now()));
}

fn link(plan: &Plan, hook_path: &Path, arguments: &[OsString]) -> Result<Status> {
    let (environment, folder) = (Environment::of_process(), paths::folder_of(hook_path));
    let words = arguments::expand(arguments);
    let output = command::output(&words);
    let is_probe = output
        .as_ref()
        .is_some_and(|output| files::same_file(paths::folder_of(output), folder));
    if is_probe {
        std::fs::write(folder.join(PROOF_FILE), "")?;
    }
    let linker = relay::real_linker(&plan.relay, hook_path, &environment)?;
    let real = |first: &[OsString]| {
        let mut real = Command::new(&linker);
        real.args(first)
            .args(arguments)
            .envs(plan.relay.variables.iter().cloned());
        if folder.join(TRIPWIRE_FOLDER).exists() {
            real.arg("-L").arg(folder.join(TRIPWIRE_FOLDER));
        }
        real
    };
    let status = real(&[]).status().map_err(|cause| HookFault::CannotStart {
        linker: linker.clone(),
        cause,
    })?;
    let status = status.code().unwrap_or(FAILURE);
    // A program started by `cargo run` may use the same linker for its own purposes.
    if is_probe
        || plan.relay.route == Route::Path && !words.iter().any(|word| word.contains(HOOK_FOLDER))
    {
        return Ok(status);
    }
    if let Some(error) = &plan.without_libtorch {
        if status == 0 && !output.is_some_and(|output| plan.needs_libtorch(&output, &environment)) {
            return Ok(SUCCESS);
        }
        eprintln!("{error}");
        // torch-sys may have finished its download since the script ran.
        rerun_build_script(hook_path);
        return Ok(FAILURE);
    } else if status != 0 {
        return Ok(status);
    }
    if let (Some(error), Some(output)) = (&plan.without_model, &output)
        && !command::describe(&words).is_test
        && plan.needs_libtorch(output, &environment)
    {
        eprintln!("{error}");
        return Ok(FAILURE);
    }
    if plan.has_replaced_model() {
        rerun_build_script(hook_path);
    }
    let diagnostics = match output {
        Some(output) => relink::relink_if_clashing(&output, real, || {
            plan.check(
                &output,
                command::describe(&words),
                Some(hook_path),
                &environment,
            )
        })?,
        None => plan.diagnose(NoOutputNamed),
    };
    if has_errors(&diagnostics) {
        eprintln!("{}", framed(&diagnostics));
        return Ok(FAILURE);
    } else if !diagnostics.is_empty() {
        warn(&framed(&diagnostics));
    }
    Ok(SUCCESS)
}

/// Prints a warning. rustc hides what a successful linker prints, but Cargo shows whatever is on rustc's own standard
/// error. So the warning goes there, if that is a pipe that the hook can open.
fn warn(text: &str) {
    let rustc = ancestors().find(|process| process.name().as_deref() == Some("rustc"));
    let pipe = rustc.and_then(|rustc| File::options().write(true).open(rustc.error_pipe()?).ok());
    if pipe.is_none_or(|mut pipe| pipe.write_all(format!("{text}\n").as_bytes()).is_err()) {
        eprintln!("{text}");
    }
}
