//! Chooses the symbol through which a reference keeps a library linked.

use crate::binary::Binary;
use crate::catalog;

/// An export of `library` that none of `others` has, since the reference would bind to theirs.
pub fn anchor(library: &Binary, others: &[&Binary]) -> Option<String> {
    let is_own = |name: &String| !others.iter().any(|other| other.exports(name));
    let mut preferred = catalog::PREFERRED_ANCHORS
        .iter()
        .filter(|name| library.exports(name))
        .map(|&name| name.to_owned());
    preferred.find(is_own).or_else(|| {
        let names = library
            .symbols()
            .ok()?
            .anchors(64)
            .ok()?
            .into_iter()
            .filter_map(|name| String::from_utf8(name).ok());
        // The name travels through linker flags and generated source.
        let is_plain = |name: &String| {
            !name.is_empty()
                && !catalog::is_shared_cxx_symbol(name.as_bytes())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_?@$.".contains(c))
        };
        names.filter(is_plain).find(is_own)
    })
}
