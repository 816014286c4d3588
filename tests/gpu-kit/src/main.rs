//! Writes the kit's models into the current folder. On a GPU, each takes the example's input through another
//! part of cuDNN. They are traced here so that building the kit needs no Python.

use tch::{CModule, Device, Kind, TchError, Tensor};

const FLOAT: (Kind, Device) = (Kind::Float, Device::Cpu);

fn weights(shape: &[i64]) -> Tensor {
    Tensor::randn(shape, FLOAT) * 0.1
}

fn save(name: &str, forward: impl Fn(&Tensor) -> Tensor) -> Result<(), TchError> {
    let example = [Tensor::randn([1, 3, 32, 32], FLOAT)];
    let mut traced = |inputs: &[Tensor]| vec![forward(&inputs[0])];
    CModule::create_by_tracing(name, "forward", &example, &mut traced)?.save(format!("{name}.pt"))
}

fn main() -> Result<(), TchError> {
    tch::manual_seed(0);

    let (first, second) = (weights(&[16, 3, 3, 3]), weights(&[8, 16, 3, 3]));
    save("convolution", |image| {
        let convolve = |input: &Tensor, kernel| input.conv2d(kernel, None::<Tensor>, 1, 1, 1, 1);
        convolve(&convolve(image, &first).relu(), &second)
    })?;

    let gates = [&[128, 32][..], &[128, 32], &[128], &[128]].map(weights);
    save("lstm", |image| {
        let steps = image.select(0, 0);
        // Made of the input, since a trace would hold the device of fresh zeros.
        let state = || steps.narrow(0, 0, 1).zeros_like();
        steps
            .lstm(
                &[state(), state()],
                &gates,
                true,
                1,
                0.0,
                false,
                false,
                false,
            )
            .0
    })
}
