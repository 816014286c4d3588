//! Puts together all that a model's code tells.

use std::collections::{BTreeMap, BTreeSet};

use super::outline::{Class, Location, Outline, Source};
use super::{devices, operators, training};
use crate::content::{Flaw, NamedDevice, Place, Script, Training};

const LONGEST_CODE: u64 = 8 << 20;
/// Finding a place means reading a whole file of debug records.
const MOST_PLACES: usize = 4;
/// What `optimize_for_inference` leaves in the code, without the value that it stands for. No library provides it.
const UNSAVED_CONSTANT: &str = "ConstantMKLDNNTensor";

/// What a file holds beside the code. Each function is called only when its answer is needed.
pub struct Saved<'a> {
    pub top_class: Option<String>,
    pub classes_in_training: &'a dyn Fn() -> BTreeSet<String>,
    pub constants_with_axes: &'a dyn Fn() -> Vec<bool>,
    pub place_of: &'a dyn Fn(Location) -> Option<Place>,
}

pub(crate) fn require_within_limit(sizes: impl Iterator<Item = u64>) -> Result<(), Flaw> {
    match sizes.fold(0, u64::saturating_add) <= LONGEST_CODE {
        true => Ok(()),
        false => Err(Flaw::PastLimit(format!(
            "{} MiB of code",
            LONGEST_CODE >> 20
        ))),
    }
}

pub fn examine(sources: &[Source], saved: &Saved) -> Result<Script, Flaw> {
    let outline = Outline::new(sources)?;
    let top = saved.top_class.as_ref().map(|name| {
        let missing = || Flaw::damaged(format_args!("the code of its class {name} is missing"));
        outline.classes.get(name).ok_or_else(missing)
    });
    let top = top.transpose()?;

    let (mut used, mut placed) = (operators::used(&outline), BTreeSet::new());
    used.retain(|(operator, _)| operator.name != UNSAVED_CONSTANT);
    for (operator, location) in &mut used {
        if let Some(location) =
            location.filter(|_| !operator.is_built_in() && placed.len() < MOST_PLACES)
            && placed.insert(operator.namespace.clone())
        {
            operator.place = (saved.place_of)(location);
        }
    }
    let mut named = top.map_or_else(BTreeMap::new, |top| {
        devices::named(&outline, top, saved.constants_with_axes)
    });
    // Such a model runs on the CPU in any case.
    if used
        .iter()
        .any(|(operator, _)| operator.namespace == "quantized")
    {
        named.remove("cpu");
    }
    let device = |(name, location)| NamedDevice {
        name,
        place: (saved.place_of)(location),
    };
    Ok(Script {
        format: None,
        operators: operators::within_limit(used.into_iter().map(|(operator, _)| operator))?,
        instead_of_forward: top.and_then(instead_of_forward),
        weights_device: None,
        training: training_of(&outline, saved),
        devices: named.into_iter().take(MOST_PLACES).map(device).collect(),
    })
}

fn instead_of_forward(top: &Class) -> Option<Vec<String>> {
    let public = top.methods.keys().filter(|name| !name.starts_with('_'));
    (!top.methods.contains_key("forward")).then(|| public.map(|&name| name.to_owned()).collect())
}

fn training_of(outline: &Outline, saved: &Saved) -> Option<Training> {
    if let Some((name, location)) = training::traced(outline) {
        return Some(Training::Traced(
            name.to_owned(),
            (saved.place_of)(location),
        ));
    }
    let heeds = |name: &String| {
        let class = outline.classes.get(name);
        class.is_some_and(|class| training::heeds_flag(name, class))
    };
    let name = (saved.classes_in_training)().into_iter().find(heeds)?;
    Some(Training::Flag(name.rsplit('.').next()?.to_owned()))
}
