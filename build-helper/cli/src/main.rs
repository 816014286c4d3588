//! The `torch-link-guard` command.

mod arguments;
mod bundle;
mod check;
mod doctor;
mod output;

use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use torch_link_guard_core::environment::Environment;

/// What a command that ran to its end found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Fine = 0,
    ErrorsFound = 1,
    CouldNotRun = 2,
}

fn main() -> ExitCode {
    let environment = Environment::of_process();
    let result = match Arguments::parse().command {
        Command::Check(arguments) => check::run(&arguments, &environment),
        Command::Doctor(arguments) => doctor::run(&arguments, environment),
        Command::Bundle(arguments) => bundle::run(&arguments, &environment),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Arguments::command(),
                "torch-link-guard",
                &mut script,
            );
            output::print(&String::from_utf8_lossy(&script)).map(|()| Outcome::Fine)
        }
    };
    let outcome = result.unwrap_or_else(|error| {
        output::complain(&error);
        Outcome::CouldNotRun
    });
    ExitCode::from(outcome as u8)
}
