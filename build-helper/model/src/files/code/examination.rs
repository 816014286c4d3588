//! Combines the analyses of a model's code into a [`Script`].

use std::collections::{BTreeMap, BTreeSet};

use super::outline::{Class, Location, Outline, Source};
use super::{devices, operators, training};
use crate::content::{ModelError, NamedDevice, Place, Script, Training};

const LONGEST_CODE: u64 = 8 << 20;
/// The most Python source lines to look up for one purpose. Each lookup reads a whole file of debug records.
const MOST_PLACES: usize = 4;
/// A placeholder that `optimize_for_inference` leaves in the code without its value. No library provides it.
const UNSAVED_CONSTANT: &str = "ConstantMKLDNNTensor";

/// The data that a model file has beside its code. Each function is called only when its answer is needed.
pub struct SavedData<'a> {
    /// The class of the module that was saved.
    pub top_class: Option<String>,
    pub classes_in_training: &'a dyn Fn() -> BTreeSet<String>,
    /// Returns, for each constant, whether it is a tensor with at least one axis.
    pub constants_with_axes: &'a dyn Fn() -> Vec<bool>,
    pub place_of: &'a dyn Fn(Location) -> Option<Place>,
}

pub(crate) fn require_within_limit(sizes: impl Iterator<Item = u64>) -> Result<(), ModelError> {
    match sizes.fold(0, u64::saturating_add) <= LONGEST_CODE {
        true => Ok(()),
        false => Err(ModelError::PastLimit(format!(
            "{} MiB of code",
            LONGEST_CODE >> 20
        ))),
    }
}

pub fn examine(sources: &[Source], saved: &SavedData) -> Result<Script, ModelError> {
    let outline = Outline::new(sources)?;
    let top = saved.top_class.as_ref().map(|name| {
        let missing =
            || ModelError::damaged(format_args!("the code of its class {name} is missing"));
        outline.classes.get(name).ok_or_else(missing)
    });
    let top = top.transpose()?;

    let (mut used, mut located_namespaces) = (operators::used(&outline), BTreeSet::new());
    used.retain(|(operator, _)| operator.name != UNSAVED_CONSTANT);
    for (operator, location) in &mut used {
        if let Some(location) =
            location.filter(|_| !operator.is_built_in() && located_namespaces.len() < MOST_PLACES)
            && located_namespaces.insert(operator.namespace.clone())
        {
            operator.place = (saved.place_of)(location);
        }
    }
    let mut named = top.map_or_else(BTreeMap::new, |top| {
        devices::hard_coded(&outline, top, saved.constants_with_axes)
    });
    // A quantized model runs on the CPU in any case.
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
        instead_of_forward: top.and_then(methods_without_forward),
        weights_device: None,
        training: training_of(&outline, saved),
        devices: named.into_iter().take(MOST_PLACES).map(device).collect(),
    })
}

fn methods_without_forward(top: &Class) -> Option<Vec<String>> {
    let public = top.methods.keys().filter(|name| !name.starts_with('_'));
    (!top.methods.contains_key("forward")).then(|| public.map(|&name| name.to_owned()).collect())
}

fn training_of(outline: &Outline, saved: &SavedData) -> Option<Training> {
    if let Some((name, location)) = training::traced(outline) {
        return Some(Training::Traced(
            name.to_owned(),
            (saved.place_of)(location),
        ));
    }
    let depends_on_flag = |name: &String| {
        let class = outline.classes.get(name);
        class.is_some_and(|class| training::depends_on_training_flag(name, class))
    };
    let name = (saved.classes_in_training)()
        .into_iter()
        .find(depends_on_flag)?;
    Some(Training::Flag(name.rsplit('.').next()?.to_owned()))
}
