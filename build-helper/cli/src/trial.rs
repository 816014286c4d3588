//! Runs trials for the commands. The child process that starts libtorch is this same executable.

use std::path::{Path, PathBuf};

use torch_link_guard_core::checks::trial::{Options, TrialReport};
use torch_link_guard_core::pipeline::Report;
use torch_link_guard_loader::environment::Environment;

use crate::interrupt;
use crate::output::Rows;

/// The options that differ between the trials of different commands.
#[derive(Clone, Copy, Default)]
pub struct TrialOptions<'a> {
    pub may_use_gpu: bool,
    /// The file that remembers which trials have passed.
    pub memory: Option<&'a Path>,
    /// The plug-ins to open before the file under trial, in order.
    pub earlier_plug_ins: &'a [PathBuf],
}

impl TrialOptions<'_> {
    pub fn with_gpu() -> Self {
        Self {
            may_use_gpu: true,
            ..Self::default()
        }
    }
}

pub fn run(report: &mut Report, trial_options: TrialOptions, environment: &Environment) {
    // If the path of this executable is unknown, the trial reports that it could not start.
    let (host, temporary_folder) = (
        std::env::current_exe().unwrap_or_default(),
        std::env::temp_dir(),
    );
    let options = Options {
        may_use_gpu: trial_options.may_use_gpu,
        memory: trial_options.memory,
        earlier_plug_ins: trial_options.earlier_plug_ins,
        is_cancelled: &|| interrupt::check().is_err(),
        ..Options::new(&host, &temporary_folder)
    };
    report.run_trial(&options, environment);
}

pub fn add_rows(rows: &mut Rows, trial: &TrialReport) {
    let labels = ["trial"].into_iter().chain(std::iter::repeat(""));
    labels
        .zip(trial.lines())
        .for_each(|(label, line)| rows.row(label, line));
}
