//! The classes and functions of a model's code.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::expression::Expression;
use super::tokens::{Line, Token};
use super::{expression, tokens};
use crate::content::ModelError;

pub struct Source<'a> {
    /// The Python module's name, such as `__torch__.torch.nn.functional`.
    module: String,
    text: Cow<'a, str>,
}

impl<'a> Source<'a> {
    pub fn new(module: String, text: &'a [u8]) -> Self {
        let text = String::from_utf8_lossy(text);
        Self { module, text }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// An index into the sources.
    pub source: usize,
    pub offset: usize,
}

/// A model's classes and functions, keyed by their qualified names.
#[derive(Debug, Default)]
pub struct Outline<'a> {
    pub classes: BTreeMap<String, Class<'a>>,
    pub functions: BTreeMap<String, Function<'a>>,
}

#[derive(Debug, Default)]
pub struct Class<'a> {
    /// The type of each attribute.
    pub attributes: BTreeMap<&'a str, Expression<'a>>,
    pub methods: BTreeMap<&'a str, Function<'a>>,
}

#[derive(Debug)]
pub struct Function<'a> {
    pub source: usize,
    /// The name of each parameter, and an expression with its type followed by its default.
    pub parameters: Vec<(&'a str, Expression<'a>)>,
    /// The statements as a flat list. Their indents show the blocks.
    pub body: Vec<Statement<'a>>,
}

#[derive(Debug)]
pub struct Statement<'a> {
    pub indent: usize,
    /// The statement's keyword, such as `if` or `return`. It is empty if there is none.
    pub keyword: &'a str,
    pub targets: Vec<&'a str>,
    pub value: Expression<'a>,
}

impl<'a> Outline<'a> {
    pub fn new(sources: &'a [Source]) -> Result<Self, ModelError> {
        let mut outline = Self::default();
        for (index, source) in sources.iter().enumerate() {
            outline.add(index, source)?;
        }
        Ok(outline)
    }

    pub(crate) fn all_functions(&self) -> impl Iterator<Item = &Function<'a>> {
        let methods = self
            .classes
            .values()
            .flat_map(|class| class.methods.values());
        methods.chain(self.functions.values())
    }

    fn add(&mut self, index: usize, source: &'a Source) -> Result<(), ModelError> {
        let (mut lines, mut class) = (tokens::lines(&source.text).peekable(), None);
        let qualified = |name: &str| format!("{}.{name}", source.module);
        while let Some(line) = lines.next() {
            match line.tokens[..] {
                [(_, Token::Word("class")), (_, Token::Word(name)), ..] => {
                    class = Some(self.classes.entry(qualified(name)).or_default());
                }
                [(_, Token::Word("def")), (_, Token::Word(name)), ..] => {
                    let body =
                        std::iter::from_fn(|| lines.next_if(|next| next.indent > line.indent));
                    let function = Function {
                        source: index,
                        parameters: parameters(&line)?,
                        body: body.map(statement).collect::<Result<_, _>>()?,
                    };
                    match class.as_mut().filter(|_| line.indent > 0) {
                        Some(class) => class.methods.insert(name, function),
                        None => self.functions.insert(qualified(name), function),
                    };
                }
                // The second form is for a name such as `0`: `__annotations__["0"] = Type`.
                [
                    (_, Token::Word(name)),
                    (_, Token::Sign(b':')),
                    ref kind @ ..,
                ]
                | [
                    _,
                    _,
                    (_, Token::Text(name)),
                    _,
                    (_, Token::Sign(b'=')),
                    ref kind @ ..,
                ] => {
                    if let Some(class) = &mut class {
                        class.attributes.insert(name, expression::parse(kind)?);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl<'a> Function<'a> {
    pub fn walk<'s>(&'s self, visit: &mut dyn FnMut(&'s Expression<'a>)) {
        for statement in &self.body {
            statement.value.walk(visit);
        }
    }
}

/// Parses the parameters of a `def` line, which has the form of a call followed by the return type.
fn parameters<'a>(head: &Line<'a>) -> Result<Vec<(&'a str, Expression<'a>)>, ModelError> {
    let first = match expression::parse(&head.tokens[1..])? {
        Expression::Items(terms) => terms.into_iter().next(),
        single => Some(single),
    };
    Ok(match first {
        Some(Expression::Call(call)) => std::iter::zip(call.keywords, call.arguments).collect(),
        _ => Vec::new(),
    })
}

fn statement(line: Line) -> Result<Statement, ModelError> {
    let (mut keyword, mut targets, mut value) = ("", Vec::new(), &line.tokens[..]);
    if let [
        (_, Token::Word(word @ ("return" | "if" | "else" | "while" | "for" | "with"))),
        rest @ ..,
    ] = value
    {
        (keyword, value) = (word, rest);
    } else if let Some(equals) = value
        .iter()
        .position(|(_, token)| matches!(token, Token::Sign(b'=' | b'(')))
        && value[equals].1 == Token::Sign(b'=')
    {
        for (_, token) in &value[..equals] {
            match *token {
                Token::Word(name) => targets.push(name),
                Token::Sign(b',') => {}
                _ => break,
            }
        }
        // `a, = b` also unpacks a tuple. A second, nameless target records that.
        if value[..equals]
            .last()
            .is_some_and(|(_, token)| *token == Token::Sign(b','))
        {
            targets.push("");
        }
        value = &value[equals + 1..];
    }
    Ok(Statement {
        indent: line.indent,
        keyword,
        targets,
        value: expression::parse(value)?,
    })
}
