//! The error for a tch whose libtorch does not run on the machine.

use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::remedy::chooser;
use torch_link_guard_core::remedy::chooser::Flavour;
use torch_link_guard_core::remedy::chooser::incompatibility::{Incompatibility, NothingFits};
use torch_link_guard_core::remedy::replacement::{Replacement, Selection};

use super::situation::Situation;
use super::wish::Wish;

/// Without `torch_sys`, every release of tch was tried.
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
        // The index has been asked already, so the way out is a release in the tables.
        Some(Replacement {
            unlisted: None,
            ..replacement
        })
    });
    let pin = situation.pin.as_ref();
    NothingFits {
        tch: torch_sys.map(|own| own.version.clone()),
        is_pinned: pin.is_some(),
        pinned_by: pin.map(|pin| pin.through.clone()).unwrap_or_default(),
        stated_in: torch_sys
            .filter(|own| own.is_fork())
            .and_then(TorchSys::stated_in),
        incompatibility,
        replacement,
    }
}
