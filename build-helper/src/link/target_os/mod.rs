//! Describes how an install is linked on each target system. These modules run and print nothing.

mod linux;
mod macos;
mod system;
mod windows;

pub use system::{Library, TargetSystem, declarations};
use torch_link_guard_loader::platform::Os;

pub fn system(os: Os) -> &'static dyn TargetSystem {
    match os {
        Os::Linux => &linux::Linux,
        Os::Windows => &windows::Windows,
        Os::Macos => &macos::Macos,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hook::linker_family::Family;

    fn kept(file: &str, has_soname: bool) -> Library {
        Library {
            file: file.into(),
            has_soname,
            anchor: Some("anchor".into()),
            is_kept: true,
            is_for_backend: true,
        }
    }

    fn link_arguments(os: Os, family: Family, library: &Library) -> String {
        system(os)
            .link_arguments(library, family)
            .unwrap()
            .join(" ")
    }

    #[test]
    fn each_system_keeps_a_library_in_its_own_way() {
        assert_eq!(
            link_arguments(Os::Linux, Family::Gcc, &kept("/t/liba.so", true)),
            "-u anchor -Wl,--push-state,--no-as-needed /t/liba.so -Wl,--pop-state"
        );
        assert_eq!(
            link_arguments(Os::Linux, Family::Zig, &kept("/t/_C.so", false)),
            "-Wl,--no-as-needed -l:_C.so -Wl,--as-needed"
        );
        assert_eq!(
            link_arguments(Os::Windows, Family::Msvc, &kept("/t/a.lib", false)),
            "/INCLUDE:anchor /t/a.lib"
        );
        assert_eq!(
            link_arguments(Os::Macos, Family::Direct, &kept("/t/liba.dylib", true)),
            "-needed_library /t/liba.dylib"
        );
    }

    #[test]
    fn a_library_that_is_not_kept_is_only_named() {
        let library = Library {
            is_kept: false,
            ..kept("/t/a", true)
        };
        for os in Os::ALL {
            assert_eq!(link_arguments(os, Family::Clang, &library), "/t/a");
        }
    }
}
