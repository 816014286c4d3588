//! How each type of setting is read from text.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use torch_link_guard_loader::version::Version;
use torch_link_guard_model::Capability;

use super::choices::{BackendChoice, Load, Rpath, Trial, Verify, switch, unquoted};
use crate::catalog;
use crate::install::nvidia::parse_driver_version;
use crate::report::code::Code;

/// The type of a setting's value, or of one item in a list.
pub trait Item: Sized {
    /// Parses one value. The error says what was expected.
    fn parse(text: &OsStr) -> Result<Self, String>;

    /// Splits the text of a list into its items.
    fn split(list: &OsStr) -> Vec<OsString> {
        let list = list.to_string_lossy();
        unquoted(&list)
            .split(|c: char| c == ',' || c == ';' || c.is_whitespace())
            .map(OsString::from)
            .collect()
    }
}

/// Implements [`Item`] for types that are parsed from one unquoted word.
macro_rules! word_items {
    ($($type:ty => $parse:expr,)*) => {$(
        impl Item for $type {
            fn parse(text: &OsStr) -> Result<Self, String> {
                $parse(unquoted(&text.to_string_lossy()))
            }
        }
    )*};
}

word_items! {
    BackendChoice => str::parse,
    Load => str::parse,
    Rpath => str::parse,
    Verify => str::parse,
    Trial => str::parse,
    Code => str::parse,
    Version => parse_driver_version,
    bool => switch,
}

impl Item for Capability {
    fn parse(text: &OsStr) -> Result<Self, String> {
        catalog::gpu(unquoted(&text.to_string_lossy()))
    }

    /// Splits at spaces only between capabilities (`8.0 8.6`) or one-word names (`A100 A10`), so that `RTX 3060`
    /// stays one item.
    fn split(list: &OsStr) -> Vec<OsString> {
        let list = list.to_string_lossy();
        let mut items = Vec::new();
        for piece in unquoted(&list).split([',', ';', '\n']) {
            let words = || piece.split_whitespace().map(unquoted);
            let words_are_items = words().all(|word| word.parse::<Self>().is_ok())
                || catalog::gpu(piece).is_err()
                    && words().all(|word| {
                        word.contains(char::is_numeric) && catalog::gpu_named(word).is_ok()
                    });
            match words_are_items {
                true => items.extend(words().map(OsString::from)),
                false => items.push(piece.into()),
            }
        }
        items
    }
}

impl Item for PathBuf {
    fn parse(text: &OsStr) -> Result<Self, String> {
        Ok(unquoted_os(text).into())
    }

    fn split(list: &OsStr) -> Vec<OsString> {
        // A single file's name may contain the separator.
        if std::path::Path::new(list).is_file() {
            return vec![list.to_owned()];
        }
        std::env::split_paths(unquoted_os(list))
            .map(OsString::from)
            .collect()
    }
}

/// Applies [`unquoted`] to text that may not be Unicode.
pub(super) fn unquoted_os(text: &OsStr) -> &OsStr {
    text.to_str().map_or(text, |text| unquoted(text).as_ref())
}

fn parse_list<T: Item>(list: &OsStr) -> Result<Vec<T>, String> {
    let items = T::split(list)
        .into_iter()
        .filter(|item| !unquoted_os(item).is_empty());
    items.map(|item| T::parse(&item)).collect()
}

/// A field of the settings: a value, an optional one, or a list.
pub(crate) trait Field {
    /// Replaces a value, or adds one or more items to a list.
    fn add(&mut self, item: &OsStr) -> Result<(), String>;

    /// Replaces the value or the whole list, as a variable does.
    fn replace(&mut self, text: &OsStr) -> Result<(), String> {
        self.add(text)
    }

    fn clear_list(&mut self) {}

    fn is_list(&self) -> bool {
        false
    }
}

impl<T: Item> Field for T {
    fn add(&mut self, item: &OsStr) -> Result<(), String> {
        T::parse(item).map(|value| *self = value)
    }
}

impl<T: Item> Field for Option<T> {
    fn add(&mut self, item: &OsStr) -> Result<(), String> {
        T::parse(item).map(|value| *self = Some(value))
    }
}

impl<T: Item> Field for Vec<T> {
    fn add(&mut self, item: &OsStr) -> Result<(), String> {
        let items = parse_list(item)?;
        if items.is_empty() {
            // A flag or a builder call without any item is a mistake. Parsing it gives the error message.
            T::parse(item)?;
        }
        self.extend(items);
        Ok(())
    }

    fn replace(&mut self, text: &OsStr) -> Result<(), String> {
        *self = parse_list(text)
            .map_err(|expected| format!("a comma-separated list, each item {expected}"))?;
        Ok(())
    }

    fn clear_list(&mut self) {
        self.clear();
    }

    fn is_list(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_alike_from_a_variable_and_from_a_flag_or_method() {
        for text in [
            "8.0;8.6",
            "8.0 8.6+PTX",
            "\"80-real; 86-virtual\"",
            "'8.0',\t'8.6',\r\n",
            "NVIDIA A100 80GB PCIe\r\nrtx 3060\r\n",
            "A100 A10",
            "sm_80, \"RTX 3090\"",
        ] {
            let (mut added, mut replaced) = (Vec::<Capability>::new(), Vec::<Capability>::new());
            added.add(text.as_ref()).unwrap();
            replaced.replace(text.as_ref()).unwrap();
            assert_eq!(added, [80, 86].map(Capability::from_sm), "{text}");
            assert_eq!(added, replaced);
        }
        for text in ["", ",", "8,6", "RTX 4000", "A100 86", "A6000 Ada"] {
            assert!(
                Vec::<Capability>::new().add(text.as_ref()).is_err(),
                "{text}"
            );
        }
    }

    #[test]
    #[cfg(unix)]
    fn a_path_keeps_its_spaces_commas_and_inner_quotes() {
        for text in ["a b,c:it's", "\"a b,c:it's\"\r", "\"a b,c\": \"it's\":"] {
            let paths: Vec<PathBuf> = parse_list(text.as_ref()).unwrap();
            assert_eq!(paths, ["a b,c", "it's"].map(PathBuf::from), "{text}");
        }
    }
}
