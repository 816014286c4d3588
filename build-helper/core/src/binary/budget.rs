//! What the files of one analysis share.

use std::cell::Cell;
use std::rc::Rc;

use super::handle::OpenFiles;
use super::{Error, Result};

/// Bytes that one analysis may read or produce. The real wheels take a small part of it.
const WORK_LIMIT: u64 = 256 << 20;

/// Limits the total work on a set of files, so that none of them can cause a hang.
#[derive(Clone, Default)]
pub struct Budget(pub(super) Rc<Usage>);

#[derive(Default)]
pub(super) struct Usage {
    work: Cell<u64>,
    pub open_files: Rc<OpenFiles>,
    /// Shared, because fresh memory costs more than the reading.
    pub window: Cell<Vec<u8>>,
}

impl Budget {
    pub fn spend(&self, amount: usize) -> Result<()> {
        self.0
            .work
            .set(self.0.work.get().saturating_add(amount as u64));
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        if self.0.work.get() > WORK_LIMIT {
            return Err(Error(
                "its tables are larger than any real program's".to_owned(),
            ));
        }
        Ok(())
    }
}
