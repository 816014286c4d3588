//! Reads the symbol index of a static library.

use std::path::Path;

use goblin::archive::{MAGIC, MemberHeader, SIZEOF_HEADER, SIZEOF_MAGIC};

use super::budget::Budget;
use super::error::{Error, Result};
use super::mapped_file::MappedFile;

/// Returns up to `limit` of the symbols that a System V or GNU archive defines.
pub fn defined_symbols(path: &Path, limit: u32) -> Result<Vec<Vec<u8>>> {
    first_names(&MappedFile::open(path, &Budget::default())?, limit)
}

fn first_names(file: &MappedFile, limit: u32) -> Result<Vec<Vec<u8>>> {
    const INDEX: u64 = (SIZEOF_MAGIC + SIZEOF_HEADER) as u64;
    let first_member: MemberHeader = file.parse(SIZEOF_MAGIC as u64, scroll::BE)?;
    if file.array(0)? != *MAGIC || !first_member.identifier.starts_with(b"/ ") {
        return Err(Error::Damaged("no symbol index"));
    }
    // goblin's `Index` would allocate for, and decode, every name of a huge library.
    let count: u32 = file.parse(INDEX, scroll::BE)?;
    let (mut offset, mut names) = (INDEX + 4 + 4 * u64::from(count), Vec::new());
    for _ in 0..count.min(limit) {
        let name = file.c_string(offset)?;
        offset += name.len() as u64 + 1;
        names.push(name.to_vec());
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive(member: &str, count: u32) -> MappedFile {
        let header = format!("!<arch>\n{member:<48}{:<10}`\n", 20);
        let index = [&count.to_be_bytes()[..], &[0; 8], b"one\0tw\xff\0"].concat();
        MappedFile::holding(&[header.as_bytes(), &index].concat())
    }

    #[test]
    fn names_come_in_order_up_to_the_limit() {
        let names = |limit| first_names(&archive("/", 2), limit).unwrap();
        assert_eq!(names(9), [b"one", b"tw\xff"]);
        assert_eq!(names(1), [b"one"]);
    }

    #[test]
    fn a_missing_or_absurd_index_is_an_error() {
        for member in ["a.o/", "//", "/SYM64/"] {
            let error = first_names(&archive(member, 2), 9);
            assert_eq!(error, Err(Error::Damaged("no symbol index")));
        }
        let absurd = archive("/", u32::MAX);
        assert_eq!(first_names(&absurd, u32::MAX), Err(absurd.cut_short()));
    }
}
