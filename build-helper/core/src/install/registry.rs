//! Infers which operators a library registers from the strings in it.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::io::BufRead;

use torch_link_guard_loader::binary::{Binary, Section, position};
use torch_link_guard_model::Operator;

use crate::catalog;

const LONGEST_SCHEMA: usize = 4096;
/// A limit on the schemas read from one library. libtorch has 5,000.
const MOST_SCHEMAS: usize = 50_000;
const MOST_NAMES: usize = 200_000;
/// The shortest run of bytes worth searching for in machine code. Any shorter run occurs there by chance.
const SHORTEST_PIECE: usize = 4;

/// The evidence that a library registers an operator, from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OperatorEvidence {
    None,
    /// The library has only the namespace or only the schema. It may still build the full name at run time.
    Doubtful,
    /// The library has the namespace and the name, as a mere caller of the operator might too.
    Name,
    /// The library has the schema, or has the namespace as a separate string. A mere caller would have neither.
    Declaration,
}

/// The strings of one library, indexed for questions about operators.
pub struct Registry<'a> {
    binary: &'a Binary,
    strings: &'a [u8],
    /// The namespace and name of each string that starts with `namespace::name`.
    qualified: OnceCell<HashSet<(&'a [u8], &'a [u8])>>,
    /// The name in each schema, without its overload, and the rest of that schema.
    schemas: OnceCell<Vec<(&'a [u8], &'a [u8])>>,
}

impl<'a> Registry<'a> {
    pub fn of_libtorch(binary: &'a Binary) -> Self {
        Self {
            binary,
            strings: binary.section_bytes(Section::Strings),
            qualified: OnceCell::new(),
            schemas: OnceCell::new(),
        }
    }

    /// Returns `None` for a library that imports none of libtorch's registration functions.
    pub(crate) fn of_extension(binary: &'a Binary) -> Option<Self> {
        let imports = binary.symbols().ok()?.imports(&|_| false).ok()?;
        let names = imports
            .iter()
            .filter_map(|import| str::from_utf8(&import.name).ok());
        let registers = |name: &str| {
            catalog::REGISTERING_FUNCTIONS
                .iter()
                .any(|part| name.contains(part))
        };
        names
            .filter(|name| name.contains("torch") || name.contains("c10"))
            .any(registers)
            .then(|| Self::of_libtorch(binary))
    }

    /// Whether the library has ATen's operators, which shows that it is a libtorch whose strings can be read.
    pub(crate) fn has_aten(&self) -> bool {
        self.has_operators_in("aten")
    }

    pub(crate) fn has_operators_in(&self, namespace: &str) -> bool {
        self.qualified()
            .iter()
            .any(|(known, _)| *known == namespace.as_bytes())
    }

    /// Whether libtorch has the operator. libtorch contains nearly every common word, so a name that appears without
    /// its namespace counts only if it is a schema's name or a rare word.
    pub fn libtorch_has(&self, operator: &Operator) -> bool {
        let (namespace, name) = (operator.namespace.as_str(), operator.name.as_str());
        if operator.is_class {
            return self.has_string_ending_in(namespace) && self.has_whole_or_pieces(name);
        } else if self.has_qualified(namespace, name) {
            return true;
        }
        let is_rare_word = || {
            (name.starts_with('_') || name.matches('_').count() > 1)
                && !operator.is_built_in()
                && self.has(&format!("\0{name}\0"))
        };
        // ATen's schemas have no namespace either. Only libtorch's private namespaces reuse their names.
        (namespace.starts_with('_') || !self.has_qualified("aten", name))
            && (self.has_schema(name) || is_rare_word())
            && self.has(namespace)
    }

    /// Returns a keyword argument that the model passes and that no overload of the operator takes. Only ATen's
    /// operators are checked, since only their schemas are generated and so sure to be found.
    pub fn unknown_keyword<'o>(&self, operator: &'o Operator) -> Option<&'o String> {
        if operator.namespace != "aten" || operator.keywords.is_empty() {
            return None;
        }
        // The linker merges a string with a longer one that ends in it, so match the end of each name.
        let overloads = self
            .schemas()
            .iter()
            .filter(|(name, _)| name.ends_with(operator.name.as_bytes()));
        let overloads: Vec<&[u8]> = overloads.map(|&(_, arguments)| arguments).collect();
        let is_accepted = |keyword: &String| {
            let mut words = overloads
                .iter()
                .flat_map(|overload| overload.split(|&byte| !is_name_byte(byte)));
            overloads.is_empty() || words.any(|word| word == keyword.as_bytes())
        };
        operator
            .keywords
            .iter()
            .find(|keyword| !is_accepted(keyword))
    }

    pub(crate) fn has_namespace(&self, namespace: &str) -> bool {
        self.has_operators_in(namespace) || self.has_whole_or_pieces(namespace)
    }

    /// Weighs the evidence that a library other than libtorch registers the operator.
    pub(crate) fn evidence_for(&self, operator: &Operator) -> OperatorEvidence {
        let (namespace, name) = (operator.namespace.as_str(), operator.name.as_str());
        let has_name = || {
            self.has_qualified(namespace, name)
                || self.has(&format!("{name}("))
                || self.has_whole_or_pieces(name)
        };
        match self.has_namespace(namespace) {
            true if self.has_schema(name) => OperatorEvidence::Declaration,
            true if self.has_whole_or_pieces(namespace) && has_name() => {
                OperatorEvidence::Declaration
            }
            true if has_name() => OperatorEvidence::Name,
            true => OperatorEvidence::Doubtful,
            // The compiler may inline a short namespace into the code, where it cannot be found.
            false if namespace.len() < SHORTEST_PIECE && has_name() => OperatorEvidence::Doubtful,
            false if self.has(&format!("\0{name}(")) => OperatorEvidence::Doubtful,
            false => OperatorEvidence::None,
        }
    }

    fn has_qualified(&self, namespace: &str, name: &str) -> bool {
        self.qualified()
            .contains(&(namespace.as_bytes(), name.as_bytes()))
    }

    fn has_schema(&self, name: &str) -> bool {
        self.schemas()
            .iter()
            .any(|(known, _)| *known == name.as_bytes())
    }

    fn has(&self, text: &str) -> bool {
        position(self.strings, text.as_bytes()).is_some()
    }

    fn has_string_ending_in(&self, text: &str) -> bool {
        self.has(&format!("{text}\0"))
    }

    /// Whether the library has `text`, whole or in pieces. An optimiser builds a `std::string` from pieces: 16 bytes in
    /// the constant data, or 8 or 4 in the code.
    fn has_whole_or_pieces(&self, text: &str) -> bool {
        let (bytes, code) = (text.as_bytes(), self.binary.section_bytes(Section::Code));
        let is_in_code = |width: usize| {
            let ends = [
                &bytes[..width],
                &bytes[bytes.len() / width * width - width..][..width],
            ];
            ends.iter().all(|piece| position(code, piece).is_some())
        };
        match bytes.len() {
            16.. => position(self.strings, &bytes[..16]).is_some(),
            _ if self.has_string_ending_in(text) => true,
            8.. => is_in_code(8),
            SHORTEST_PIECE.. => is_in_code(SHORTEST_PIECE),
            _ => false,
        }
    }

    fn qualified(&self) -> &HashSet<(&'a [u8], &'a [u8])> {
        self.qualified.get_or_init(|| {
            let strings = self.strings;
            let pair = |at: usize| {
                let after = strings[at + 1..].strip_prefix(b":")?;
                let (namespace, name) = (trailing_name(&strings[..at]), leading_name(after));
                // Skip C++ names, which continue after the name, and names within a sentence or a pattern.
                let is_whole = matches!(after.get(name.len()), Some(b'\0' | b'(' | b'.'));
                let before = strings[..at - namespace.len()].last();
                (is_whole && before.is_none_or(|byte| !byte.is_ascii_graphic() && *byte != b' '))
                    .then_some((namespace, name))
            };
            positions_of(strings, b':')
                .filter_map(pair)
                .take(MOST_NAMES)
                .collect()
        })
    }

    fn schemas(&self) -> &[(&'a [u8], &'a [u8])] {
        self.schemas.get_or_init(|| {
            let (strings, mut previous) = (self.strings, 0);
            let schema = |at: usize| {
                if !strings[..at].ends_with(b") -") {
                    return None;
                }
                let from =
                    std::mem::replace(&mut previous, at).max(at.saturating_sub(LONGEST_SCHEMA));
                let text = strings[from..at].rsplit(|&byte| byte == 0).next()?;
                let (head, arguments) = text.split_at(text.iter().position(|&byte| byte == b'(')?);
                let without_overload = head.split(|&byte| byte == b'.').next()?;
                Some((trailing_name(without_overload), arguments))
            };
            positions_of(strings, b'>')
                .filter_map(schema)
                .take(MOST_SCHEMAS)
                .collect()
        })
    }
}

/// Returns the positions of a byte. It uses `skip_until`, which is optimised even when this crate is not.
fn positions_of(bytes: &[u8], wanted: u8) -> impl Iterator<Item = usize> {
    let mut rest = bytes;
    std::iter::from_fn(move || {
        rest.skip_until(wanted).ok()?;
        (!rest.is_empty()).then(|| bytes.len() - rest.len() - 1)
    })
}

fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_')
}

fn leading_name(text: &[u8]) -> &[u8] {
    let mut end = 0;
    while end < text.len() && is_name_byte(text[end]) {
        end += 1;
    }
    &text[..end]
}

fn trailing_name(text: &[u8]) -> &[u8] {
    let mut start = text.len();
    while start > 0 && is_name_byte(text[start - 1]) {
        start -= 1;
    }
    &text[start..]
}
