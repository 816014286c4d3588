//! Loads a model onto the GPU, runs it, and compares the result with the CPU's.

mod archive;
mod built_in;
mod device;
mod input;
mod libtorch_error;
mod output;
mod package;
mod signature;
mod torchscript;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use device::{Choice, NoGpu};
use input::Shape;
use tch::{Device, Tensor};

/// Runs a TorchScript model or an AOTInductor package on a fixed input.
#[derive(Parser)]
#[command(
    after_help = "Exit status: 0 ran, 1 failed, 2 usage, 3 CUDA backend not linked, 4 no driver or GPU."
)]
struct Arguments {
    /// A TorchScript file or an AOTInductor package; without one, a small convolutional network is made
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "auto")]
    device: Choice,
    /// The shape of an input, which runs evenly from -1 to 1; repeat it for each input [usually: 1,3,32,32]
    #[arg(long = "shape", value_name = "SHAPE", value_parser = input::parse_shape)]
    shapes: Vec<Shape>,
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
    match &arguments.model {
        Some(path) if archive::is_package(path) => run_package(path, arguments),
        Some(path) => run_torchscript(path, arguments),
        None => {
            let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
            let shape = arguments.shapes.first().map_or(input::BATCH, Vec::as_slice);
            let path = built_in::make(folder.path(), &input::tensor(shape, Device::Cpu)?)?;
            run_torchscript(&path, arguments)
        }
    }
}

fn run_torchscript(path: &Path, arguments: &Arguments) -> anyhow::Result<()> {
    let (device, description) = device::choose(arguments.device)?;
    println!("device        {description}");
    let outputs = torchscript::run(path, &arguments.shapes, device)?;
    print_results(&outputs)?;
    let on_cpu = torchscript::run(path, &arguments.shapes, Device::Cpu)?;
    println!("difference    {}", output::compare(&outputs, &on_cpu)?);
    Ok(())
}

/// A package runs on one device, so there is nothing to compare its result with.
fn run_package(path: &Path, arguments: &Arguments) -> anyhow::Result<()> {
    let compiled_for = package::compiled_for(path)?;
    let (device, description) = device::choose_for_package(arguments.device, &compiled_for)?;
    println!("device        {description}");
    print_results(&package::run(path, &arguments.shapes, device)?)
}

fn print_results(outputs: &[Tensor]) -> anyhow::Result<()> {
    if outputs.is_empty() {
        println!("result        no tensors or numbers");
    }
    for tensor in outputs {
        println!("result        {}", output::describe(tensor)?);
    }
    Ok(())
}
