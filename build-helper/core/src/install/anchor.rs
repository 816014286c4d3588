//! Chooses the symbol through which a reference keeps a library linked.

use std::path::PathBuf;

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::platform::Cpu;

use crate::catalog;

pub struct Anchored {
    pub path: PathBuf,
    pub binary: Binary,
    pub anchor: Option<String>,
}

/// Those of the libraries that can be read, each with an anchor that none of the others has.
pub fn anchored<'a>(libraries: impl IntoIterator<Item = &'a PathBuf>, cpu: Cpu) -> Vec<Anchored> {
    let opened: Vec<(&PathBuf, Binary)> = libraries
        .into_iter()
        .filter_map(|path| Some((path, Binary::open_for(path, cpu).ok()?)))
        .collect();
    let own_anchor = |(path, binary): &(&PathBuf, Binary)| {
        let others = opened.iter().filter(|other| other.0 != *path);
        anchor(binary, &Vec::from_iter(others.map(|other| &other.1)))
    };
    let anchors: Vec<Option<String>> = opened.iter().map(own_anchor).collect();
    std::iter::zip(opened, anchors)
        .map(|((path, binary), anchor)| Anchored {
            path: path.clone(),
            binary,
            anchor,
        })
        .collect()
}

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
                && !libraries::is_shared_cxx_symbol(name.as_bytes())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_?@$.".contains(c))
        };
        names.filter(is_plain).find(is_own)
    })
}
