//! A release or a build of libtorch, as `setup --torch` and the `libtorch` key of a manifest name it.

use std::fmt::{self, Display};
use std::str::FromStr;

use torch_link_guard_loader::stored;
use torch_link_guard_loader::version::Version;

use crate::catalog;

#[derive(Clone, Debug, PartialEq)]
pub struct NamedTorch {
    /// The release. One with only two numbers, such as 2.13, means the patch release that tch requires.
    pub release: Version,
    /// The build variant, such as `cu126` or `cpu`.
    pub variant: Option<String>,
}

stored! { struct NamedTorch { release, variant } }

impl NamedTorch {
    /// Whether a libtorch of this release, built against this CUDA, is the one that is named.
    pub(crate) fn is_met_by(&self, release: &Version, cuda: Option<&Version>) -> bool {
        let count = self.release.precision().min(3);
        self.release.numbers()[..count] == release.numbers()[..count]
            && (self.variant.as_ref()).is_none_or(|variant| *variant == catalog::variant_name(cuda))
    }

    /// Returns the release to install for a tch that is written for `wanted`.
    pub fn release_for(&self, wanted: Option<&Version>) -> Version {
        let [major, minor, patch] = self.release.numbers();
        let wanted_by_tch = wanted.filter(|_| self.release.precision() < 3);
        wanted_by_tch
            .cloned()
            .unwrap_or_else(|| Version::new(major, minor, patch))
    }
}

impl Display for NamedTorch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variant {
            Some(variant) => write!(f, "{}+{variant}", self.release),
            None => self.release.fmt(f),
        }
    }
}

impl FromStr for NamedTorch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|expected| format!("expected {expected}"))
    }
}

impl NamedTorch {
    /// Parses a version as pip and `torch.__version__` write it. The error says what was expected.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text
            .to_ascii_lowercase()
            .replace([' ', '"', '\''], "")
            .replace("%2b", "+");
        let text = text.trim_start_matches("lib").trim_start_matches("torch");
        let mut parts = text.trim_start_matches(['=', '-', 'v']).splitn(2, '+');
        let release = parts.next().and_then(|number| number.parse().ok());
        let release = release
            .filter(|version: &Version| version.precision() > 1 && version.major() > 0)
            .ok_or("a release of PyTorch such as 2.13.0, or a build such as 2.13.0+cu126")?;
        let variant = parts.next().map(|label| {
            let cuda = catalog::cuda_of_variant(&label.replace('.', "")).filter(|cuda| cuda.major() >= 9);
            (cuda.is_some() || label == "cpu")
                .then(|| catalog::variant_name(cuda.as_ref()))
                .ok_or("+cpu, or a CUDA such as +cu126; install any other build yourself, and name it in LIBTORCH")
        });
        Ok(Self {
            release,
            variant: variant.transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_is_read_as_people_write_it() {
        for text in [
            " 2.13.0+cu126",
            "v2.13.0+CU126",
            "torch==2.13.0+cu12.6",
            "'2.13.0%2Bcu126'",
        ] {
            let expected = NamedTorch {
                release: Version::new(2, 13, 0),
                variant: Some("cu126".to_owned()),
            };
            assert_eq!(text.parse(), Ok(expected), "{text}");
        }
        for text in [
            "",
            "2",
            "0.28",
            "2,13",
            "2.13.0+",
            "2.13.0+cu12",
            "2.13.0+rocm7.2",
            "2.13.0.dev1",
        ] {
            assert!(text.parse::<NamedTorch>().is_err(), "{text}");
        }
    }
}
