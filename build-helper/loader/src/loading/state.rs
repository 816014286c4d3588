//! A process in the making, with the files that it is read from.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::binary::{Binary, Budget};
use crate::files::Identity;
use crate::os::{Root, SearchOrder};
use crate::process::{Process, Timing};

pub struct Loader {
    pub(super) process: Process,
    /// One for each object. A program that is only planned has none.
    pub(super) binaries: Vec<Option<Binary>>,
    pub(super) root: Root,
    pub(super) order: Box<dyn SearchOrder>,
    pub(super) is_misnamed: Option<fn(&str, &Binary) -> bool>,
    pub(super) budget: Budget,
    pub(super) by_name: HashMap<OsString, usize>,
    pub(super) by_identity: HashMap<Identity, usize>,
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

    /// Whether the limit on work was reached.
    pub fn is_cut_short(&self) -> bool {
        self.budget.check().is_err()
    }

    pub fn finish(self) -> Process {
        Process {
            rejections: self.order.rejections(&self.process.objects, &self.binaries),
            is_cut_short: self.is_cut_short(),
            ..self.process
        }
    }

    /// A library's name, as this loader compares it.
    pub(super) fn key(&self, name: &OsStr) -> OsString {
        if self.process.platform.os.conventions().loader_ignores_case {
            name.to_ascii_lowercase()
        } else {
            name.to_owned()
        }
    }
}
