//! Remembers the trials that have passed, so that one runs again only when a library or a model has changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::report::TrialReport;
use crate::choices::Trial;
use crate::files::{self, Identity};
use crate::paths;

const MOST_REMEMBERED: usize = 32;

type Records = Vec<(u64, TrialReport)>;

/// Stands for all that a trial depends on. A library counts by its name and not by its folder,
/// because a bundle is tried before its files are moved into place.
pub(super) fn key(plan: &Plan, earlier_plug_ins: &[PathBuf]) -> u64 {
    let objects = match plan.level {
        Trial::Program => &plan.process.objects,
        _ => plan.process.libraries(),
    };
    let models = plan.steps.iter().filter_map(|step| step.model());
    let mut hasher = DefaultHasher::new();
    (
        env!("CARGO_PKG_VERSION"),
        plan.level,
        &plan.steps,
        &plan.not_run,
    )
        .hash(&mut hasher);
    for path in objects
        .iter()
        .map(|object| &object.path)
        .chain(models)
        .chain(earlier_plug_ins)
    {
        let inode = Identity::of(path).filter(|_| cfg!(unix));
        (paths::name_of(path), files::stamp(path), inode).hash(&mut hasher);
    }
    hasher.finish()
}

fn read(file: &Path) -> Records {
    files::read_small(file)
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

pub(super) fn recall(file: &Path, key: u64) -> Option<TrialReport> {
    let (_, report) = read(file).into_iter().find(|(own, _)| *own == key)?;
    Some(TrialReport {
        remembered: true,
        ..report
    })
}

/// A file that cannot be written costs only the time of another trial.
pub(super) fn remember(file: &Path, key: u64, report: &TrialReport) {
    let mut records = read(file);
    records.insert(0, (key, report.clone()));
    records.truncate(MOST_REMEMBERED);
    let _ = serde_json::to_vec(&records).map(|bytes| std::fs::write(file, bytes));
}
