//! The kinds of program that rustc links through, and how each takes a linker's options.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Gcc,
    Clang,
    /// Zig's driver, or any driver that is not recognised, since zig's accepts the fewest options.
    Zig,
    /// A linker that rustc runs without a compiler driver.
    Direct,
    Msvc,
}

impl Family {
    /// Wraps arguments so that they reach the linker itself. Unlike `-Wl,`, `-Xlinker` allows commas in a path.
    pub fn pass(self, words: &[&str]) -> Vec<String> {
        match self {
            Self::Direct | Self::Msvc => words.iter().map(|&word| word.to_owned()).collect(),
            _ if words.iter().any(|word| word.contains(',')) => words
                .iter()
                .flat_map(|&word| ["-Xlinker", word])
                .map(str::to_owned)
                .collect(),
            _ => vec![format!("-Wl,{}", words.join(","))],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comma_in_a_path_survives_a_driver() {
        assert_eq!(Family::Gcc.pass(&["-rpath", "/a"]), ["-Wl,-rpath,/a"]);
        assert_eq!(
            Family::Gcc.pass(&["-rpath", "/a,b"]),
            ["-Xlinker", "-rpath", "-Xlinker", "/a,b"]
        );
        assert_eq!(Family::Direct.pass(&["-rpath", "/a,b"]), ["-rpath", "/a,b"]);
    }
}
