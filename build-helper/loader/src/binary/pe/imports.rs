//! The DLLs that a PE file imports, and the names that it wants from each.
//!
//! goblin's `ImportData` reads every list at once and without a limit, so this walks its records.

use goblin::pe::import::{Bitfield, ImportDirectoryEntry, SIZEOF_IMPORT_DIRECTORY_ENTRY};
use scroll::{LE, Pread};

use super::headers::Pe;
use crate::binary::error::Result;
use crate::binary::linkage::{MOST_NEEDS, Need, NeedKind};
use crate::binary::symbols::Import;
use crate::paths;

/// An entry of the delay-import table, which goblin does not read.
#[derive(Pread)]
struct DelayImportEntry {
    _attributes: u32,
    name_rva: u32,
    _module_handle_rva: u32,
    _address_table_rva: u32,
    name_table_rva: u32,
    _bound_table_rva: u32,
    _unload_table_rva: u32,
    _time_stamp: u32,
}

pub(crate) struct ImportList {
    pub need: Need,
    names_address: u32,
}

/// Returns one list for each imported DLL. Stops after `MOST_NEEDS + 1` entries of a table, which is
/// enough to refuse the file.
pub(crate) fn import_lists(pe: &Pe) -> Result<Vec<ImportList>> {
    let (directories, mut lists) = (&pe.directories, Vec::new());
    for (directory, kind) in [
        (directories.get_import_table(), NeedKind::Required),
        (directories.get_delay_import_descriptor(), NeedKind::Delayed),
    ] {
        let Some(table) = pe.table(directory)? else {
            continue;
        };
        for index in 0..=MOST_NEEDS {
            let (library_address, names_address) = descriptor(pe, table, index, kind)?;
            if library_address == 0 {
                break;
            }
            let name = paths::name_from_bytes(pe.text(library_address)?);
            lists.push(ImportList {
                need: Need { name, kind },
                names_address,
            });
        }
    }
    Ok(lists)
}

/// Returns the addresses of a DLL's name and of its list of imports.
fn descriptor(pe: &Pe, table: u64, index: usize, kind: NeedKind) -> Result<(u32, u32)> {
    if kind == NeedKind::Delayed {
        let offset = table + (index * size_of::<DelayImportEntry>()) as u64;
        let entry: DelayImportEntry = pe.file.parse(offset, LE)?;
        return Ok((entry.name_rva, entry.name_table_rva));
    }
    let offset = table + (index * SIZEOF_IMPORT_DIRECTORY_ENTRY) as u64;
    let entry: ImportDirectoryEntry = pe.file.parse(offset, LE)?;
    // Old linkers write only the import address table, which the loader overwrites.
    match entry.import_lookup_table_rva {
        0 => Ok((entry.name_rva, entry.import_address_table_rva)),
        names => Ok((entry.name_rva, names)),
    }
}

pub fn imports(pe: &Pe) -> Result<Vec<Import>> {
    let mut imports = Vec::new();
    for list in import_lists(pe)? {
        if pe.is_64 {
            read_list::<u64>(pe, &list, &mut imports)?;
        } else {
            read_list::<u32>(pe, &list, &mut imports)?;
        }
    }
    Ok(imports)
}

fn read_list<'a, Entry: Bitfield<'a>>(
    pe: &'a Pe,
    list: &ImportList,
    imports: &mut Vec<Import>,
) -> Result<()> {
    let (library, mut offset) = (&list.need.name, pe.offset_of(list.names_address)?);
    loop {
        let name = match pe.file.parse::<Entry, _>(offset, LE)? {
            entry if entry.is_zero() => return Ok(()),
            entry if entry.is_ordinal() => format!("#{}", entry.to_ordinal()).into_bytes(),
            // The name follows a two-byte hint.
            entry => pe.text(entry.to_rva() + 2)?.to_vec(),
        };
        // The cost is doubled, since callers copy the list.
        let cost = 2 * (size_of::<Import>() + library.len()) + name.len();
        pe.file.budget().spend(cost)?;
        imports.push(Import::from_library(name, library));
        offset += Entry::size_of() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binary::mapped_file::MappedFile;
    use crate::binary::pe::forge::Forge;
    use crate::binary::testing::words;

    #[test]
    fn names_and_ordinals_come_from_both_kinds_of_list() {
        for is_64 in [false, true] {
            let mut forge = Forge::new(is_64);
            let (early, late) = (forge.add(b"early.dll\0"), forge.add(b"late.dll\0"));
            let name = forge.add(b"\0\0name\0");
            let list = forge.add(&match is_64 {
                true => words(&[name, 0, 7, 1 << 31, 0, 0]),
                false => words(&[name, 7 | 1 << 31, 0]),
            });
            for (directory, descriptor) in [
                (1, words(&[0, 0, 0, early, list])),
                (13, words(&[1, late, 0, 0, list, 0, 0, 0])),
            ] {
                forge.directories[directory][0] = forge.add(&descriptor);
                forge.add(&[0; 32]);
            }
            let pe = Pe::parse(MappedFile::holding(&forge.finish())).unwrap();
            let kinds = import_lists(&pe)
                .unwrap()
                .into_iter()
                .map(|list| list.need.kind);
            assert!(kinds.eq([NeedKind::Required, NeedKind::Delayed]));
            let show = |import: Import| {
                let library = import.library.unwrap();
                format!("{} {}", library.display(), import.name.escape_ascii())
            };
            let shown: Vec<String> = imports(&pe).unwrap().into_iter().map(show).collect();
            let expected = [
                "early.dll name",
                "early.dll #7",
                "late.dll name",
                "late.dll #7",
            ];
            assert_eq!(shown, expected);
        }
    }
}
