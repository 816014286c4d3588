//! The declaration of one setting.

use std::ffi::OsStr;

use super::declarations::Settings;
use super::field::Field;

/// The subcommands that take settings as flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Check,
    Doctor,
    Bundle,
    Setup,
}

/// The command-line flag of a setting.
#[derive(Debug)]
pub struct Flag {
    pub long: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    pub commands: &'static [Command],
    /// The flag's items are added to the list from the variable or table, and do not replace it.
    pub adds_to_variable: bool,
}

/// One setting: its names, and access to its field in [`Settings`].
#[derive(Debug)]
pub struct Setting {
    pub variable: &'static str,
    pub flag: Option<Flag>,
    pub(super) field: fn(&mut Settings) -> &mut dyn Field,
    pub(super) copy: fn(&Settings, &mut Settings),
}

pub(super) const PREFIX: &str = "TORCH_LINK_GUARD_";

impl Setting {
    /// Returns the setting's key in a manifest's table, such as `msvc-hook`.
    pub fn key(&self) -> String {
        self.variable[PREFIX.len()..]
            .to_lowercase()
            .replace('_', "-")
    }

    /// Replaces a value, or adds to a list. The error says what was expected.
    pub fn add(&self, settings: &mut Settings, item: &OsStr) -> Result<(), String> {
        (self.field)(settings).add(item)
    }

    pub fn clear_list(&self, settings: &mut Settings) {
        (self.field)(settings).clear_list();
    }

    pub fn is_list(&self) -> bool {
        (self.field)(&mut Settings::default()).is_list()
    }
}
