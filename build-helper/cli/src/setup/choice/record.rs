//! Follows and updates the build of libtorch that a project records.
//!
//! Like a lock file, the record stays in force until the project's tch or machine rules it out.

use torch_link_guard_core::catalog::{self, Backend};
use torch_link_guard_core::remedy::chooser::incompatibility::Incompatibility;
use torch_link_guard_core::settings;
use torch_link_guard_core::settings::named_torch::NamedTorch;
use torch_link_guard_core::settings::origin::Origin;

use super::{Choice, Decision, Wish};
use crate::setup::cache::Cache;
use crate::setup::situation::Situation;

/// Returns the decision for this machine, the wish that it answers, and the build that the project should record.
pub fn decide(
    situation: &Situation,
    cache: &Cache,
    may_reuse: bool,
) -> anyhow::Result<(Decision, Wish, Option<NamedTorch>)> {
    let (settings, mut wish) = (&situation.settings, Wish::new(situation));
    let is_transient = [&settings::GPU, &settings::DRIVER]
        .iter()
        .any(|own| settings.origin(own) == Origin::Variable);
    let has_machine = situation.conditions.are_named && !is_transient;
    let (mut recorded, shared_backend) = (
        settings.recorded_libtorch.clone(),
        situation.committed.backend,
    );
    if wish.backend.demands_gpu() || !shared_backend.demands_gpu() {
        let should_record =
            has_machine || !is_transient && (wish.named_torch.is_some() || recorded.is_some());
        let (decision, wish) = decide_with_record(situation, wish, recorded, cache, may_reuse)?;
        let record = decision.choice.as_ref().filter(|_| should_record);
        let record = record.and_then(|choice| build_to_record(choice, situation, &wish));
        return Ok((decision, wish, record));
    }

    // This machine does not use the GPU. The project's machine still decides which tch and release everyone uses.
    let mut record = None;
    if has_machine {
        let shared_wish = Wish {
            backend: shared_backend,
            named_torch: wish.named_torch.clone().map(|named| NamedTorch {
                variant: None,
                ..named
            }),
            ..wish.clone()
        };
        let (shared, _) =
            decide_with_record(situation, shared_wish, recorded.clone(), cache, may_reuse)?;
        if let Some(shared) = shared.choice {
            record = build_to_record(&shared, situation, &wish);
            recorded.clone_from(&record);
            wish.candidates = vec![shared.torch_sys];
        }
    }
    let (decision, wish) = decide_with_record(situation, wish, recorded, cache, may_reuse)?;
    Ok((decision, wish, record))
}

/// Tries the recorded build first, unless the wish names one. Returns the decision and the wish that it answers.
fn decide_with_record(
    situation: &Situation,
    mut wish: Wish,
    recorded: Option<NamedTorch>,
    cache: &Cache,
    may_reuse: bool,
) -> anyhow::Result<(Decision, Wish)> {
    if let Some(mut recorded) = recorded.filter(|_| wish.named_torch.is_none()) {
        let wants_cuda = wish.backend.accepts(Backend::Cuda)
            && (wish.backend.demands_gpu() || wish.knows_a_gpu());
        recorded
            .variant
            .take_if(|variant| (variant != "cpu") != wants_cuda);
        let mut with_record = Wish {
            named_torch: Some(recorded),
            follows_record: true,
            ..wish.clone()
        };
        let decision = super::decide(situation, &mut with_record, cache, may_reuse)?;
        // What only this machine lacks, such as a compiler, is no reason to move everyone to another build.
        let rules_it_out = |(_, incompatibility): &(_, Incompatibility)| {
            situation.conditions.are_named
                && matches!(
                    incompatibility,
                    Incompatibility::Gpu(..) | Incompatibility::Driver(_)
                )
        };
        if decision.choice.is_some() || !decision.passed_over.iter().all(rules_it_out) {
            return Ok((decision, with_record));
        }
    }
    let decision = super::decide(situation, &mut wish, cache, may_reuse)?;
    Ok((decision, wish))
}

/// Returns the name to record for a choice. It is `None` if a GPU is named but the build has no CUDA, as on macOS.
fn build_to_record(choice: &Choice, situation: &Situation, wish: &Wish) -> Option<NamedTorch> {
    let variant = match situation.committed.backend.accepts(Backend::Cuda) {
        true => choice.cuda().map(|cuda| catalog::variant_name(Some(cuda))),
        false => wish.named_variant().map(str::to_owned),
    };
    (variant.is_some() || situation.settings.gpus.is_empty()).then(|| NamedTorch {
        release: choice.release.clone(),
        variant,
    })
}
