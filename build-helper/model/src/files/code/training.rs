//! Finds the code whose results differ between training and evaluation.

use std::collections::HashSet;

use super::expression::{Call, Expression};
use super::outline::{Class, Function, Location, Outline};

/// Finds the first call whose arguments hard-code training mode, as tracing a model in that mode leaves them.
pub fn traced<'a>(outline: &Outline<'a>) -> Option<(&'a str, Location)> {
    outline.all_functions().find_map(|function| {
        let mut found = None;
        function.walk(&mut |expression| {
            if let (Expression::Call(call), None) = (expression, found)
                && let Some(("aten", name)) = call.operator()
                && is_in_training(name, call)
            {
                let (source, offset) = (function.source, call.offset);
                found = Some((name, Location { source, offset }));
            }
        });
        found
    })
}

fn is_in_training(name: &str, call: &Call) -> bool {
    let word = |index: usize| call.arguments.get(index).and_then(Expression::word);
    let is_rate = |index: usize| rate(word(index)).is_some_and(|rate| rate > 0.0);
    let has_rate_then_true =
        || (0..call.arguments.len()).any(|index| is_rate(index) && word(index + 1) == Some("True"));
    match name.trim_end_matches('_') {
        // Without running statistics, evaluation uses those of the batch too.
        "batch_norm" | "instance_norm" => word(5) == Some("True") && word(3) != Some("None"),
        "scaled_dot_product_attention" => is_rate(4),
        "lstm" | "gru" | "rnn_tanh" | "rnn_relu" | "rrelu" => has_rate_then_true(),
        name => name.ends_with("dropout") && has_rate_then_true(),
    }
}

/// Parses a float literal, which saved code always writes with a point or an exponent.
fn rate(word: Option<&str>) -> Option<f64> {
    word.filter(|word| word.contains(['.', 'e']))?.parse().ok()
}

/// Whether the `training` flag changes the results of a module of this class.
pub(crate) fn depends_on_training_flag(name: &str, class: &Class) -> bool {
    if let Some(kind) = class.attributes.get("running_mean") {
        return kind.mentions("Tensor") && class.methods.values().any(|method| uses(method).any);
    }
    // PyTorch's own layers branch on the flag only to choose a faster path.
    let is_pytorchs = name.starts_with("__torch__.torch.nn.");
    let mut all = class.methods.values().map(uses);
    all.any(|uses| uses.passed_on || uses.read_directly && !is_pytorchs)
}

/// How a method uses the `training` flag.
struct Uses {
    any: bool,
    /// Whether the method passes the flag to a call that has no rate of zero among its arguments.
    passed_on: bool,
    /// Whether the method reads the flag other than as an argument.
    read_directly: bool,
}

fn uses(method: &Function) -> Uses {
    let mut variables = HashSet::new();
    let (mut reads, mut as_argument, mut passed_on) = (0, 0, false);
    for statement in &method.body {
        let is_flag = |expression: &Expression| match expression {
            Expression::Word(word) => word.ends_with(".training") || variables.contains(word),
            Expression::Member(_, name) => *name == "training",
            _ => false,
        };
        if let ([target], true) = (&statement.targets[..], is_flag(&statement.value)) {
            variables.insert(*target);
            continue;
        }
        statement.value.walk(&mut |expression| {
            reads += usize::from(is_flag(expression));
            let Expression::Call(call) = expression else {
                return;
            };
            let arguments = || call.arguments.iter();
            let count = arguments().filter(|argument| is_flag(argument)).count();
            // A call with the flag as its only argument is a test, such as `torch.__not__(training)`.
            if count > 0 && call.arguments.len() > 1 {
                as_argument += count;
                passed_on |= arguments().all(|argument| rate(argument.word()) != Some(0.0));
            }
        });
    }
    Uses {
        any: reads > 0,
        passed_on,
        read_directly: reads > as_argument,
    }
}
