//! Limits the work that the files of one analysis can cause together.

use std::cell::Cell;
use std::rc::Rc;

use super::error::{Error, Result};

/// The bytes that one analysis may read or produce. The largest real programs need a small part of it.
const WORK_LIMIT: u64 = 256 << 20;

/// Limits the total work on a set of files, so that none of them can cause a hang. Clones share one counter.
#[derive(Clone, Default)]
pub struct Budget(Rc<Cell<u64>>);

impl Budget {
    /// Charges `amount` bytes of work. Fails once the total is over the limit.
    pub fn spend(&self, amount: usize) -> Result<()> {
        let spent = &*self.0;
        let total = spent.get().saturating_add(amount as u64);
        spent.set(total);
        if total > WORK_LIMIT {
            return Err(Error::OverBudget);
        }
        Ok(())
    }

    /// Fails if the limit has been exceeded.
    pub fn check(&self) -> Result<()> {
        self.spend(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_one_limit_and_stay_over_it() {
        let budget = Budget::default();
        assert_eq!(budget.clone().spend(WORK_LIMIT as usize), Ok(()));
        assert_eq!(budget.spend(1), Err(Error::OverBudget));
        assert_eq!(budget.spend(usize::MAX), Err(Error::OverBudget));
        assert_eq!(budget.check(), Err(Error::OverBudget));
    }
}
