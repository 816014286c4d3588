//! Release numbers.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::str::FromStr;

use crate::stored;

/// A version of up to three numbers. It is displayed as it was written, since drivers have versions like `535.104.05`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    numbers: [u32; 3],
    text: String,
}

stored! { struct Version { numbers, text } }

impl Version {
    pub fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            numbers: [major, minor, patch],
            text: format!("{major}.{minor}.{patch}"),
        }
    }

    /// Parses the version that `text` starts with, such as `2.15.0` in `2.15.0+local`.
    pub fn leading(text: &str) -> Option<Self> {
        let digits = text
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .next()?;
        let parts: Vec<&str> = digits
            .split('.')
            .take_while(|part| !part.is_empty())
            .take(3)
            .collect();
        let mut numbers = [0; 3];
        for (number, part) in numbers.iter_mut().zip(&parts) {
            *number = part.parse().ok()?;
        }
        (!parts.is_empty()).then(|| Self {
            numbers,
            text: parts.join("."),
        })
    }

    /// Parses the version that follows `label` on the same line, skipping quotes and punctuation.
    pub fn after(text: &str, label: &str) -> Option<Self> {
        let (_, rest) = text.split_once(label)?;
        Self::leading(rest.trim_start_matches([' ', '\t', '"', '\'', ',', '=', ':']))
    }

    pub fn numbers(&self) -> [u32; 3] {
        self.numbers
    }

    pub fn major(&self) -> u32 {
        self.numbers[0]
    }

    /// Returns the major and minor numbers.
    pub fn series(&self) -> (u32, u32) {
        (self.numbers[0], self.numbers[1])
    }

    /// Returns how many numbers were written.
    pub fn precision(&self) -> usize {
        self.text.split('.').count()
    }

    /// Compares only the numbers that were written, so `525` is not below `525.60`.
    pub fn is_below(&self, minimum: &Self) -> bool {
        self.numbers[..self.precision()] < minimum.numbers[..self.precision()]
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = Self::leading(text).filter(|version| version.text == text);
        whole.ok_or_else(|| "a version such as 535.104".to_owned())
    }
}

/// Orders names by the numbers in them, so that `name-12.9` comes before `name-12.10`.
pub(crate) fn oldest_first(one: &[u8], other: &[u8]) -> Ordering {
    compare_names(one, other, |order| order)
}

/// Orders names with higher numbers first, and otherwise alphabetically.
pub fn newest_first(one: &[u8], other: &[u8]) -> Ordering {
    compare_names(one, other, Ordering::reverse)
}

fn compare_names(one: &[u8], other: &[u8], of_numbers: fn(Ordering) -> Ordering) -> Ordering {
    // A piece is a run of digits, or any other single byte.
    let pieces = |name| <[u8]>::chunk_by(name, |a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let compare = |(a, b): (&[u8], &[u8])| {
        if !(a[0].is_ascii_digit() && b[0].is_ascii_digit()) {
            return a[0].cmp(&b[0]);
        }
        let zeros = |digits: &[u8]| digits.iter().take_while(|&&digit| digit == b'0').count();
        let (short_a, short_b) = (&a[zeros(a)..], &b[zeros(b)..]);
        of_numbers((short_a.len(), short_a, a).cmp(&(short_b.len(), short_b, b)))
    };
    let mut orders = pieces(one).zip(pieces(other)).map(compare);
    orders
        .find(|order| order.is_ne())
        .unwrap_or(one.len().cmp(&other.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_version_is_compared_only_as_far_as_it_goes() {
        let below = |a: &str, b: &str| a.parse::<Version>().unwrap().is_below(&b.parse().unwrap());
        assert!(!below("525", "525.60.13") && below("525.59", "525.60.13") && below("470", "525"));
        assert_eq!(Version::leading("2.9.0a0+git").unwrap().as_str(), "2.9.0");
    }

    #[test]
    fn any_text_reads_back_or_is_refused() {
        let mut runner = proptest::test_runner::TestRunner::deterministic();
        let property = |text: String| {
            if let Some(version) = Version::leading(&text) {
                assert_eq!(version.as_str().parse(), Ok(version));
            }
            Ok(())
        };
        runner.run(&"(sm_|é)?[0-9.]{0,12}[a+é]?", property).unwrap();
    }

    #[test]
    fn numbers_in_names_are_compared_as_numbers() {
        let mut names = ["v12.10", "v9.2", "a", "v12.9", "v12.09", "v12"];
        names.sort_by(|a, b| oldest_first(a.as_bytes(), b.as_bytes()));
        assert_eq!(names, ["a", "v9.2", "v12", "v12.09", "v12.9", "v12.10"]);
        names.sort_by(|a, b| newest_first(a.as_bytes(), b.as_bytes()));
        assert_eq!(names, ["a", "v12", "v12.10", "v12.9", "v12.09", "v9.2"]);
    }
}
