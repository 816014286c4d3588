//! Reads a linker's command line.

use std::ffi::OsString;

use torch_link_guard_loader::files;

/// Returns the arguments, with each `@file` replaced by its contents.
pub fn expand(arguments: &[OsString]) -> Vec<String> {
    let expand_one = |argument: &OsString| {
        let word = argument.to_string_lossy().into_owned();
        let contents = word
            .strip_prefix('@')
            .and_then(|path| files::read_small(path.as_ref()));
        contents.map_or_else(|| vec![word], |bytes| response_file(&bytes))
    };
    arguments.iter().flat_map(expand_one).collect()
}

fn response_file(bytes: &[u8]) -> Vec<String> {
    // rustc writes UTF-16 for MSVC linkers, where a backslash escapes only a quote.
    let wide = bytes.strip_prefix(&[0xff, 0xfe]).map(|rest| {
        rest.chunks_exact(2)
            .map(|pair| u16::from_le_bytes([pair[0], pair[1]]))
    });
    let is_msvc = wide.is_some();
    let text = wide.map_or_else(
        || String::from_utf8_lossy(bytes).into_owned(),
        |units| String::from_utf16_lossy(&units.collect::<Vec<_>>()),
    );
    let (mut words, mut word, mut quote, mut characters) =
        (Vec::new(), String::new(), None, text.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '\\' if !is_msvc || characters.peek() == Some(&'"') => word.extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote.is_none() && character.is_ascii_whitespace() => {
                words.push(std::mem::take(&mut word))
            }
            _ => word.push(character),
        }
    }
    words
        .into_iter()
        .chain([word])
        .filter(|word| !word.is_empty())
        .collect()
}
