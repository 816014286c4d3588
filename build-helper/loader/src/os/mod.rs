//! What differs between Linux, Windows and macOS, behind the [`System`] trait.

pub mod linux;
mod macos;
mod root;
mod search_order;
mod system;
mod windows;

pub use root::Root;
pub use search_order::{Context, Program, SearchOrder, Shell};
pub use system::{Conventions, Lookup, RpathStyle, System};

use crate::platform::Os;

impl Os {
    pub fn system(self) -> &'static dyn System {
        match self {
            Self::Linux => &linux::Linux,
            Self::Windows => &windows::Windows,
            Self::Macos => &macos::Macos,
        }
    }

    /// Whether a file can record the folders in which its libraries are searched for.
    pub fn has_rpath(self) -> bool {
        self.conventions().rpath.is_some()
    }

    pub fn conventions(self) -> &'static Conventions {
        self.system().conventions()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::libraries;

    #[test]
    fn each_system_knows_only_its_own_library_names() {
        for maker in Os::ALL {
            let name = maker.system().library_name("torch_cpu");
            assert_eq!(libraries::stem(name.as_ref()), "torch_cpu");
            for reader in Os::ALL {
                assert_eq!(
                    reader.system().is_library_name(&name),
                    reader == maker,
                    "{name}"
                );
            }
        }
        assert!(Os::Linux.system().is_library_name("libc10.so.2.1"));
        assert!(!Os::Linux.system().is_library_name("libc10.so.debug"));
    }
}
