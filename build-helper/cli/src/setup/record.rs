//! The build of libtorch that a project records. Like a lock file, it holds until tch or the machine rules it out.

use torch_link_guard_core::catalog::{self, Backend};
use torch_link_guard_core::remedy::chooser::incompatibility::Incompatibility;
use torch_link_guard_core::settings;
use torch_link_guard_core::settings::named_torch::NamedTorch;
use torch_link_guard_core::settings::origin::Origin;

use super::cache::Cache;
use super::choice::{self, Choice, Decision};
use super::situation::Situation;

/// Returns the decision for this machine, and the build that the project should record.
pub fn decide(
    situation: &mut Situation,
    cache: &Cache,
    may_reuse: bool,
) -> anyhow::Result<(Decision, Option<NamedTorch>)> {
    let (settings, named) = (&situation.settings, situation.named_torch.clone());
    let is_transient = [&settings::GPU, &settings::DRIVER]
        .iter()
        .any(|own| settings.origin(own) == Origin::Variable);
    let has_machine = situation.conditions.are_named && !is_transient;
    let (own_backend, shared_backend) = (settings.backend, situation.committed.backend);
    if own_backend.demands_gpu() || !shared_backend.demands_gpu() {
        let is_recorded = has_machine
            || !is_transient && (named.is_some() || settings.recorded_libtorch.is_some());
        let decision = following_record(situation, cache, may_reuse)?;
        let record = decision.choice.as_ref().filter(|_| is_recorded);
        let record = record.and_then(|choice| name_of(choice, situation));
        return Ok((decision, record));
    }

    // This machine does without the GPU. The project's machine still decides which tch and release everyone uses.
    let mut record = None;
    if has_machine {
        situation.settings.backend = shared_backend;
        situation.named_torch = named.clone().map(|own| NamedTorch {
            variant: None,
            ..own
        });
        let shared = following_record(situation, cache, may_reuse)?.choice;
        (situation.settings.backend, situation.named_torch) = (own_backend, named);
        if let Some(shared) = shared {
            record = name_of(&shared, situation);
            situation.settings.recorded_libtorch.clone_from(&record);
            situation.candidates = vec![shared.torch_sys];
        }
    }
    Ok((following_record(situation, cache, may_reuse)?, record))
}

fn following_record(
    situation: &mut Situation,
    cache: &Cache,
    may_reuse: bool,
) -> anyhow::Result<Decision> {
    let recorded = situation.settings.recorded_libtorch.clone();
    situation.follows_record = recorded.is_some() && situation.named_torch.is_none();
    if let Some(mut recorded) = recorded.filter(|_| situation.follows_record) {
        let backend = situation.settings.backend;
        let wants_cuda =
            backend.accepts(Backend::Cuda) && (backend.demands_gpu() || situation.knows_a_gpu());
        recorded
            .variant
            .take_if(|variant| (variant != "cpu") != wants_cuda);
        situation.named_torch = Some(recorded);
        let decision = choice::decide(situation, cache, may_reuse)?;
        // What this machine alone lacks, such as a compiler, is no reason to move everyone to another build.
        let rules_it_out = |(_, incompatibility): &(_, Incompatibility)| {
            situation.conditions.are_named
                && matches!(
                    incompatibility,
                    Incompatibility::Gpu(..) | Incompatibility::Driver(_)
                )
        };
        if decision.choice.is_some() || !decision.passed_over.iter().all(rules_it_out) {
            return Ok(decision);
        }
        (situation.named_torch, situation.follows_record) = (None, false);
    }
    choice::decide(situation, cache, may_reuse)
}

/// Returns None for a build without CUDA where a GPU is named, as on macOS.
fn name_of(choice: &Choice, situation: &Situation) -> Option<NamedTorch> {
    let variant = match situation.committed.backend.accepts(Backend::Cuda) {
        true => choice.cuda().map(|cuda| catalog::variant_name(Some(cuda))),
        false => situation.named_variant().map(str::to_owned),
    };
    (variant.is_some() || situation.settings.gpus.is_empty()).then(|| NamedTorch {
        release: choice.release.clone(),
        variant,
    })
}
