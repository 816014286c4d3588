//! Finds text in bytes.

use std::io::BufRead;

/// Returns the offset of the first `needle` in `haystack`.
///
/// It scans for the needle's rarest byte with `skip_until`, which is optimised even when this crate is not.
pub fn position(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    const COMMONEST_FIRST: &[u8] = b"\0 \xff\x01eatinrsol_.dcumpf0123gbh\nvxy";
    let rarity = |byte: &u8| {
        COMMONEST_FIRST
            .iter()
            .position(|common| common == byte)
            .unwrap_or(usize::MAX)
    };
    let rarest = (0..needle.len()).max_by_key(|&at| rarity(&needle[at]))?;
    let mut rest = haystack.get(rarest..)?;
    while !rest.is_empty() {
        rest.skip_until(needle[rarest]).ok()?;
        let at = haystack.len() - rest.len() - 1 - rarest;
        if haystack[at] == needle[0] && haystack[at..].starts_with(needle) {
            return Some(at);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::sample::select;

    use super::*;
    use crate::binary::testing::for_all;

    #[test]
    fn agrees_with_the_plain_search() {
        let bytes = |sizes| vec(select(&b"\0aZ"[..]), sizes);
        for_all((bytes(0..40), bytes(1..5)), |(haystack, needle)| {
            let mut windows = haystack.windows(needle.len());
            let expected = windows.position(|window| window == needle);
            assert_eq!(position(&haystack, &needle), expected);
        });
    }
}
