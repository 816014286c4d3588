//! Parses expressions. Saved code spells nearly everything as a call, so infix operators need no grammar.

use super::tokens::Token;
use crate::content::ModelError;

const DEEPEST: usize = 100;

#[derive(Debug)]
pub enum Expression<'a> {
    Word(&'a str),
    Text(&'a str),
    Call(Box<Call<'a>>),
    Member(Box<Self>, &'a str),
    /// An indexed expression, and the contents of its square brackets.
    Index(Box<Self>, Vec<Self>),
    /// A list or a tuple, or else terms that stand side by side.
    Items(Vec<Self>),
}

#[derive(Debug)]
pub struct Call<'a> {
    pub callee: Expression<'a>,
    pub arguments: Vec<Expression<'a>>,
    /// The names of the keyword arguments, which are the last of `arguments`.
    pub keywords: Vec<&'a str>,
    /// The offset of the call's opening bracket in the source.
    pub offset: usize,
}

impl<'a> Expression<'a> {
    pub fn word(&self) -> Option<&'a str> {
        match self {
            Self::Word(word) => Some(word),
            _ => None,
        }
    }

    /// Visits this expression and every expression inside it.
    pub fn walk<'s>(&'s self, visit: &mut dyn FnMut(&'s Self)) {
        visit(self);
        let (first, rest) = match self {
            Self::Word(_) | Self::Text(_) => return,
            Self::Call(call) => (Some(&call.callee), &call.arguments[..]),
            Self::Member(owner, _) => (Some(&**owner), &[][..]),
            Self::Index(owner, indices) => (Some(&**owner), &indices[..]),
            Self::Items(items) => (None, &items[..]),
        };
        if let Some(first) = first {
            first.walk(visit);
        }
        for inner in rest {
            inner.walk(visit);
        }
    }

    pub fn mentions(&self, word: &str) -> bool {
        let mut is_found = false;
        self.walk(&mut |inner| is_found |= inner.word() == Some(word));
        is_found
    }
}

impl<'a> Call<'a> {
    /// Returns the operator's namespace and name, if this is a call of an operator.
    pub fn operator(&self) -> Option<(&'a str, &'a str)> {
        let word = self.callee.word()?;
        let (namespace, name) = match word.strip_prefix("torch.") {
            Some(rest) => rest.split_once('.').unwrap_or(("aten", rest)),
            None => word.strip_prefix("ops.")?.split_once('.')?,
        };
        (!namespace.is_empty() && !name.is_empty()).then_some((namespace, name))
    }
}

/// Parses an expression. Several expressions that are separated by commas make a tuple.
pub fn parse<'a>(mut tokens: &[(usize, Token<'a>)]) -> Result<Expression<'a>, ModelError> {
    Ok(one_or_items(list(&mut tokens, 0)?.0))
}

fn one_or_items(mut items: Vec<Expression>) -> Expression {
    match items.len() {
        1 => items.swap_remove(0),
        _ => Expression::Items(items),
    }
}

type Tokens<'t, 'a> = &'t [(usize, Token<'a>)];

/// Parses items up to a closing bracket, and returns them with their keywords. `name=` gives a keyword,
/// and so does a parameter's `name:`.
fn list<'a>(
    tokens: &mut Tokens<'_, 'a>,
    depth: usize,
) -> Result<(Vec<Expression<'a>>, Vec<&'a str>), ModelError> {
    let (mut items, mut keywords, mut terms) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        if let [
            (_, Token::Word(name)),
            (_, Token::Sign(b'=' | b':')),
            rest @ ..,
        ] = *tokens
            && terms.is_empty()
            && depth > 0
        {
            keywords.push(*name);
            *tokens = rest;
        }
        let token = tokens.split_off_first().map(|&(_, token)| token);
        let first = match token {
            Some(Token::Word(word)) => Expression::Word(word),
            Some(Token::Text(text)) => Expression::Text(text),
            Some(Token::Sign(b'(')) => {
                let before = *tokens;
                let items = list(tokens, deeper(depth)?)?.0;
                let inside = &before[..before.len() - tokens.len()];
                match inside {
                    [.., (_, Token::Sign(b',')), _] => Expression::Items(items),
                    _ => one_or_items(items),
                }
            }
            Some(Token::Sign(b'[' | b'{')) => Expression::Items(list(tokens, deeper(depth)?)?.0),
            Some(Token::Sign(b',' | b')' | b']' | b'}')) | None => {
                if !terms.is_empty() {
                    items.push(one_or_items(std::mem::take(&mut terms)));
                }
                if token == Some(Token::Sign(b',')) {
                    continue;
                }
                return Ok((items, keywords));
            }
            Some(Token::Sign(_)) => continue,
        };
        terms.push(with_suffixes(first, tokens, depth)?);
    }
}

fn with_suffixes<'a>(
    mut term: Expression<'a>,
    tokens: &mut Tokens<'_, 'a>,
    mut depth: usize,
) -> Result<Expression<'a>, ModelError> {
    while let [(offset, token), rest @ ..] = *tokens {
        term = match *token {
            Token::Sign(b'(') => {
                (*tokens, depth) = (rest, deeper(depth)?);
                let (arguments, keywords) = list(tokens, depth)?;
                Expression::Call(Box::new(Call {
                    callee: term,
                    arguments,
                    keywords,
                    offset: *offset,
                }))
            }
            Token::Sign(b'[') => {
                (*tokens, depth) = (rest, deeper(depth)?);
                Expression::Index(Box::new(term), list(tokens, depth)?.0)
            }
            Token::Word(word) if word.starts_with('.') => {
                (*tokens, depth) = (rest, deeper(depth)?);
                Expression::Member(Box::new(term), &word[1..])
            }
            _ => break,
        };
    }
    Ok(term)
}

fn deeper(depth: usize) -> Result<usize, ModelError> {
    match depth < DEEPEST {
        true => Ok(depth + 1),
        false => Err(ModelError::PastLimit(format!(
            "{DEEPEST} levels of brackets"
        ))),
    }
}
