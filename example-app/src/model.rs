//! Makes, loads and runs TorchScript models.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use tch::nn::{self, Module};
use tch::{CModule, Device, IValue, TchError, Tensor};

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

/// The model's first output, moved to the CPU.
pub fn run(path: &Path, input: &Tensor, device: Device) -> anyhow::Result<Tensor> {
    ensure!(path.is_file(), "the model {} is not a file", path.display());
    let mut model = CModule::load_on_device(path, device).map_err(|error| {
        anyhow!(
            "{} {}",
            path.display(),
            mistake(path).unwrap_or_else(|| format!("cannot be loaded: {}", gist(&error)))
        )
    })?;
    model.f_set_eval()?;
    let input = IValue::Tensor(input.f_to_device(device)?);
    let mut output = tch::no_grad(|| model.forward_is(&[input]))
        .map_err(|error| anyhow!("the model failed (is --shape right?): {}", gist(&error)))?;
    loop {
        output = match output {
            IValue::Tensor(tensor) => return Ok(tensor.f_to_device(Device::Cpu)?),
            IValue::Tuple(mut parts) | IValue::GenericList(mut parts) if !parts.is_empty() => {
                parts.swap_remove(0)
            }
            IValue::TensorList(mut tensors) if !tensors.is_empty() => {
                IValue::Tensor(tensors.swap_remove(0))
            }
            _ => bail!("the model returns no tensor"),
        }
    }
}

/// libtorch's messages come with stack traces.
fn gist(error: &TchError) -> String {
    let text = error.to_string();
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    lines
        .clone()
        .rfind(|line| line.starts_with("RuntimeError"))
        .or(lines.next())
        .unwrap_or_default()
        .to_owned()
}

/// libtorch calls all of these "corrupted". `torch-link-guard doctor --model` looks deeper.
fn mistake(path: &Path) -> Option<String> {
    let (mut file, mut start, mut end) = (File::open(path).ok()?, Vec::new(), Vec::new());
    file.by_ref().take(64).read_to_end(&mut start).ok()?;
    // A zip archive ends with the list of its files.
    file.seek(SeekFrom::Start(
        file.metadata().ok()?.len().saturating_sub(4 << 20),
    ))
    .ok()?;
    file.read_to_end(&mut end).ok()?;
    let lists = |text: &[u8]| end.windows(text.len()).any(|window| window == text);
    let verdict = match () {
        () if start.starts_with(b"version https://git-lfs") => {
            "is a Git LFS pointer: run `git lfs pull`"
        }
        () if !start.starts_with(b"PK") => "is not a TorchScript file",
        () if !lists(b"PK\x05\x06") => "is cut short: download or copy it again",
        () if lists(b"/constants.pkl") => return None,
        () if lists(b"/data.pkl") && !lists(b"/archive_format") => {
            "is a state_dict, not TorchScript: save torch.jit.script(model)"
        }
        () => "is a torch.export or other archive, not TorchScript: save torch.jit.script(model)",
    };
    Some(verdict.to_owned())
}
