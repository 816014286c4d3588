//! What a PE file exports, by name and by ordinal.
//!
//! goblin's `ExportData` is not used: it allocates whatever counts the file claims, and silently drops damaged entries.

use goblin::pe::export::ExportDirectoryTable;
use scroll::LE;

use super::headers::Pe;
use crate::binary::error::{Error, Result};
use crate::binary::symbols::{Export, SymbolLists};
use crate::paths;

/// Ordinals have 16 bits.
const MOST_EXPORTS: u32 = 1 << 16;

/// Reads the exports and anchors. The result lists no imports.
pub fn exports(pe: &Pe) -> Result<SymbolLists> {
    let (mut listed, directory) = (SymbolLists::default(), pe.directories.get_export_table());
    let (Some(directory), Some(offset)) = (directory, pe.table(directory)?) else {
        return Ok(listed);
    };
    let table: ExportDirectoryTable = pe.file.parse(offset, LE)?;
    let start = directory.virtual_address;
    let forwarders = start..start.saturating_add(directory.size);
    let mut by_position = Vec::new();
    for position in 0..table.address_table_entries.min(MOST_EXPORTS) {
        let export = match u32::from_le_bytes(entry(pe, table.export_address_table_rva, position)?)
        {
            0 => None,
            address if forwarders.contains(&address) => Some(forwarded(pe.text(address)?)?),
            address => Some(pe.offset_of(address).map_or(Export::Defined, Export::At)),
        };
        if let Some(export) = &export {
            let ordinal = format!("#{}", table.ordinal_base.wrapping_add(position));
            listed.exports.insert(ordinal.into_bytes(), export.clone());
        }
        by_position.push(export);
    }
    let code = pe.section_named(b".text").unwrap_or_default();
    for index in 0..table.number_of_name_pointers.min(MOST_EXPORTS) {
        let name = pe.text(u32::from_le_bytes(entry(
            pe,
            table.name_pointer_rva,
            index,
        )?))?;
        let position = u16::from_le_bytes(entry(pe, table.ordinal_table_rva, index)?);
        let Some(Some(export)) = by_position.get(usize::from(position)) else {
            continue;
        };
        match export {
            // Only functions have a plain symbol in the import library. `??` starts the
            // operators and templates, which other libraries may define as well.
            Export::At(offset) if code.contains(offset) && !name.starts_with(b"??") => {
                listed.anchors.push(name.to_vec());
            }
            Export::Forwarded { library, name } => {
                pe.file.budget().spend(2 * (library.len() + name.len()))?;
            }
            _ => {}
        }
        listed.exports.insert(name.to_vec(), export.clone());
    }
    Ok(listed)
}

/// Reads entry `index` of the array at `address`.
fn entry<const N: usize>(pe: &Pe, address: u32, index: u32) -> Result<[u8; N]> {
    let offset = pe.offset_of(address)? + N as u64 * u64::from(index);
    pe.file.array(offset)
}

/// Parses a forwarder, `LIBRARY.function` or `LIBRARY.#ordinal`. The library's name may itself contain dots.
fn forwarded(text: &[u8]) -> Result<Export> {
    let dot = text.iter().rposition(|&byte| byte == b'.');
    let dot = dot.ok_or(Error::Damaged("a bad forwarded export"))?;
    let mut library = paths::name_from_bytes(&text[..dot]);
    if !text[..dot].contains(&b'.') {
        library.push(".dll");
    }
    Ok(Export::Forwarded {
        library,
        name: text[dot + 1..].to_vec(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::mapped_file::MappedFile;
    use crate::binary::pe::forge::{Forge, SECTION_OFFSET};
    use crate::binary::testing::words;

    fn forwarded_to(library: &str, name: &str) -> Export {
        Export::Forwarded {
            library: library.into(),
            name: name.into(),
        }
    }

    #[test]
    fn a_forwarder_is_split_at_its_last_dot() {
        assert_eq!(forwarded(b"c10.name"), Ok(forwarded_to("c10.dll", "name")));
        assert_eq!(forwarded(b"c10.#3"), Ok(forwarded_to("c10.dll", "#3")));
        assert_eq!(forwarded(b"a.exe.name"), Ok(forwarded_to("a.exe", "name")));
        let error = Error::Damaged("a bad forwarded export");
        assert_eq!(forwarded(b"name"), Err(error));
    }

    /// Builds a DLL in which ordinal 5 is `own`, 6 is unused, and 7 is `moved`, a forwarder to another DLL.
    fn library(claimed_count: u32) -> Pe {
        let mut forge = Forge::new(true);
        let code = forge.add(b"code");
        let names = [forge.add(b"moved\0"), forge.add(b"own\0")];
        let (names, positions) = (forge.add(&words(&names)), forge.add(&[2, 0, 0, 0]));
        let start = forge.add(&[]);
        let (forwarder, addresses) = (start + 40, start + 48);
        forge.add(&words(&[0, 0, 0, 0, 5, claimed_count, 2]));
        forge.add(&words(&[addresses, names, positions]));
        forge.add(b"c10.new\0");
        forge.add(&words(&[code, 0, forwarder]));
        forge.directories[0] = [start, 48];
        Pe::parse(MappedFile::holding(&forge.finish())).unwrap()
    }

    #[test]
    fn exports_have_an_ordinal_and_maybe_a_name() {
        let listed = exports(&library(3)).unwrap();
        let own = Export::At(SECTION_OFFSET.into());
        let moved = forwarded_to("c10.dll", "new");
        let expected = [
            ("#5", &own),
            ("own", &own),
            ("#7", &moved),
            ("moved", &moved),
        ];
        let expected = expected.map(|(name, export)| (name.into(), export.clone()));
        assert_eq!(listed.exports, expected.into());
        assert_eq!(listed.anchors, [b"own"]);
    }

    #[test]
    fn an_absurd_count_is_an_error() {
        let pe = library(u32::MAX);
        assert_eq!(exports(&pe).err(), Some(pe.file.cut_short()));
    }
}
