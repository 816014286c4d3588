//! The operators and C++ classes that a model's code uses.

use std::collections::BTreeMap;

use super::expression::Expression;
use super::outline::{Location, Outline};
use crate::content::{ModelError, Operator};

/// The most distinct operators in a model. libtorch has about 2,000.
const MOST_OPERATORS: usize = 4096;
/// The most operators outside `aten` and `prim`. Each of these is searched for in libraries.
const MOST_CUSTOM: usize = 512;
const CLASS_PREFIX: &str = "__torch__.torch.classes.";

pub(crate) fn within_limit(
    operators: impl Iterator<Item = Operator>,
) -> Result<Vec<Operator>, ModelError> {
    let all: Vec<Operator> = operators.take(MOST_OPERATORS + 1).collect();
    let custom = all.iter().filter(|operator| !operator.is_built_in());
    if all.len() > MOST_OPERATORS {
        return Err(ModelError::PastLimit(format!(
            "{MOST_OPERATORS} different operators"
        )));
    } else if custom.count() > MOST_CUSTOM {
        return Err(ModelError::PastLimit(format!(
            "{MOST_CUSTOM} operators outside aten and prim"
        )));
    }
    Ok(all)
}

/// Returns the operators and classes that the code uses, each with the location of its first call.
pub fn used<'a>(outline: &Outline<'a>) -> Vec<(Operator, Option<Location>)> {
    let mut found = BTreeMap::new();
    let mut note = |expression: &Expression<'a>, source: Option<usize>| {
        let ((namespace, name), call) = match expression {
            Expression::Call(call) => (call.operator()?, Some(call)),
            other => (
                other.word()?.strip_prefix(CLASS_PREFIX)?.split_once('.')?,
                None,
            ),
        };
        let name = name.split('.').next().filter(|name| !name.is_empty())?;
        let (operator, _) = found
            .entry((namespace, name, call.is_none()))
            .or_insert_with(|| {
                let operator = Operator {
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                    is_class: call.is_none(),
                    ..Operator::default()
                };
                let location = source.zip(call).map(|(source, call)| Location {
                    source,
                    offset: call.offset,
                });
                (operator, location)
            });
        operator
            .keywords
            .extend(call?.keywords.iter().map(|&keyword| keyword.to_owned()));
        Some(())
    };
    for function in outline.all_functions() {
        function.walk(&mut |expression| _ = note(expression, Some(function.source)));
        for (_, kind) in &function.parameters {
            kind.walk(&mut |expression| _ = note(expression, None));
        }
    }
    for kind in outline
        .classes
        .values()
        .flat_map(|class| class.attributes.values())
    {
        kind.walk(&mut |expression| _ = note(expression, None));
    }
    found.into_values().collect()
}
