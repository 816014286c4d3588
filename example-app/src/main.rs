//! Loads a TorchScript model onto the GPU, runs it, and compares the result with the CPU's.

mod device;
mod model;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Parser;
use device::{Choice, NoGpu};
use tch::{Device, Kind, Tensor};

/// Runs a TorchScript model on a fixed input.
#[derive(Parser)]
#[command(
    after_help = "Exit status: 0 ran, 1 failed, 2 usage, 3 CUDA backend not linked, 4 no driver or GPU."
)]
struct Arguments {
    /// A TorchScript file; without one, a small convolutional network is made
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "auto")]
    device: Choice,
    /// The shape of the input, which runs evenly from -1 to 1
    #[arg(long, value_delimiter = ',', default_value = "1,3,32,32", value_parser = clap::value_parser!(i64).range(1..))]
    shape: Vec<i64>,
}

fn main() -> ExitCode {
    let Err(error) = run(&Arguments::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::from(error.downcast_ref().map_or(1, NoGpu::exit_status))
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    match include!(env!("TORCH_LINK_GUARD_STARTUP")) {
        Ok(libtorch) => println!("libtorch      {}", libtorch.display()),
        // Most programs would stop here with `?`. This one can go on without the GPU.
        Err(error) if error.is_backend_missing() => println!("libtorch      {error}"),
        Err(error) => return Err(error.into()),
    }
    println!(
        "CUDA backend  {}",
        if tch::utils::has_cudart() {
            "loaded"
        } else {
            "not loaded"
        }
    );
    let (device, description) = device::choose(arguments.device)?;
    println!("device        {description}");

    let input = input(&arguments.shape)?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let path = match &arguments.model {
        Some(path) => path.clone(),
        None => model::make(folder.path(), &input)?,
    };
    let result = model::run(&path, &input, device)?;
    let on_cpu = model::run(&path, &input, Device::Cpu)?;
    let values = Vec::<f64>::try_from(
        result
            .f_flatten(0, -1)?
            .f_slice(0, 0, 16, 1)?
            .f_to_kind(Kind::Double)?,
    )?;
    let shown: Vec<String> = values.iter().map(|value| format!("{value:.6}")).collect();
    println!(
        "result        {:?}: {}{}",
        result.size(),
        shown.join(" "),
        if result.numel() > values.len() {
            " ..."
        } else {
            ""
        }
    );
    println!(
        "difference    {:e} from the CPU result",
        result
            .f_sub(&on_cpu)?
            .f_abs()?
            .f_max()?
            .f_double_value(&[])?
    );
    Ok(())
}

fn input(shape: &[i64]) -> anyhow::Result<Tensor> {
    let count = shape
        .iter()
        .fold(1_i64, |count, &size| count.saturating_mul(size));
    ensure!(
        count <= 1 << 28,
        "an input of shape {shape:?} would take more than 1 GiB"
    );
    Ok(Tensor::f_linspace(-1.0, 1.0, count, (Kind::Float, Device::Cpu))?.f_reshape(shape)?)
}
