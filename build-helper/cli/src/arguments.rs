//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use clap::{Args, Parser, Subcommand, ValueHint};
use torch_link_guard_core::diagnostic::Code;
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::loader::Context;
use torch_link_guard_core::platform::{Os, Target};
use torch_link_guard_core::settings::{self, BackendChoice, Settings};
use torch_link_guard_core::version::{Capability, Version};

/// Finds out whether a libtorch program will really use the GPU, without running it.
#[derive(Parser)]
#[command(
    name = "torch-link-guard",
    version,
    after_help = "Exit status: 0 fine, 1 errors found, 2 could not run."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Tell what would happen if these executables or libraries were loaded now
    Check(Check),
    /// Examine the libtorch, CUDA, cuDNN and driver that a build in this folder would use
    Doctor(Doctor),
    /// Copy programs, with every library they load, into a folder that works on its own
    Bundle(Bundle),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Policy {
    /// The backend to require: gpu (the default), cuda, rocm, xpu, auto or cpu
    #[arg(long, value_name = "B", value_parser = expecting(str::parse::<BackendChoice>))]
    backend: Option<BackendChoice>,
    /// Report this code as a note
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = expecting(str::parse::<Code>))]
    allow: Vec<Code>,
}

impl Policy {
    /// Flags beat variables. `VERIFY` is about builds, so it has no say here.
    pub fn apply(&self, from_variables: Settings) -> Settings {
        Settings {
            backend: self.backend.unwrap_or(from_variables.backend),
            allow: [&self.allow[..], &from_variables.allow].concat(),
            verify: settings::Verify::Deny,
            ..from_variables
        }
    }

    pub fn settings(&self, environment: &Environment) -> anyhow::Result<Settings> {
        let from_variables = Settings::default().overridden_by(environment);
        Ok(self.apply(from_variables.map_err(|problem| {
            anyhow!("[{}] {}: {}", problem.code, problem.message, problem.fix)
        })?))
    }
}

#[derive(Args)]
pub struct Loading {
    /// Ignore the current LD_LIBRARY_PATH and LD_PRELOAD, or their Windows and macOS equivalents
    #[arg(long)]
    clean_env: bool,
    /// Stands for the target's LD_LIBRARY_PATH, PATH or DYLD_LIBRARY_PATH; repeat it for more folders
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    library_path: Vec<OsString>,
    /// The root folder of the target system, such as an unpacked container image
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub sysroot: Option<PathBuf>,
}

impl Loading {
    pub fn validate(&self) -> anyhow::Result<()> {
        self.sysroot.iter().try_for_each(|sysroot| {
            ensure!(
                sysroot.is_dir(),
                "the sysroot {} is not a folder",
                sysroot.display()
            );
            Ok(())
        })
    }

    /// The same system, with an empty environment.
    pub fn emptied(&self) -> Self {
        Self {
            clean_env: true,
            library_path: Vec::new(),
            sysroot: self.sysroot.clone(),
        }
    }

    pub fn context(&self, environment: &Environment, os: Os) -> Context {
        // This shell's variables say nothing about another system.
        let is_clean = self.clean_env || self.sysroot.is_some();
        let mut context = if is_clean {
            Context::default()
        } else {
            Context::inherited(environment, os)
        };
        if !self.library_path.is_empty() {
            context.library_path = self
                .library_path
                .iter()
                .flat_map(std::env::split_paths)
                .map(OsString::from)
                .collect();
        }
        Context {
            sysroot: self.sysroot.clone(),
            ..context
        }
    }
}

#[derive(Args)]
pub struct Check {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show each library with the rule that found it
    #[arg(long, conflicts_with = "json")]
    pub tree: bool,
    #[command(flatten)]
    pub policy: Policy,
    #[command(flatten)]
    pub loading: Loading,
    /// Executables or shared libraries, for Linux, Windows or macOS
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Doctor {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub policy: Policy,
    /// The Rust target that the program is built for
    #[arg(long, value_name = "TRIPLE", value_parser = expecting(str::parse::<Target>))]
    pub target: Option<Target>,
    /// A GPU of the machine that will run the program, as sm_86 or 8.6; may be repeated
    #[arg(long, value_name = "ARCH", value_delimiter = ',', value_parser = expecting(str::parse::<Capability>))]
    pub gpu: Vec<Capability>,
    /// That machine's NVIDIA driver, such as 535.104
    #[arg(long, value_name = "VERSION", value_parser = expecting(settings::driver_version))]
    pub driver: Option<Version>,
    /// A TorchScript file to examine
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
}

#[derive(Args)]
pub struct Bundle {
    /// The folder to make. An existing one must be empty, or an earlier bundle
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub out: PathBuf,
    /// List the files and what they need of a machine, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub policy: Policy,
    #[command(flatten)]
    pub loading: Loading,
    /// Executables or shared libraries, all for one system
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

fn expecting<T>(
    parse: fn(&str) -> Result<T, String>,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| parse(text.trim()).map_err(|expected| format!("expected {expected}"))
}
