//! Reads a TorchScript zip archive.

use std::borrow::Cow;

use crate::content::{ModelError, Script};
use crate::files::archive::{Archive, Entry};
use crate::files::code::{Location, SavedData, Source};
use crate::files::pickle::Value;
use crate::files::{code, pickle, places};

pub fn script(archive: &Archive) -> Result<Script, ModelError> {
    let contents = |name: &str| archive.entry(name).map(|entry| archive.contents(entry));
    let version = contents(".data/version")
        .or_else(|| contents("version"))
        .ok_or_else(|| ModelError::damaged("it has no `version` record"))??;
    let format = String::from_utf8_lossy(&version[..version.len().min(32)])
        .split_whitespace()
        .next()
        .and_then(|number| number.parse().ok())
        .ok_or_else(|| ModelError::damaged("its `version` record holds no number"))?;

    let files: Vec<&Entry> = archive
        .with_prefix("code/")
        .filter(|entry| entry.name.ends_with(".py"))
        .collect();
    code::require_within_limit(files.iter().map(|entry| entry.size))?;
    let texts: Vec<Cow<[u8]>> = files
        .iter()
        .map(|entry| archive.contents(entry))
        .collect::<Result<_, _>>()?;
    let sources = std::iter::zip(&files, &texts).map(|(entry, text)| {
        let name = &entry.name["code/".len()..entry.name.len() - ".py".len()];
        Source::new(name.replace('/', "."), text)
    });
    let data = contents("data.pkl").transpose()?.unwrap_or_default();
    let constants = contents("constants.pkl")
        .and_then(Result::ok)
        .unwrap_or_default();
    let place_of = |location: Location| {
        let records = contents(&format!("{}.debug_pkl", files[location.source].name))?;
        places::place_of(&records.ok()?, location.offset)
    };
    let saved = SavedData {
        top_class: pickle::top_class(&data),
        classes_in_training: &|| pickle::classes_in_training(&data),
        constants_with_axes: &|| constants_with_axes(&constants),
        place_of: &place_of,
    };
    Ok(Script {
        format: Some(format),
        weights_device: pickle::gpu_of_storages(&data)
            .or_else(|| pickle::gpu_of_storages(&constants)),
        ..code::examine(&Vec::from_iter(sources), &saved)?
    })
}

/// Returns, for each constant, whether it is a tensor with at least one axis. A tensor is pickled as a
/// call with its storage, its offset and its sizes.
fn constants_with_axes(pickle: &[u8]) -> Vec<bool> {
    let stack = pickle::value(pickle).unwrap_or_default();
    let has_axes = |constant: &Value| match constant.items() {
        [Value::Items(..), Value::Number(_), sizes, ..] => !sizes.items().is_empty(),
        _ => false,
    };
    let constants = stack.last().map_or(&[][..], Value::items);
    constants.iter().map(has_axes).collect()
}
