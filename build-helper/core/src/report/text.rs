//! Small pieces of message text.

use std::fmt::{Debug, Display};

/// Escapes control characters. Names come from untrusted files, and must not control a terminal or Cargo.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Quotes a value as the user typed it. `Debug` alone would double each backslash of a Windows path.
pub fn quoted(value: &impl Debug) -> String {
    format!("{value:?}").replace(r"\\", r"\")
}

/// Joins items with commas, and counts those past `limit`.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let (mut shown, mut rest) = (Vec::new(), 0_usize);
    for item in items {
        match shown.len() < limit {
            true => shown.push(item.to_string()),
            false => rest += 1,
        }
    }
    match rest {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

/// Finds the known word that a mistyped one most likely stands for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let scored = known
        .into_iter()
        .map(|word| (strsim::jaro_winkler(&typed, word), word));
    let best = scored.max_by(|one, other| one.0.total_cmp(&other.0));
    best.filter(|(score, _)| *score > 0.8).map(|(_, word)| word)
}

/// Appends the nearest match, if there is one, to the description of an expected value.
pub(crate) fn with_nearest<'a>(
    expected: String,
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    match nearest(typed, known) {
        Some(word) => format!("{expected} (the nearest is {word})"),
        None => expected,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_list_is_cut_and_counted() {
        assert_eq!(super::listed(1..=3, 3), "1, 2, 3");
        assert_eq!(super::listed(1..=5, 3), "1, 2, 3 and 2 more");
    }
}
