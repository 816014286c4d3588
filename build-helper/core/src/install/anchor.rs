//! Chooses a library's anchor: a symbol that the program refers to, so that the linker keeps the library.

use std::path::PathBuf;

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::libraries;
use torch_link_guard_loader::platform::Cpu;

use crate::catalog;

/// A library with its anchor, if it has a usable one.
pub struct Anchored {
    pub path: PathBuf,
    pub binary: Binary,
    pub anchor: Option<String>,
}

/// Opens the libraries, and gives each an anchor that none of the others exports. Unreadable libraries are skipped.
pub fn anchored<'a>(libraries: impl IntoIterator<Item = &'a PathBuf>, cpu: Cpu) -> Vec<Anchored> {
    let opened: Vec<(&PathBuf, Binary)> = libraries
        .into_iter()
        .filter_map(|path| Some((path, Binary::open_for(path, cpu).ok()?)))
        .collect();
    let unique_anchor = |(path, binary): &(&PathBuf, Binary)| {
        let others = opened.iter().filter(|other| other.0 != *path);
        anchor(binary, &Vec::from_iter(others.map(|other| &other.1)))
    };
    let anchors: Vec<Option<String>> = opened.iter().map(unique_anchor).collect();
    std::iter::zip(opened, anchors)
        .map(|((path, binary), anchor)| Anchored {
            path: path.clone(),
            binary,
            anchor,
        })
        .collect()
}

/// Returns an export of `library` that none of `others` has. A reference to a shared name could bind to one of the
/// others instead.
pub fn anchor(library: &Binary, others: &[&Binary]) -> Option<String> {
    let is_unique = |name: &String| !others.iter().any(|other| other.exports(name));
    let mut preferred = catalog::PREFERRED_ANCHORS
        .iter()
        .filter(|name| library.exports(name))
        .map(|&name| name.to_owned());
    preferred.find(is_unique).or_else(|| {
        let names = library
            .symbols()
            .ok()?
            .anchors(64)
            .ok()?
            .into_iter()
            .filter_map(|name| String::from_utf8(name).ok());
        // The name is written into linker flags and generated source, so it must need no quoting.
        let is_plain = |name: &String| {
            !name.is_empty()
                && !libraries::is_shared_cxx_symbol(name.as_bytes())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_?@$.".contains(c))
        };
        names.filter(is_plain).find(is_unique)
    })
}
