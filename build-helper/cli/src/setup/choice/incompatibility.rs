//! The error for a tch whose libtorch does not run on the machine.

use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::remedy::chooser;
use torch_link_guard_core::remedy::chooser::Flavour;
use torch_link_guard_core::remedy::chooser::incompatibility::{Incompatibility, NothingFits};
use torch_link_guard_core::remedy::replacement::{Replacement, Selection};

use super::Wish;
use crate::setup::situation::Situation;

/// Builds the error, with a release to use instead. `torch_sys` is `None` if every release of tch was tried.
pub fn nothing_fits(
    torch_sys: Option<&TorchSys>,
    incompatibility: Incompatibility,
    flavour: Flavour,
    situation: &Situation,
    wish: &Wish,
) -> NothingFits {
    let replacement = torch_sys.and_then(|own| {
        let (present, conditions) = (own.libtorch(), &wish.conditions);
        let tch = Some(&own.version);
        let replacement = chooser::recommend(
            present.as_ref(),
            tch,
            flavour,
            conditions,
            Selection::default(),
        )?;
        // The index has been asked already, so only a release in the built-in tables is recommended.
        Some(Replacement {
            unlisted: None,
            ..replacement
        })
    });
    let locked = situation.locked_tch.as_ref();
    NothingFits {
        tch: torch_sys.map(|own| own.version.clone()),
        is_pinned: locked.is_some(),
        pinned_by: locked
            .map(|locked| locked.through.clone())
            .unwrap_or_default(),
        stated_in: torch_sys
            .filter(|own| own.is_fork())
            .and_then(TorchSys::stated_in),
        incompatibility,
        replacement,
    }
}
