//! What a bundle may lack, although its programs start.

use std::path::PathBuf;

use thiserror::Error;

use super::evidence::{few, name};
use super::{Advice, Problem};
use crate::catalog::{Backend, Data};
use crate::code::Code;

#[derive(Debug, Error)]
#[error("the bundle has lost {}", few(.0))]
pub struct FilesLost(pub Vec<String>);

impl Problem for FilesLost {
    fn advice(&self) -> Advice {
        let fix = "copy the whole folder again, with its links, or run bundle again";
        Advice::warning(Code::CompanionMissing, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} reads its kernels from {}, which is not beside it, so the bundle lacks them", name(reader), data.pattern)]
pub struct DataMissing {
    pub reader: PathBuf,
    pub data: &'static Data,
}

impl Problem for DataMissing {
    fn advice(&self) -> Advice {
        let fix = format!(
            "restore it in the install, and bundle again,\nor copy it into the bundle, and name it in {} where the program runs",
            self.data.variable.unwrap_or_default()
        );
        Advice::warning(Code::CompanionMissing, fix).with("library", self.reader.display())
    }
}

#[derive(Debug, Error)]
#[error("{} is copied, but its library looks for it at {}, which lies outside a flat bundle", place.display(), data.pattern)]
pub struct DataOutOfReach {
    pub place: PathBuf,
    pub data: &'static Data,
}

impl Problem for DataOutOfReach {
    fn advice(&self) -> Advice {
        let fix = format!(
            "bundle with --lib-dir lib,\nor name the copy in {} where the program runs",
            self.data.variable.unwrap_or_default()
        );
        Advice::warning(Code::CompanionMissing, fix)
    }
}

#[derive(Debug, Error)]
#[error("{} may open further files at run time, which are not known and so not bundled", .0.names().title)]
pub struct PartsUnknown(pub Backend);

impl Problem for PartsUnknown {
    fn advice(&self) -> Advice {
        let fix = "run the bundle once on a GPU machine without the install, and copy in what it misses; later bundles keep that";
        Advice::warning(Code::FileUnverified, fix)
    }
}

#[derive(Debug, Error)]
#[error(
    "{} is left out, so a plug-in that names it will not load: {reason}",
    name(path)
)]
pub struct TopLibraryLeftOut {
    pub path: PathBuf,
    pub reason: String,
}

impl Problem for TopLibraryLeftOut {
    fn advice(&self) -> Advice {
        let fix = "if the program opens such a plug-in, name that as a further input";
        Advice::warning(Code::CompanionMissing, fix).with("file", self.path.display())
    }
}
