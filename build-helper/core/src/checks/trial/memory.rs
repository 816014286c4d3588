//! Remembers the trials that have passed, so that one runs again only when a library or a model has changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use torch_link_guard_loader::files::Identity;
use torch_link_guard_loader::stored;
use torch_link_guard_loader::{files, paths};

use super::launch;
use super::plan::Plan;
use super::report::TrialReport;
use crate::settings::choices::Trial;

const MOST_REMEMBERED: usize = 32;

struct Record {
    key: u64,
    /// The libraries that the child opened by itself, each with its stamp.
    opened: Vec<(PathBuf, Option<String>)>,
    report: TrialReport,
}

stored! { struct Record { key, opened, report } }

/// Hashes everything that a trial depends on. A library counts by its name and not by its folder, because a bundle is
/// tried before its files are moved into place.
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
    launch::opened_late(plan).count().hash(&mut hasher);
    hasher.finish()
}

fn read(file: &Path) -> Vec<Record> {
    files::read_text(file)
        .and_then(|text| stored::decode(&text))
        .unwrap_or_default()
}

pub(super) fn recall(file: &Path, key: u64) -> Option<TrialReport> {
    let is_unchanged = |(path, stamp): &(PathBuf, Option<String>)| files::stamp(path) == *stamp;
    let is_current = |record: &Record| record.key == key && record.opened.iter().all(is_unchanged);
    let report = read(file).into_iter().find(is_current)?.report;
    Some(TrialReport {
        remembered: true,
        ..report
    })
}

/// Records a trial that passed. Write errors are ignored, since they cost only the time of another trial.
pub(super) fn remember(file: &Path, key: u64, opened: &[PathBuf], report: &TrialReport) {
    let mut records = read(file);
    let opened = opened
        .iter()
        .map(|path| (path.clone(), files::stamp(path)))
        .collect();
    records.insert(
        0,
        Record {
            key,
            opened,
            report: report.clone(),
        },
    );
    records.truncate(MOST_REMEMBERED);
    let _ = stored::encode(&records).map(|text| std::fs::write(file, text));
}
