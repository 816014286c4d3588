//! The state of a simulated load: the process so far, and the files that it is read from.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::binary::{Binary, Budget};
use crate::files::Identity;
use crate::os::{Root, SearchOrder};
use crate::process::{Process, Timing};

/// Simulates a system's dynamic loader.
pub struct Loader {
    pub(super) process: Process,
    /// The file of each object, by the object's index. A program that is not linked yet has none.
    pub(super) binaries: Vec<Option<Binary>>,
    pub(super) root: Root,
    pub(super) order: Box<dyn SearchOrder>,
    pub(super) is_misnamed: Option<fn(&str, &Binary) -> bool>,
    pub(super) budget: Budget,
    pub(super) by_name: HashMap<OsString, usize>,
    pub(super) by_identity: HashMap<Identity, usize>,
    /// The libraries that failed to load, each with the earliest time at which it is needed.
    pub(super) failed: HashMap<OsString, Timing>,
    pub(super) real_folders: HashMap<OsString, PathBuf>,
}

impl Loader {
    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn binary(&self, index: usize) -> Option<&Binary> {
        self.binaries[index].as_ref()
    }

    /// Whether the budget has run out, which leaves the process incomplete.
    pub fn is_over_budget(&self) -> bool {
        self.budget.check().is_err()
    }

    pub fn finish(self) -> Process {
        Process {
            rejections: self.order.rejections(&self.process.objects, &self.binaries),
            is_over_budget: self.is_over_budget(),
            ..self.process
        }
    }

    /// Returns a library's name in the form in which this loader compares names.
    pub(super) fn key(&self, name: &OsStr) -> OsString {
        if self.process.platform.os.conventions().loader_ignores_case {
            name.to_ascii_lowercase()
        } else {
            name.to_owned()
        }
    }
}
