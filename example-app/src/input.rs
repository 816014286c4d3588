//! The fixed inputs that models are run on.

use anyhow::ensure;
use tch::{Device, Kind, Tensor};

pub type Shape = Vec<i64>;

/// A batch of one small image.
pub const BATCH: &[i64] = &[1, 3, 32, 32];

pub fn parse_shape(text: &str) -> Result<Shape, &'static str> {
    text.split(',')
        .map(|size| size.parse().ok().filter(|&size| size > 0))
        .collect::<Option<_>>()
        .ok_or("a shape is positive sizes with commas between them, such as 1,3,32,32")
}

/// A tensor whose values run evenly from -1 to 1.
pub fn tensor(shape: &[i64], device: Device) -> anyhow::Result<Tensor> {
    let count = shape
        .iter()
        .fold(1_i64, |count, &size| count.saturating_mul(size));
    ensure!(
        count <= 1 << 28,
        "an input of shape {shape:?} would take more than 1 GiB"
    );
    // Made on the CPU, so that every device gets the same bits.
    let values = Tensor::f_linspace(-1.0, 1.0, count, (Kind::Float, Device::Cpu))?;
    Ok(values.f_reshape(shape)?.f_to_device(device)?)
}
