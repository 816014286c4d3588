//! Models on which device each operator leaves its result, and which of its arguments must share a device.
//!
//! The inputs and the weights are on the program's device. A tensor that the code puts on the CPU is a problem only if
//! an operator combines it with one of those. Lengths, indices, scalars and final results are harmless.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::outline::{Class, Function, Location};

/// Operators whose result is not a tensor, or is a tensor without axes.
const RETURN_SCALARS: &[&str] = &[
    "__is__",
    "__isnot__",
    "append",
    "dim",
    "format",
    "is_floating_point",
    "item",
    "len",
    "numel",
    "size",
    "stride",
    "warn",
];
/// Operators that reduce a tensor to one without axes, when they have no other argument.
const REDUCE: &[&str] = &["all", "any", "max", "mean", "min", "prod", "sum"];
/// Operators that accept their second argument from any device.
const ACCEPT_SECOND: &[&str] = &[
    "_index_put_impl",
    "_pack_padded_sequence",
    "_pad_packed_sequence",
    "copy",
    "expand_as",
    "index",
    "index_put",
    "reshape_as",
    "tensor_split",
    "view_as",
];
const COMPARE: &[&str] = &[
    "__and__",
    "__contains__",
    "__not__",
    "__or__",
    "eq",
    "ne",
    "str",
];

/// What is known about a value in the code.
#[derive(Clone)]
pub enum Value<'a> {
    /// A number, a tensor without axes, or anything unknown.
    Unplaced,
    /// A tensor on the program's device.
    OnProgramDevice,
    /// The program's device, or the result of a test of it.
    ProgramDevice,
    /// A hard-coded device.
    Device(Rc<str>),
    /// A tensor that was put on the CPU at this location.
    OnCpu(Location),
    Items(Rc<[Value<'a>]>),
    Module(&'a Class<'a>),
    Method(&'a Class<'a>, &'a Function<'a>),
    Function(&'a Function<'a>),
}

#[derive(Default)]
pub(crate) struct Placement {
    /// Each hard-coded device that can make the model fail, with the first call that puts a tensor there.
    pub found: BTreeMap<String, Location>,
    /// Whether the code is inside a branch that tests the device. Hard-coded devices are taken as deliberate there.
    pub is_in_device_branch: bool,
    /// The work done so far.
    pub steps: usize,
}

impl<'a> Value<'a> {
    /// Builds a tuple. Nested tuples are kept only one level deep, so that a chain of them cannot grow without bound.
    pub fn items(values: impl Iterator<Item = Self>) -> Self {
        let is_flat = |inner: &[Self]| {
            inner.len() <= 64 && !inner.iter().any(|value| matches!(value, Self::Items(_)))
        };
        let kept = values.map(|value| match value {
            Self::Items(inner) if !is_flat(&inner) => Self::Unplaced,
            other => other,
        });
        Self::Items(kept.collect())
    }
}

impl Placement {
    /// Returns the result of an `aten` operator that is called at `location`, and records any device
    /// that it hard-codes.
    pub fn apply<'a>(
        &mut self,
        name: &str,
        arguments: &[Value<'a>],
        location: Location,
    ) -> Value<'a> {
        let is_device = |value: &&Value| matches!(value, Value::ProgramDevice | Value::Device(_));
        let in_place = name.strip_suffix('_').unwrap_or(name);
        match (arguments.iter().find(is_device), arguments) {
            _ if RETURN_SCALARS.contains(&name) => Value::Unplaced,
            (Some(_), _) if COMPARE.contains(&name) => {
                let asks = arguments
                    .iter()
                    .any(|value| matches!(value, Value::ProgramDevice));
                if asks {
                    Value::ProgramDevice
                } else {
                    Value::Unplaced
                }
            }
            (Some(Value::Device(device)), _) if &**device == "cpu" => {
                if has_no_axes(name, arguments) {
                    Value::Unplaced
                } else {
                    Value::OnCpu(location)
                }
            }
            (Some(Value::Device(device)), _) => {
                self.found.entry(device.to_string()).or_insert(location);
                Value::OnProgramDevice
            }
            (Some(_), _) => Value::OnProgramDevice,
            (None, [_, other @ (Value::OnProgramDevice | Value::OnCpu(_)), ..])
                if matches!(name, "to" | "type_as") =>
            {
                other.clone()
            }
            // An element of a tensor of lengths or sizes is a scalar, and libtorch lets a CPU scalar meet any device.
            (None, [Value::OnCpu(_), ..]) if matches!(name, "select" | "unbind") => Value::Unplaced,
            (None, [Value::OnCpu(_)]) if REDUCE.contains(&name) => Value::Unplaced,
            (None, [first, _, rest @ ..]) if ACCEPT_SECOND.contains(&in_place) => {
                self.combine([first].into_iter().chain(rest))
            }
            (None, _) => self.combine(arguments.iter()),
        }
    }

    /// Returns the result of an operator that needs all of `arguments` on one device, and records a CPU
    /// tensor among them.
    fn combine<'a: 'v, 'v>(&mut self, arguments: impl Iterator<Item = &'v Value<'a>>) -> Value<'a> {
        let (mut on_program_device, mut on_cpu) = (false, None);
        for argument in arguments {
            let values = match argument {
                Value::Items(items) => items,
                single => std::slice::from_ref(single),
            };
            self.steps += values.len();
            for value in values {
                match value {
                    Value::OnProgramDevice => on_program_device = true,
                    Value::OnCpu(location) => on_cpu = on_cpu.or(Some(*location)),
                    _ => {}
                }
            }
        }
        if let Some(location) = on_cpu.filter(|_| on_program_device && !self.is_in_device_branch) {
            self.found.entry("cpu".to_owned()).or_insert(location);
        }
        match on_cpu {
            _ if on_program_device => Value::OnProgramDevice,
            Some(location) => Value::OnCpu(location),
            None => Value::Unplaced,
        }
    }
}

/// Returns an item of a list or a tuple. A tensor value also stands for a list or a tuple of such tensors.
pub fn item<'a>(whole: &Value<'a>, index: Option<usize>) -> Value<'a> {
    match whole {
        Value::Items(items) => index
            .and_then(|index| items.get(index))
            .cloned()
            .unwrap_or(Value::Unplaced),
        Value::OnProgramDevice | Value::OnCpu(_) => whole.clone(),
        _ => Value::Unplaced,
    }
}

/// Returns the result of a `prim` operator. Most of these read a property of `subject`.
pub fn apply_prim<'a>(name: &str, subject: Option<&Value<'a>>) -> Value<'a> {
    match (name, subject) {
        ("device", Some(Value::OnCpu(_))) => Value::Device("cpu".into()),
        ("device" | "is_cuda" | "is_cpu" | "is_mps" | "is_xpu", Some(Value::OnProgramDevice))
        | (_, Some(Value::ProgramDevice)) => Value::ProgramDevice,
        ("data", Some(tensor)) => tensor.clone(),
        _ => Value::Unplaced,
    }
}

/// Whether an operator with a device argument makes a tensor without axes, which can be combined with
/// one on any device.
fn has_no_axes(name: &str, arguments: &[Value]) -> bool {
    let sizes = arguments.get(usize::from(name.starts_with("new_")));
    match sizes {
        Some(Value::Items(sizes)) => sizes.is_empty(),
        Some(Value::Unplaced) => {
            name.ends_with("_like")
                || matches!(name, "to" | "tensor" | "as_tensor" | "scalar_tensor")
        }
        _ => false,
    }
}
