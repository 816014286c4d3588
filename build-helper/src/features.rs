//! Refuses a build that asks for a part of the guard that its Cargo features leave out.

use torch_link_guard_core::settings::choices::Trial;
use torch_link_guard_core::settings::messages::FeatureOff;
use torch_link_guard_core::settings::origin::Origin;
use torch_link_guard_core::settings::{Settings, TRIAL};
use torch_link_guard_loader::platform::Os;

/// The features that a build can ask for, each with whether it is on.
const FEATURES: [(&str, bool); 3] = [
    ("cross", cfg!(feature = "cross")),
    ("model", cfg!(feature = "model")),
    ("trial", cfg!(feature = "trial")),
];

pub fn check(settings: &Settings, target: Os) -> Result<(), FeatureOff> {
    let mut needed = needed(settings, target);
    needed
        .find(|need| FEATURES.contains(&(need.feature, false)))
        .map_or(Ok(()), Err)
}

/// Lists the features that the build needs, each as the problem to report if it is off.
fn needed(settings: &Settings, target: Os) -> impl Iterator<Item = FeatureOff> {
    let asks_for_trial = settings.trial != Trial::Off && settings.origin(&TRIAL) != Origin::Default;
    [
        (
            target != Os::HOST,
            "cross",
            "a build for another operating system",
        ),
        (!settings.models.is_empty(), "model", "checking a model"),
        (asks_for_trial, "trial", "the trial"),
    ]
    .into_iter()
    .filter_map(|(is_needed, feature, purpose)| {
        is_needed.then_some(FeatureOff { feature, purpose })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_build_for_another_system_needs_cross() {
        for target in Os::ALL {
            let settings = Settings::default();
            let features = Vec::from_iter(needed(&settings, target).map(|need| need.feature));
            let expected: &[&str] = if target == Os::HOST { &[] } else { &["cross"] };
            assert_eq!(features, expected);
        }
    }
}
