//! Demangles C++ symbols for messages.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, Symbol};
use msvc_demangler::DemangleFlags;

/// The longest symbol accepted, mangled or demangled. A crafted one can expand without bounds.
const LONGEST: usize = 400;
const STRING_TYPES: [(&str, &str); 2] = [
    (
        "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
        "std::__cxx11::string",
    ),
    (
        "std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
        "std::string",
    ),
];

/// Demangles a symbol. It is returned unchanged if it is not C++, or is too long.
pub(crate) fn demangle(name: &str) -> String {
    let text = match name {
        _ if name.len() > LONGEST => None,
        _ if name.starts_with('?') => msvc_demangler::demangle(name, DemangleFlags::NAME_ONLY).ok(),
        _ if name.trim_start_matches('_').starts_with('Z') => itanium(name),
        _ => None,
    };
    let shorten = |text: String| {
        STRING_TYPES
            .iter()
            .fold(text, |text, (long, short)| text.replace(long, short))
    };
    text.map_or_else(|| name.to_owned(), shorten)
}

/// Demangles a GCC or clang symbol, and leaves out its parameters if they are too long.
fn itanium(name: &str) -> Option<String> {
    let symbol = Symbol::new(name).ok()?;
    let styles = [
        DemangleOptions::new(),
        DemangleOptions::new().no_params().no_return_type(),
    ];
    styles.iter().find_map(|options| {
        let mut text = Bounded::default();
        symbol.structured_demangle(&mut text, options).ok()?;
        Some(text.0)
    })
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.0.push_str(piece);
        (self.0.len() <= LONGEST).then_some(()).ok_or(fmt::Error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_systems_names_are_read() {
        for (name, text) in [
            ("_ZN2at15get_num_threadsEv", "at::get_num_threads()"),
            ("__ZN2at15get_num_threadsEv", "at::get_num_threads()"),
            ("?get_num_threads@at@@YAHXZ", "at::get_num_threads"),
            ("_ZN3c104warnERKSs", "c10::warn(std::string const&)"),
            ("i", "i"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(name), text);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_stays_short() {
        let steps: String = (0..10)
            .chain(0..10)
            .map(|step| format!("S_IS{step}_S{step}_E"))
            .collect();
        assert!(demangle(&format!("_Z1f1AIiiE{steps}")).len() <= LONGEST);
    }
}
