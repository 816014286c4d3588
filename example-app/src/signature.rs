//! Finds out what a TorchScript model's `forward` takes, and makes arguments for it.

use std::fmt::{self, Display};

use anyhow::{anyhow, bail, ensure};
use tch::{CModule, Device, IValue};

use crate::input::{self, Shape};
use crate::libtorch_error;

/// The parameters after `self`, as libtorch writes them: `Tensor[] images`, `float scale=1.`.
pub struct Signature(Vec<String>);

impl Signature {
    /// tch cannot ask for a signature, but libtorch quotes it when it refuses too many arguments.
    pub fn of(model: &CModule) -> anyhow::Result<Self> {
        let Err(refusal) = model.forward_is(&[&IValue::None; 256]) else {
            bail!("the model's forward has no signature");
        };
        let refusal = refusal.to_string();
        let (_, declaration) = refusal.split_once("Declaration: forward(").ok_or_else(|| {
            anyhow!(
                "the model cannot be called: {}",
                libtorch_error::gist(&refusal)
            )
        })?;
        Ok(Self::parse(declaration))
    }

    /// Splits at the commas outside brackets, up to the bracket that ends the parameters.
    fn parse(declaration: &str) -> Self {
        let (mut parameters, mut start, mut depth) = (Vec::new(), 0, 0);
        for (index, character) in declaration.char_indices() {
            if depth == 0 && matches!(character, ',' | ')') {
                parameters.push(declaration[start..index].trim().to_owned());
                start = index + 1;
            }
            match character {
                ')' if depth == 0 => break,
                '(' | '[' => depth += 1,
                ')' | ']' => depth -= 1,
                _ => {}
            }
        }
        Self(parameters.into_iter().skip(1).collect())
    }

    /// An argument for the first parameter, and for each other that has a shape or no default.
    pub fn arguments(&self, shapes: &[Shape], device: Device) -> anyhow::Result<Vec<IValue>> {
        ensure!(
            shapes.len() <= self.0.len(),
            "there are more shapes than {self} has parameters"
        );
        let mut arguments = Vec::new();
        for (index, parameter) in self.0.iter().enumerate() {
            let shape = shapes.get(index);
            let (declared, default) = parameter.split_once('=').unzip();
            if index > 0 && shape.is_none() && default.is_some() {
                break;
            }
            let (kind, name) = declared
                .unwrap_or(parameter)
                .rsplit_once(' ')
                .unwrap_or_default();
            let tensor = |usual| input::tensor(shape.map_or(usual, Vec::as_slice), device);
            // The shapes and names are those of torchvision's detection models and box operators.
            arguments.push(match (kind.trim_end_matches('?'), name) {
                ("Tensor[]", _) => IValue::TensorList(vec![tensor(&input::BATCH[1..])?]),
                ("Tensor", "boxes") => IValue::Tensor(tensor(&[8, 4])?),
                ("Tensor", "scores") => IValue::Tensor(tensor(&[8])?),
                ("Tensor" | "Any", _) => IValue::Tensor(tensor(input::BATCH)?),
                _ => bail!(
                    "this example makes only tensors and lists of them, and so cannot call {self}"
                ),
            });
        }
        Ok(arguments)
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "forward({})", self.0.join(", "))
    }
}
