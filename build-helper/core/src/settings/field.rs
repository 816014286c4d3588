//! How each type of setting is read from text.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::choices::{BackendChoice, Rpath, Verify, choose};
use crate::code::Code;
use crate::version::{Capability, Version};

/// One value. The error says what was expected.
pub trait Item: Sized {
    fn parse(text: &OsStr) -> Result<Self, String>;

    /// The items of a list in a variable.
    fn split(list: &OsStr) -> Vec<OsString> {
        let list = list.to_string_lossy();
        list.trim()
            .split([',', ';', ' '])
            .map(OsString::from)
            .collect()
    }
}

macro_rules! words {
    ($($type:ty => $parse:expr,)*) => {$(
        impl Item for $type {
            fn parse(text: &OsStr) -> Result<Self, String> {
                $parse(text.to_string_lossy().trim())
            }
        }
    )*};
}

words! {
    BackendChoice => str::parse,
    Rpath => str::parse,
    Verify => str::parse,
    Code => str::parse,
    Capability => str::parse,
    Version => Version::of_driver,
    bool => |word| choose(word, &[("on", true), ("off", false)]),
}

impl Item for PathBuf {
    fn parse(text: &OsStr) -> Result<Self, String> {
        Ok(text.into())
    }

    fn split(list: &OsStr) -> Vec<OsString> {
        std::env::split_paths(list).map(OsString::from).collect()
    }
}

/// A field of the settings: a value, an optional one, or a list.
pub trait Field {
    /// Replaces a value, or adds to a list.
    fn add(&mut self, item: &OsStr) -> Result<(), String>;

    /// Replaces it by the whole text of a variable.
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
        T::parse(item).map(|value| self.push(value))
    }

    fn replace(&mut self, text: &OsStr) -> Result<(), String> {
        let items = T::split(text).into_iter().filter(|item| !item.is_empty());
        let list: Result<Self, String> = items.map(|item| T::parse(&item)).collect();
        *self = list.map_err(|one| format!("a comma-separated list, each item {one}"))?;
        Ok(())
    }

    fn clear_list(&mut self) {
        self.clear();
    }

    fn is_list(&self) -> bool {
        true
    }
}
