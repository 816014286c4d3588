//! The export trie, in which dyld looks names up. goblin can only list the whole of it.

use std::ffi::CStr;

use crate::binary::budget::Budget;
use crate::binary::error::{Error, Result};

const DAMAGED: Error = Error::Damaged("a bad export trie");

/// Whether the trie exports `name`. A node consists of the size of its export's data, that data, and its edges.
pub fn contains(trie: &[u8], mut name: &[u8], budget: &Budget) -> Result<bool> {
    let mut node = trie;
    'nodes: loop {
        let data_size = take_uleb128(&mut node).ok_or(DAMAGED)?;
        if name.is_empty() {
            return Ok(data_size > 0);
        }
        node.split_off(..data_size).ok_or(DAMAGED)?;
        for _ in 0..*node.split_off_first().ok_or(DAMAGED)? {
            let (label, offset) = take_edge(&mut node).ok_or(DAMAGED)?;
            budget.spend(1 + label.len() / 16)?;
            // Each step uses up some of the name, so a loop in the trie cannot go on for ever.
            if let Some(rest) = name.strip_prefix(label).filter(|_| !label.is_empty()) {
                (name, node) = (rest, trie.get(offset..).ok_or(DAMAGED)?);
                continue 'nodes;
            }
        }
        return Ok(false);
    }
}

/// Reads an edge: a part of a name, and the offset of the node that it leads to.
fn take_edge<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], usize)> {
    let label = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
    bytes.split_off(..=label.len())?;
    Some((label, take_uleb128(bytes)?))
}

fn take_uleb128(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::arbitrary::any;
    use proptest::collection::vec;

    use super::*;
    use crate::binary::testing::for_all;

    /// A trie that exports `_ab`, `_abc` and `_x`.
    const TRIE: &[u8] = b"\0\x01_\0\x05\0\x02ab\0\x0ex\0\x15\x02\0\0\x01c\0\x15\x02\0\0\0";

    fn contains(trie: &[u8], name: &[u8]) -> Option<bool> {
        super::contains(trie, name, &Budget::default()).ok()
    }

    #[test]
    fn only_whole_names_are_exports() {
        for name in ["_ab", "_abc", "_x"] {
            assert_eq!(contains(TRIE, name.as_bytes()), Some(true), "{name}");
        }
        for name in ["", "_", "_a", "_abcd", "ab"] {
            assert_eq!(contains(TRIE, name.as_bytes()), Some(false), "{name}");
        }
    }

    #[test]
    fn loops_end_and_damage_is_an_error() {
        assert_eq!(contains(b"\0\x01a\0\0", b"aaaa"), Some(false));
        assert_eq!(contains(b"\0\x01\0\0", b"a"), Some(false));
        assert_eq!(contains(b"\0\x01a\0\x7f", b"a"), None);
        assert_eq!(contains(&[0xff; 32], b"a"), None);
        for_all((vec(0..6_u8, 0..32), vec(1..6_u8, 0..8)), |(trie, name)| {
            contains(&trie, &name);
        });
    }

    #[test]
    fn numbers_of_any_length_are_read() {
        for_all((any::<usize>(), 0..usize::BITS), |(bits, shift)| {
            let (mut rest, mut bytes) = (bits >> shift, Vec::new());
            while rest > 0x7f {
                bytes.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            bytes.push(rest as u8);
            assert_eq!(take_uleb128(&mut &bytes[..]), Some(bits >> shift));
        });
    }
}
