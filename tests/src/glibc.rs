//! Other releases of glibc, as their distributions built them.

use std::path::PathBuf;

use crate::installed;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Glibc(pub u32);

impl Glibc {
    pub const ALL: [Self; 5] = [Self(17), Self(28), Self(34), Self(39), Self(41)];

    /// The folder that this release knows as `/`.
    pub fn root(self) -> PathBuf {
        match self.0 {
            41 => installed("debian-13"),
            minor => installed(&format!("glibc-2.{minor}")).join("x86_64-conda-linux-gnu/sysroot"),
        }
    }

    pub fn library(self, name: &str) -> PathBuf {
        let folder = match self.0 {
            41 => "usr/lib/x86_64-linux-gnu",
            _ => "lib64",
        };
        self.root().join(folder).join(name)
    }

    pub fn loader(self) -> PathBuf {
        self.library("ld-linux-x86-64.so.2")
    }

    /// What gcc needs to link a program against this release.
    pub fn link_flags(self) -> [String; 3] {
        let root = self.root().display().to_string();
        [
            format!("-B{root}/usr/lib64"),
            format!("-L{root}/usr/lib64"),
            format!("--sysroot={root}"),
        ]
    }
}
