//! Follows tensors through a model's code, to find the hard-coded devices that can make the model fail.

use std::collections::{BTreeMap, HashMap};

use super::expression::{Call, Expression};
use super::outline::{Class, Function, Location, Outline};
use super::placement::{Placement, Value, apply_prim, item};

const MOST_STEPS: usize = 2_000_000;
const DEEPEST: usize = 256;

struct Frame<'a> {
    source: usize,
    variables: HashMap<&'a str, Value<'a>>,
}

struct Flow<'a> {
    outline: &'a Outline<'a>,
    constants_with_axes: Vec<bool>,
    placement: Placement,
    depth: usize,
}

/// Returns each hard-coded device that can make the model fail, with the first location that names it.
pub fn hard_coded<'a>(
    outline: &'a Outline<'a>,
    top: &'a Class<'a>,
    constants_with_axes: &dyn Fn() -> Vec<bool>,
) -> BTreeMap<String, Location> {
    let mut everywhere = BTreeMap::new();
    for function in outline.all_functions() {
        function.walk(&mut |expression| {
            if let Expression::Call(call) = expression
                && let Some(name) = device_in(call)
            {
                let (source, offset) = (function.source, call.offset);
                everywhere
                    .entry(name)
                    .or_insert(Location { source, offset });
            }
        });
    }
    if everywhere.is_empty() {
        return everywhere;
    }
    let mut flow = Flow {
        outline,
        constants_with_axes: constants_with_axes(),
        placement: Placement::default(),
        depth: 0,
    };
    for (_, method) in top
        .methods
        .iter()
        .filter(|(name, _)| !name.starts_with('_'))
    {
        let kinds = method.parameters.iter().skip(1);
        let inputs = kinds.map(|(_, kind)| flow.of_type(kind));
        flow.run(
            method,
            [Value::Module(top)].into_iter().chain(inputs).collect(),
        );
    }
    // If the code could not be followed to its end, no device is known to be harmless.
    if flow.placement.steps > MOST_STEPS {
        everywhere
    } else {
        flow.placement.found
    }
}

fn device_in(call: &Call) -> Option<String> {
    match (call.callee.word()?, &call.arguments[..]) {
        ("torch.device", [Expression::Text(name)]) => Some((*name).to_owned()),
        ("torch.device", [Expression::Text(name), Expression::Word(index)]) => {
            Some(format!("{name}:{}", index.parse::<u32>().ok()?))
        }
        ("torch.cpu", [_]) => Some("cpu".to_owned()),
        ("torch.cuda", [_]) => Some("cuda".to_owned()),
        _ => None,
    }
}

impl<'a> Flow<'a> {
    fn of_type(&self, kind: &Expression) -> Value<'a> {
        match kind.word().and_then(|name| self.outline.classes.get(name)) {
            Some(class) => Value::Module(class),
            None if kind.mentions("Tensor") => Value::OnProgramDevice,
            None => Value::Unplaced,
        }
    }

    fn run(&mut self, function: &'a Function<'a>, arguments: Vec<Value<'a>>) -> Value<'a> {
        let names = function.parameters.iter().map(|&(name, _)| name);
        let mut frame = Frame {
            source: function.source,
            variables: names.zip(arguments).collect(),
        };
        let (was_in_branch, mut branch, mut result) =
            (self.placement.is_in_device_branch, None, Value::Unplaced);
        for statement in &function.body {
            let is_inside = |&indent: &usize| {
                statement.indent > indent
                    || statement.indent == indent && statement.keyword == "else"
            };
            branch = branch.filter(is_inside);
            self.placement.is_in_device_branch = was_in_branch || branch.is_some();
            match (
                statement.keyword,
                &statement.targets[..],
                self.evaluate(&statement.value, &frame),
            ) {
                _ if self.placement.steps > MOST_STEPS => break,
                ("if", _, Value::ProgramDevice) => branch = branch.or(Some(statement.indent)),
                ("return", _, value) => result = value,
                (_, [target], value) => _ = frame.variables.insert(target, value),
                (_, targets, value) => {
                    self.placement.steps += targets.len();
                    let items = targets.iter().enumerate();
                    frame
                        .variables
                        .extend(items.map(|(index, &target)| (target, item(&value, Some(index)))));
                }
            }
        }
        self.placement.is_in_device_branch = was_in_branch;
        result
    }

    fn evaluate(&mut self, expression: &'a Expression<'a>, frame: &Frame<'a>) -> Value<'a> {
        self.placement.steps += if self.depth > DEEPEST { MOST_STEPS } else { 1 };
        if self.placement.steps > MOST_STEPS {
            self.placement.steps = MOST_STEPS + 1;
            return Value::Unplaced;
        }
        self.depth += 1;
        let value = match expression {
            Expression::Word(word) => self.word(word, frame),
            Expression::Text(_) => Value::Unplaced,
            Expression::Call(call) => self.call(call, frame),
            Expression::Member(owner, name) => {
                let owner = self.evaluate(owner, frame);
                self.member(&owner, name)
            }
            Expression::Index(owner, indices) => {
                let index = indices.first().and_then(|index| index.word()?.parse().ok());
                item(&self.evaluate(owner, frame), index)
            }
            Expression::Items(items) => {
                Value::items(items.iter().map(|item| self.evaluate(item, frame)))
            }
        };
        self.depth -= 1;
        value
    }

    fn word(&self, word: &str, frame: &Frame<'a>) -> Value<'a> {
        if let Some(number) = word.strip_prefix("CONSTANTS.c") {
            let has_axes = number
                .parse()
                .ok()
                .and_then(|index: usize| self.constants_with_axes.get(index));
            return if has_axes == Some(&true) {
                Value::OnProgramDevice
            } else {
                Value::Unplaced
            };
        } else if let Some(function) = self.outline.functions.get(word) {
            return Value::Function(function);
        }
        let mut names = word.split('.');
        let first = names.next().and_then(|name| frame.variables.get(name));
        names.fold(first.cloned().unwrap_or(Value::Unplaced), |owner, name| {
            self.member(&owner, name)
        })
    }

    fn member(&self, owner: &Value<'a>, name: &str) -> Value<'a> {
        let Value::Module(class) = *owner else {
            return Value::Unplaced;
        };
        match (class.methods.get(name), class.attributes.get(name)) {
            (Some(method), _) => Value::Method(class, method),
            (None, Some(kind)) => self.of_type(kind),
            (None, None) => Value::Unplaced,
        }
    }

    fn call(&mut self, call: &'a Call<'a>, frame: &Frame<'a>) -> Value<'a> {
        let arguments = call
            .arguments
            .iter()
            .map(|argument| self.evaluate(argument, frame));
        let mut arguments: Vec<Value> = arguments.collect();
        let location = Location {
            source: frame.source,
            offset: call.offset,
        };
        if let Some(name) = device_in(call) {
            let device = match self.placement.is_in_device_branch {
                true => Value::ProgramDevice,
                false => Value::Device(name.into()),
            };
            return match (call.callee.word(), arguments.swap_remove(0)) {
                (Some("torch.device"), _) => device,
                (_, tensor) => self.placement.apply("to", &[tensor, device], location),
            };
        }
        match (call.operator(), call.callee.word(), &call.arguments[..]) {
            (Some(("prim", name)), ..) => apply_prim(name, arguments.first()),
            // Only a custom operator's own library knows on which devices it wants its arguments.
            (Some((namespace, _)), ..) if namespace != "aten" => {
                arguments.into_iter().next().unwrap_or(Value::Unplaced)
            }
            (Some((_, name)), ..) => self.placement.apply(name, &arguments, location),
            (_, Some("getattr"), [_, Expression::Text(name)]) => self.member(&arguments[0], name),
            (_, Some("annotate" | "unchecked_cast"), [_, _]) => arguments.swap_remove(1),
            _ => match self.evaluate(&call.callee, frame) {
                Value::Function(function) => self.run(function, arguments),
                Value::Method(class, method) => {
                    arguments.insert(0, Value::Module(class));
                    self.run(method, arguments)
                }
                _ => Value::Unplaced,
            },
        }
    }
}
