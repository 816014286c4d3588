//! Where each operator leaves its result, and which of its arguments must share a device.
//!
//! The inputs and the weights are on the program's device. A tensor that the code puts on the CPU
//! does harm only where it meets one of those: lengths, indices, scalars and results do not.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::outline::{Class, Function, Location};

/// Their results are no tensors, or have no axes.
const GIVE_NUMBERS: &[&str] = &[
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
/// With no other argument, their results have no axes.
const REDUCE: &[&str] = &["all", "any", "max", "mean", "min", "prod", "sum"];
/// They take their second argument from any device.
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

#[derive(Clone)]
pub enum Value<'a> {
    /// A number, a tensor without axes, or anything unknown.
    Plain,
    /// A tensor on the program's device.
    Own,
    /// The device of such a tensor, or an answer about it.
    OwnDevice,
    Device(Rc<str>),
    /// A tensor that was put on the CPU there.
    OnCpu(Location),
    Items(Rc<[Value<'a>]>),
    Module(&'a Class<'a>),
    Method(&'a Class<'a>, &'a Function<'a>),
    Function(&'a Function<'a>),
}

#[derive(Default)]
pub(crate) struct Placement {
    /// Each device that matters, with the first call that puts a tensor there.
    pub found: BTreeMap<String, Location>,
    /// Within a branch on the device, the code knows what it is doing.
    pub is_in_branch: bool,
    /// The work done so far.
    pub steps: usize,
}

impl<'a> Value<'a> {
    /// Tuples in tuples are followed one level down, so that a chain of them cannot grow without bound.
    pub fn items(values: impl Iterator<Item = Self>) -> Self {
        let is_flat = |inner: &[Self]| {
            inner.len() <= 64 && !inner.iter().any(|value| matches!(value, Self::Items(_)))
        };
        let kept = values.map(|value| match value {
            Self::Items(inner) if !is_flat(&inner) => Self::Plain,
            other => other,
        });
        Self::Items(kept.collect())
    }
}

impl Placement {
    /// The result of an operator that is called at `location`.
    pub fn apply<'a>(
        &mut self,
        name: &str,
        arguments: &[Value<'a>],
        location: Location,
    ) -> Value<'a> {
        let is_device = |value: &&Value| matches!(value, Value::OwnDevice | Value::Device(_));
        let in_place = name.strip_suffix('_').unwrap_or(name);
        match (arguments.iter().find(is_device), arguments) {
            _ if GIVE_NUMBERS.contains(&name) => Value::Plain,
            (Some(_), _) if COMPARE.contains(&name) => {
                let asks = arguments
                    .iter()
                    .any(|value| matches!(value, Value::OwnDevice));
                if asks { Value::OwnDevice } else { Value::Plain }
            }
            (Some(Value::Device(device)), _) if &**device == "cpu" => {
                if has_no_axes(name, arguments) {
                    Value::Plain
                } else {
                    Value::OnCpu(location)
                }
            }
            (Some(Value::Device(device)), _) => {
                self.found.entry(device.to_string()).or_insert(location);
                Value::Own
            }
            (Some(_), _) => Value::Own,
            (None, [_, other @ (Value::Own | Value::OnCpu(_)), ..])
                if matches!(name, "to" | "type_as") =>
            {
                other.clone()
            }
            // An element of lengths or of a shape has no axes.
            (None, [Value::OnCpu(_), ..]) if matches!(name, "select" | "unbind") => Value::Plain,
            (None, [Value::OnCpu(_)]) if REDUCE.contains(&name) => Value::Plain,
            (None, [first, _, rest @ ..]) if ACCEPT_SECOND.contains(&in_place) => {
                self.meet([first].into_iter().chain(rest))
            }
            (None, _) => self.meet(arguments.iter()),
        }
    }

    /// The result of an operator that needs all these on one device.
    fn meet<'a: 'v, 'v>(&mut self, arguments: impl Iterator<Item = &'v Value<'a>>) -> Value<'a> {
        let (mut has_own, mut on_cpu) = (false, None);
        for argument in arguments {
            let values = match argument {
                Value::Items(items) => items,
                single => std::slice::from_ref(single),
            };
            self.steps += values.len();
            for value in values {
                match value {
                    Value::Own => has_own = true,
                    Value::OnCpu(location) => on_cpu = on_cpu.or(Some(*location)),
                    _ => {}
                }
            }
        }
        if let Some(location) = on_cpu.filter(|_| has_own && !self.is_in_branch) {
            self.found.entry("cpu".to_owned()).or_insert(location);
        }
        match on_cpu {
            _ if has_own => Value::Own,
            Some(location) => Value::OnCpu(location),
            None => Value::Plain,
        }
    }
}

/// A tensor also stands for a list or a tuple of its like.
pub fn item<'a>(whole: &Value<'a>, index: Option<usize>) -> Value<'a> {
    match whole {
        Value::Items(items) => index
            .and_then(|index| items.get(index))
            .cloned()
            .unwrap_or(Value::Plain),
        Value::Own | Value::OnCpu(_) => whole.clone(),
        _ => Value::Plain,
    }
}

/// The result of a `prim` operator, most of which ask for a property.
pub fn about<'a>(name: &str, subject: Option<&Value<'a>>) -> Value<'a> {
    match (name, subject) {
        ("device", Some(Value::OnCpu(_))) => Value::Device("cpu".into()),
        ("device" | "is_cuda" | "is_cpu" | "is_mps" | "is_xpu", Some(Value::Own))
        | (_, Some(Value::OwnDevice)) => Value::OwnDevice,
        ("data", Some(tensor)) => tensor.clone(),
        _ => Value::Plain,
    }
}

/// Whether an operator that is given a device makes a tensor without axes, which mixes with any.
fn has_no_axes(name: &str, arguments: &[Value]) -> bool {
    let sizes = arguments.get(usize::from(name.starts_with("new_")));
    match sizes {
        Some(Value::Items(sizes)) => sizes.is_empty(),
        Some(Value::Plain) => {
            name.ends_with("_like")
                || matches!(name, "to" | "tensor" | "as_tensor" | "scalar_tensor")
        }
        _ => false,
    }
}
