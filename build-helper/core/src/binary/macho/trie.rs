//! The export trie, in which dyld looks names up.

use std::ffi::CStr;

/// A node holds the size of its export's data, that data, and its edges. None if it is damaged.
pub fn contains(trie: &[u8], mut name: &[u8]) -> Option<bool> {
    let mut node = trie;
    'nodes: loop {
        let data_size = take_uleb128(&mut node)?;
        if name.is_empty() {
            return Some(data_size > 0);
        }
        node.split_off(..data_size)?;
        for _ in 0..*node.split_off_first()? {
            let label = CStr::from_bytes_until_nul(node).ok()?.to_bytes();
            node.split_off(..=label.len())?;
            let offset = take_uleb128(&mut node)?;
            // Each step uses up some of the name, so a loop in the trie cannot go on for ever.
            if let Some(rest) = name.strip_prefix(label).filter(|_| !label.is_empty()) {
                (name, node) = (rest, trie.get(offset..)?);
                continue 'nodes;
            }
        }
        return Some(false);
    }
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
