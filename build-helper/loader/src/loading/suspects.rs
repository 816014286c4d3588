//! Guesses which library should have defined a missing symbol, when the importing file does not record one.
//!
//! That library is the *suspect*. The guess goes by the symbol's [`family`], which is its prefix or namespace.

use std::collections::{BTreeMap, HashMap};

use super::state::Loader;
use crate::binary::Import;
use crate::process::{BindError, Unbound};

/// The most families for which a suspect is sought. Missing symbols of further families get none.
const MOST_FAMILIES: usize = 16;
/// The most imports of the same family that are looked up to find one suspect.
const MOST_SIMILAR_IMPORTS: usize = 16;

impl Loader {
    /// Splits an error about missing symbols into one for each suspect. Any other error is returned as it is.
    pub(super) fn with_suspects(&self, object: usize, error: BindError) -> Vec<Unbound> {
        let BindError::Symbols {
            names,
            provider: None,
        } = error
        else {
            return vec![Unbound {
                object,
                error,
                suspect: None,
            }];
        };
        let imports = self
            .symbol_table(object)
            .and_then(|symbols| symbols.imports(&|_| false))
            .unwrap_or_default();
        let (mut known, mut by_suspect) = (
            HashMap::new(),
            BTreeMap::<Option<usize>, Vec<String>>::new(),
        );
        for name in &names {
            let suspect = family(name.as_bytes()).and_then(|family| {
                if !known.contains_key(family) && known.len() < MOST_FAMILIES {
                    known.insert(family, self.suspect(object, name.as_bytes(), &imports));
                }
                *known.get(family)?
            });
            by_suspect.entry(suspect).or_default().push(name.clone());
        }
        let unbound = |(suspect, names)| Unbound {
            object,
            error: BindError::Symbols {
                names,
                provider: None,
            },
            suspect,
        };
        by_suspect.into_iter().rev().map(unbound).collect()
    }

    /// Returns the dependency that defines the most similar import of the same family, or else the
    /// dependency that is named like the family.
    fn suspect(&self, object: usize, name: &[u8], imports: &[Import]) -> Option<usize> {
        let dependencies = || self.process.objects[object].dependencies();
        let mut same_family: Vec<&Import> = imports
            .iter()
            .filter(|import| import.name != name && family(&import.name) == family(name))
            .collect();
        let shared_length = |import: &Import| {
            import
                .name
                .iter()
                .zip(name)
                .take_while(|(a, b)| a == b)
                .count()
        };
        same_family.sort_by_key(|import| std::cmp::Reverse(shared_length(import)));
        let defines = |index: usize, import: &Import| {
            self.symbol_table(index)
                .is_ok_and(|symbols| matches!(symbols.export(import), Ok(Some(_))))
        };
        let is_named_like_family = |&index: &usize| {
            family(name).is_some_and(|family| {
                family.eq_ignore_ascii_case(self.process.objects[index].stem.as_bytes())
            })
        };
        let by_similar_import = same_family
            .iter()
            .take(MOST_SIMILAR_IMPORTS)
            .find_map(|import| dependencies().find(|&index| defines(index, import)));
        by_similar_import.or_else(|| dependencies().find(is_named_like_family))
    }
}

/// Returns a symbol's family: the prefix that a C library gives all its names, or the outermost
/// namespace of a C++ name.
fn family(name: &[u8]) -> Option<&[u8]> {
    let name = &name[name.iter().position(|&byte| byte != b'_')?..];
    let Some(mangled) = name
        .strip_prefix(b"Z")
        .filter(|rest| matches!(rest, [b'N' | b'T', ..]))
    else {
        let length = 1 + name[1..]
            .iter()
            .position(|&byte| byte == b'_' || byte.is_ascii_uppercase())?;
        return (length >= 3).then(|| &name[..length]);
    };
    let start = mangled.iter().position(|byte| !byte.is_ascii_uppercase())?;
    let digits = mangled[start..]
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let length: usize = str::from_utf8(&mangled[start..start + digits])
        .ok()?
        .parse()
        .ok()?;
    mangled.get(start + digits..)?.get(..length)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_family_is_a_prefix_or_a_namespace() {
        let family = |name: &'static str| {
            super::family(name.as_bytes()).map(|bytes| str::from_utf8(bytes).unwrap())
        };
        assert_eq!(family("ncclCommMemStats"), Some("nccl"));
        assert_eq!(family("__kmpc_fork_call"), Some("kmpc"));
        assert_eq!(
            family("_ZNK6google8protobuf7Message5ClearEv"),
            Some("google")
        );
        assert_eq!(family("_ZTVN3c105ErrorE"), Some("c10"));
        for name in ["main", "_ZNSt3foo", "_ZN99short", "", "__"] {
            assert_eq!(family(name), None, "{name}");
        }
    }
}
