//! The architecture of an NVIDIA GPU.

use std::fmt::{self, Display};
use std::str::FromStr;

use torch_link_guard_loader::stored;

/// A GPU's compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Capability {
    pub major: u32,
    pub minor: u32,
}

stored! { struct Capability { major, minor } }

impl Capability {
    /// Converts the number in a name such as `sm_86`.
    pub const fn from_sm(number: u32) -> Self {
        Self {
            major: number / 10,
            minor: number % 10,
        }
    }
}

impl Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.major, self.minor)
    }
}

impl FromStr for Capability {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        // In PyTorch's and CMake's lists, these suffixes say which kind of code to build for the GPU.
        let bare = ["+ptx", "-real", "-virtual"]
            .iter()
            .find_map(|kind| lower.strip_suffix(kind))
            .unwrap_or(&lower)
            .trim_start_matches("compute")
            .trim_start_matches("sm")
            .trim_start_matches('_');
        let digits = match bare.trim_end_matches(['a', 'f']) {
            dotted if dotted.len() > 2 && dotted.find('.') == Some(dotted.len() - 2) => {
                dotted.replace('.', "")
            }
            plain => plain.to_owned(),
        };
        // A bare 12 could be sm_12 or 12.0, and a card's name, such as 4090, is not a capability.
        match digits.parse() {
            Ok(number @ 20..300) => Ok(Self::from_sm(number)),
            _ => Err("a compute capability such as sm_86 or 8.6".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities_are_read_in_each_spelling() {
        for text in [
            "sm_86",
            "SM86",
            "8.6",
            "86",
            "compute_86",
            "8.6+PTX",
            "86-real",
            "86-Virtual",
            "8.6a+ptx",
        ] {
            assert_eq!(text.parse(), Ok(Capability::from_sm(86)), "{text}");
        }
        assert_eq!("12.0".parse(), Ok(Capability::from_sm(120)));
        for text in [
            "", "8", "12", "4090", "8.60", "8,6", "é.1", "A100", "+PTX", "8.6+", "86-fake",
        ] {
            assert!(text.parse::<Capability>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_reads_back_or_is_refused() {
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let property = |text: String| {
            if let Ok(gpu) = text.parse::<Capability>() {
                assert_eq!(gpu.to_string().parse(), Ok(gpu));
            }
            Ok(())
        };
        runner.run(&"(sm_|é)?[0-9.]{0,12}[a+é]?", property).unwrap();
    }
}
