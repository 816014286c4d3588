//! The model that runs when none is given.

use std::path::{Path, PathBuf};

use anyhow::Context;
use tch::nn::{self, Module};
use tch::{CModule, Device, Tensor};

/// Traces a small convolutional network into a file in `folder`. No Python is needed.
pub fn make(folder: &Path, input: &Tensor) -> anyhow::Result<PathBuf> {
    let (_, channels, _, _) = input
        .size4()
        .context("the built-in model takes a shape like 1,3,32,32")?;
    tch::manual_seed(0);
    let mut weights = nn::VarStore::new(Device::Cpu);
    let network = nn::seq()
        .add(nn::conv2d(
            weights.root() / "conv",
            channels,
            8,
            3,
            nn::ConvConfig {
                padding: 1,
                ..Default::default()
            },
        ))
        .add_fn(|features| features.relu().adaptive_avg_pool2d([1, 1]).flatten(1, -1))
        .add(nn::linear(
            weights.root() / "linear",
            8,
            4,
            Default::default(),
        ));
    // Tracing turns the weights into constants, which must not need gradients.
    weights.freeze();
    let mut forward = |inputs: &[Tensor]| vec![network.forward(&inputs[0])];
    let path = folder.join("convolution.pt");
    CModule::create_by_tracing(
        "Convolution",
        "forward",
        &[input.shallow_clone()],
        &mut forward,
    )?
    .save(&path)?;
    Ok(path)
}
