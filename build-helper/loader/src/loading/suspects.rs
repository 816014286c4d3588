//! Finds the library that should have defined a symbol, where the file does not record one.

use std::collections::{BTreeMap, HashMap};

use super::state::Loader;
use crate::binary::Import;
use crate::process::{BindError, Unbound};

/// Beyond these, missing symbols get no suspect.
const MOST_FAMILIES: usize = 16;
const MOST_RELATIVES: usize = 16;

impl Loader {
    /// Splits a gap by the libraries from which `object` has relatives of the missing symbols.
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
            .table_of(object)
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

    /// The dependency that defines the nearest relative, or else the one that is named like the family.
    fn suspect(&self, object: usize, name: &[u8], imports: &[Import]) -> Option<usize> {
        let dependencies = || self.process.objects[object].dependencies();
        let mut relatives: Vec<&Import> = imports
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
        relatives.sort_by_key(|import| std::cmp::Reverse(shared_length(import)));
        let defines = |index: usize, import: &Import| {
            self.table_of(index)
                .is_ok_and(|symbols| matches!(symbols.export(import), Ok(Some(_))))
        };
        let is_namesake = |&index: &usize| {
            family(name).is_some_and(|family| {
                family.eq_ignore_ascii_case(self.process.objects[index].stem.as_bytes())
            })
        };
        let by_relative = relatives
            .iter()
            .take(MOST_RELATIVES)
            .find_map(|import| dependencies().find(|&index| defines(index, import)));
        by_relative.or_else(|| dependencies().find(is_namesake))
    }
}

/// The prefix that a C library gives all its names, or the outermost namespace of a C++ name.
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
