//! Describes a model's outputs.

use tch::{Kind, TchError, Tensor};

const SHOWN_VALUES: i64 = 16;

/// The shape and the first values.
pub fn describe(tensor: &Tensor) -> Result<String, TchError> {
    let first = tensor.f_flatten(0, -1)?.f_slice(0, 0, SHOWN_VALUES, 1)?;
    let mut words: Vec<String> = if tensor.f_is_floating_point()? {
        let values = Vec::<f64>::try_from(first.f_to_kind(Kind::Double)?)?;
        values.iter().map(|value| format!("{value:.6}")).collect()
    } else {
        let values = Vec::<i64>::try_from(first.f_to_kind(Kind::Int64)?)?;
        values.iter().map(i64::to_string).collect()
    };
    if words.is_empty() {
        words.push("empty".to_owned());
    } else if tensor.numel() > words.len() {
        words.push("...".to_owned());
    }
    Ok(format!("{:?}: {}", tensor.size(), words.join(" ")))
}

/// How far the outputs lie from those on the CPU.
pub fn compare(outputs: &[Tensor], on_cpu: &[Tensor]) -> Result<String, TchError> {
    // Rounding can change how many boxes a detection model keeps.
    let shapes = |tensors: &[Tensor]| tensors.iter().map(Tensor::size).collect::<Vec<_>>();
    if shapes(outputs) != shapes(on_cpu) {
        return Ok(format!(
            "the CPU result has the shapes {:?}",
            shapes(on_cpu)
        ));
    }
    let mut largest = Tensor::from(0.0);
    for (output, reference) in outputs.iter().zip(on_cpu) {
        if output.numel() > 0 {
            let reference = reference.f_to_kind(Kind::Double)?;
            let difference = output.f_to_kind(Kind::Double)?.f_sub(&reference)?;
            largest = largest.f_maximum(&difference.f_abs()?.f_max()?)?;
        }
    }
    let largest = largest.f_double_value(&[])?;
    Ok(format!("{largest:e} from the CPU result"))
}
