//! What one decision is asked to choose for.

use torch_link_guard_core::project::torch_sys::TorchSys;
use torch_link_guard_core::remedy::chooser::Conditions;
use torch_link_guard_core::settings::choices::BackendChoice;
use torch_link_guard_core::settings::named_torch::NamedTorch;

use crate::setup::situation::Situation;

/// The inputs that differ between decisions. One run may decide for the project's machine and then for this one,
/// and each time with and without the recorded build.
#[derive(Clone)]
pub struct Wish {
    pub backend: BackendChoice,
    /// The release or build of libtorch that must be chosen, if there is one.
    pub named_torch: Option<NamedTorch>,
    /// Whether `named_torch` comes from the project's settings table, and not from `--torch`.
    pub follows_record: bool,
    /// The torch-sys of each tch that may be chosen, newest first.
    pub candidates: Vec<TorchSys>,
    /// The machine to choose for. A decision removes the GPUs that it cannot support.
    pub conditions: Conditions,
}

impl Wish {
    /// Returns what the flags and the settings ask for, without the recorded build.
    pub fn new(situation: &Situation) -> Self {
        Self {
            backend: situation.settings.backend,
            named_torch: situation.named_torch.clone(),
            follows_record: false,
            candidates: situation.candidates.clone(),
            conditions: situation.conditions.clone(),
        }
    }

    /// Returns the variant that must be chosen, such as `cu126`.
    pub fn named_variant(&self) -> Option<&str> {
        self.named_torch.as_ref()?.variant.as_deref()
    }

    pub fn knows_a_gpu(&self) -> bool {
        !self.conditions.gpus.is_empty() || self.conditions.driver.is_some()
    }
}
