//! Splits saved code into logical lines of tokens.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A number, or a name with its dots.
    Word(&'a str),
    /// A string without its quotes.
    Text(&'a str),
    Sign(u8),
}

#[derive(Default)]
pub struct Line<'a> {
    pub indent: usize,
    /// The tokens, each with its offset in the text.
    pub tokens: Vec<(usize, Token<'a>)>,
}

/// Splits `text` into logical lines. A line continues while a bracket is open. Empty lines are left out.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let (mut line, mut open) = (Line::default(), 0_usize);
        while at < bytes.len() {
            let (start, byte) = (at, bytes[at]);
            at += 1;
            let token = match byte {
                b'\n' if line.tokens.is_empty() => {
                    line.indent = 0;
                    continue;
                }
                b'\n' if open == 0 => break,
                b' ' | b'\t' | b'\r' | b'\n' => {
                    line.indent += usize::from(line.tokens.is_empty());
                    continue;
                }
                b'"' => {
                    while at < bytes.len() && bytes[at] != b'"' {
                        at += if bytes[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                    Token::Text(text.get(start + 1..at - 1).unwrap_or_default())
                }
                _ if is_in_word(bytes, start) => {
                    while is_in_word(bytes, at) {
                        at += 1;
                    }
                    Token::Word(&text[start..at])
                }
                _ => {
                    match byte {
                        b'(' | b'[' | b'{' => open += 1,
                        b')' | b']' | b'}' => open = open.saturating_sub(1),
                        _ => {}
                    }
                    Token::Sign(byte)
                }
            };
            line.tokens.push((start, token));
        }
        (!line.tokens.is_empty()).then_some(line)
    })
}

fn is_in_word(bytes: &[u8], at: usize) -> bool {
    at < bytes.len()
        && match bytes[at] {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | 0x80.. => true,
            b'-' | b'+' => matches!(bytes.get(at + 1), Some(b'0'..=b'9')),
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use super::Token::*;
    use super::*;

    #[test]
    fn brackets_join_lines_and_strings_hide_code() {
        let found: Vec<Line> = lines("\n  f(1e-05,\n \"torch.x(\\\"\")\ng").collect();
        let tokens = Vec::from_iter(found[0].tokens.iter().map(|&(_, token)| token));
        assert_eq!((found.len(), found[0].indent), (2, 2));
        assert_eq!(
            tokens,
            [
                Word("f"),
                Sign(b'('),
                Word("1e-05"),
                Sign(b','),
                Text("torch.x(\\\""),
                Sign(b')')
            ]
        );
    }
}
