//! Declares and parses the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use torch_link_guard_core::settings;
use torch_link_guard_core::settings::named_torch::NamedTorch;
use torch_link_guard_loader::platform::Target;

use crate::flags::{self, Flags};

/// Finds out whether a libtorch program will really use the GPU.
#[derive(Parser)]
#[command(
    name = "torch-link-guard",
    version,
    after_help = "Exit status: 0 no errors, 1 errors found, 2 could not run."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Choose the tch and libtorch that run on a GPU, install libtorch, and set this project up for them
    Setup(Setup),
    /// Report what would happen if these executables or libraries were loaded now
    Check(Check),
    /// Examine the libtorch, CUDA, cuDNN and driver that a build in this folder would use
    Doctor(Doctor),
    /// Copy programs, with every library they load, into a folder that works on its own
    Bundle(Bundle),
    /// Print what a code means and what to do about it, or list every code
    Explain {
        /// A code from an error or a warning, such as library-not-found
        code: Option<String>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Returns the whole command line, including the flags that are generated from the settings.
pub fn command() -> clap::Command {
    Arguments::command()
        .mut_subcommand("setup", |setup| {
            flags::declare(setup, settings::Command::Setup)
        })
        .mut_subcommand("check", |check| {
            flags::declare(check, settings::Command::Check)
        })
        .mut_subcommand("doctor", |doctor| {
            flags::declare(doctor, settings::Command::Doctor)
        })
        .mut_subcommand("bundle", |bundle| {
            flags::declare(bundle, settings::Command::Bundle)
        })
}

pub fn parse() -> Result<(Command, Flags), clap::Error> {
    let mut matches = command().try_get_matches()?;
    let arguments = Arguments::from_arg_matches(&matches)?;
    let flags = matches.remove_subcommand().map(|(_, flags)| flags);
    Ok((arguments.command, Flags(flags.unwrap_or_default())))
}

/// Returns whether `--json` was given, even on a command line that cannot be parsed.
pub fn has_json_flag() -> bool {
    std::env::args_os()
        .take_while(|argument| argument != "--")
        .any(|argument| argument == "--json")
}

#[derive(Args)]
pub struct Loading {
    /// Ignore the current LD_LIBRARY_PATH and LD_PRELOAD, or their Windows and macOS equivalents
    #[arg(long, display_order = 51)]
    pub clean_env: bool,
    /// Use this folder in place of the target's LD_LIBRARY_PATH, PATH or DYLD_LIBRARY_PATH; may be repeated
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, display_order = 52)]
    pub library_path: Vec<OsString>,
}

#[derive(Args)]
pub struct Setup {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Do not ask; required without a terminal
    #[arg(long, short)]
    pub yes: bool,
    /// Show the plan, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The release of libtorch to install, such as 2.13.0, or one build of it, such as 2.13.0+cu126
    #[arg(long, value_name = "VERSION", display_order = 100)]
    pub torch: Option<NamedTorch>,
    /// A local clone of the guard, or its Git URL, for a project that does not depend on the guard yet
    #[arg(long, value_name = "SOURCE", display_order = 101)]
    pub guard: Option<String>,
    /// Take libtorch only from the cache, and not from another install on this machine
    #[arg(long, display_order = 102)]
    pub no_reuse: bool,
    /// Change no project, and print the value for LIBTORCH
    #[arg(long, conflicts_with = "guard", display_order = 103)]
    pub install_only: bool,
}

#[derive(Args)]
pub struct Check {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show each library with the rule that found it
    #[arg(long, conflicts_with = "json")]
    pub tree: bool,
    /// The Rust target that the files must be built for; selects the slice of a universal macOS file
    #[arg(long, value_name = "TRIPLE", value_parser = target, display_order = 53)]
    pub target: Option<Target>,
    #[command(flatten)]
    pub loading: Loading,
    /// Executables, shared libraries or bundles, for Linux, Windows or macOS
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The Rust target that the program is built for
    #[arg(long, value_name = "TRIPLE", value_parser = target, display_order = 51)]
    pub target: Option<Target>,
}

#[derive(Args)]
pub struct Bundle {
    /// The folder to make or update. An existing one must be empty, or an earlier bundle
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub out: PathBuf,
    /// Put the libraries into this subfolder of the bundle
    #[arg(long, value_name = "DIR", value_parser = parse_subfolder)]
    pub lib_dir: Option<PathBuf>,
    /// Put the GPU backend, and all that only it needs, into this subfolder; for programs built with load = "if-gpu"
    #[arg(long, value_name = "DIR", value_parser = parse_subfolder)]
    pub gpu_dir: Option<PathBuf>,
    /// An extra file or folder to ship under its own name, such as a vocabulary or weights; may be repeated
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub include: Vec<PathBuf>,
    /// List every file
    #[arg(long, short)]
    pub verbose: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show what would be bundled and what a machine needs to run it, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub loading: Loading,
    /// Executables or shared libraries, all for one system
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl Bundle {
    /// Rejects `--out dist --lib-dir dist/lib`, which would create `dist/dist/lib`.
    pub fn validate(&self) -> anyhow::Result<()> {
        let out = self.out.strip_prefix(".").unwrap_or(&self.out);
        for (flag, folder) in [("--lib-dir", &self.lib_dir), ("--gpu-dir", &self.gpu_dir)] {
            let folder = folder.as_ref().filter(|_| out.file_name().is_some());
            let rest = folder.and_then(|folder| folder.strip_prefix(out).ok());
            if let Some(rest) = rest.filter(|rest| rest.file_name().is_some()) {
                anyhow::bail!(
                    "{flag} starts inside the bundle: for {}, give {flag} {}",
                    out.join(rest).display(),
                    rest.display()
                );
            }
        }
        let lib_dir = self.lib_dir.clone().unwrap_or_default();
        anyhow::ensure!(
            !self
                .gpu_dir
                .as_ref()
                .is_some_and(|gpu_dir| lib_dir.starts_with(gpu_dir)),
            "--gpu-dir needs a subfolder of its own, such as cuda, since the bundle must run without that folder"
        );
        Ok(())
    }
}

/// Parses `--lib-dir` or `--gpu-dir`. The value becomes part of a library search path, in which `:` and `$` are special.
fn parse_subfolder(text: &str) -> Result<PathBuf, String> {
    let parts = text.trim().split(['/', '\\']);
    let path: PathBuf = parts
        .clone()
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    let leaves_bundle =
        text.trim().starts_with(['/', '\\']) || parts.into_iter().any(|part| part == "..");
    match leaves_bundle || text.contains([':', '$']) {
        true => Err(
            "expected a folder inside the bundle, such as lib, without `..`, `:` or `$`".to_owned(),
        ),
        false => Ok(path),
    }
}

fn target(triple: &str) -> Result<Target, String> {
    triple
        .trim()
        .parse()
        .map_err(|expected| format!("expected {expected}"))
}
