//! Loads and runs TorchScript models.

use std::path::Path;

use anyhow::{anyhow, ensure};
use tch::{CModule, Device, IValue, Tensor};

use crate::input::Shape;
use crate::signature::Signature;
use crate::{archive, libtorch_error};

/// The model's outputs, on the CPU.
pub fn run(path: &Path, shapes: &[Shape], device: Device) -> anyhow::Result<Vec<Tensor>> {
    let model = load(path, device)?;
    let signature = Signature::of(&model)?;
    let arguments = signature.arguments(shapes, device)?;
    let output = tch::no_grad(|| model.forward_is(&arguments)).map_err(|error| {
        anyhow!(
            "{signature} failed (is --shape right?): {}",
            libtorch_error::gist(&error.to_string())
        )
    })?;
    tensors_in(output)
        .iter()
        .map(|tensor| Ok(tensor.f_to_device(Device::Cpu)?))
        .collect()
}

fn load(path: &Path, device: Device) -> anyhow::Result<CModule> {
    ensure!(path.is_file(), "the model {} is not a file", path.display());
    let mut model =
        CModule::load_on_device(path, device).map_err(|error| match archive::mistake(path) {
            Some(mistake) => anyhow!("{} {mistake}", path.display()),
            None => libtorch_error::explain(path, "cannot be loaded", &error.to_string()),
        })?;
    model.f_set_eval()?;
    Ok(model)
}

/// Every tensor in a nest of tuples, lists and dictionaries. Numbers count as tensors.
fn tensors_in(value: IValue) -> Vec<Tensor> {
    match value {
        IValue::Tensor(tensor) => vec![tensor],
        IValue::TensorList(tensors) => tensors,
        IValue::Bool(value) => vec![value.into()],
        IValue::Int(value) => vec![value.into()],
        IValue::Double(value) => vec![value.into()],
        IValue::BoolList(values) => vec![Tensor::from_slice(&values)],
        IValue::IntList(values) => vec![Tensor::from_slice(&values)],
        IValue::DoubleList(values) => vec![Tensor::from_slice(&values)],
        IValue::Tuple(parts) | IValue::GenericList(parts) => {
            parts.into_iter().flat_map(tensors_in).collect()
        }
        IValue::GenericDict(entries) => entries
            .into_iter()
            .flat_map(|(_, value)| tensors_in(value))
            .collect(),
        _ => Vec::new(),
    }
}
