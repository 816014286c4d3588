//! The `torch-link-guard` command.

mod access;
mod arguments;
mod bundle;
mod cargo;
mod check;
mod doctor;
mod explain;
mod failure;
mod flags;
mod inspection;
mod interrupt;
mod json;
mod output;
mod parallel;
mod setup;
mod starts;
mod target_folder;
mod trial;
mod user_cache;

use std::process::ExitCode;

use arguments::Command;
use failure::Failure;
use output::Outcome;
use torch_link_guard_loader::environment::Environment;

fn main() -> ExitCode {
    torch_link_guard_core::checks::trial::serve_if_asked();
    let environment = Environment::of_process();
    let (command, flags) = match arguments::parse() {
        Ok(parsed) => parsed,
        Err(error) => {
            // clap returns `--help` and `--version` as errors too, and prints those to stdout.
            if error.use_stderr() && arguments::has_json_flag() {
                Failure::from_command_line(&error).print_json();
            }
            error.exit()
        }
    };
    let result = match command {
        Command::Check(arguments) => check::run(&arguments, &flags, &environment),
        Command::Doctor(arguments) => doctor::run(&arguments, &flags, environment),
        Command::Bundle(arguments) => bundle::run(&arguments, &flags, &environment),
        Command::Setup(arguments) => setup::run(&arguments, &flags, environment),
        Command::Explain { code } => explain::run(code.as_deref()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut arguments::command(),
                "torch-link-guard",
                &mut script,
            );
            output::print(&String::from_utf8_lossy(&script)).map(|()| Outcome::Fine)
        }
    };
    let outcome = result.unwrap_or_else(|error| {
        failure::print_error(&error);
        if arguments::has_json_flag() {
            Failure::from_errors([&error]).print_json();
        }
        Outcome::CouldNotRun
    });
    ExitCode::from(outcome as u8)
}
