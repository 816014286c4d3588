//! Writes a stub: a shared library only for the linker to read, with a SONAME and some function names.

use goblin::container::Ctx;
use goblin::elf::dynamic::{DT_NULL, DT_SONAME, Dyn};
use goblin::elf::header::{ET_DYN, Header};
use goblin::elf::section_header::{
    SHF_ALLOC, SHF_EXECINSTR, SHT_DYNAMIC, SHT_DYNSYM, SHT_NULL, SHT_PROGBITS, SHT_STRTAB,
    SectionHeader,
};
use goblin::elf::sym::{STB_GLOBAL, STT_FUNC, Sym};
use scroll::Pwrite;
use scroll::ctx::TryIntoCtx;

use crate::binary::error::{Error, Result};
use crate::binary::mapped_file::MappedFile;

const STRINGS: u32 = 1;
const CODE: usize = 2;
const ALIGNMENT: usize = 16;

/// Returns the bytes of a stub with the same class, byte order, CPU and ABI as `template`.
pub fn stub_library(template: &MappedFile, soname: &str, functions: &[String]) -> Result<Vec<u8>> {
    let header: Header = template.parse(0, scroll::LE)?;
    write(header, soname, functions).map_err(|_| Error::Damaged("a bad ELF header"))
}

fn write(template: Header, soname: &str, functions: &[String]) -> goblin::error::Result<Vec<u8>> {
    let context = Ctx::new(template.container()?, template.endianness()?);
    let mut strings = vec![0];
    let mut add_string = |text: &str| {
        strings.extend([text.as_bytes(), b"\0"].concat());
        strings.len() - text.len() - 1
    };
    let names = [".dynstr", ".text", ".dynsym", ".dynamic"].map(&mut add_string);
    let dynamic = [(DT_SONAME, add_string(soname) as u64), (DT_NULL, 0)]
        .map(|(d_tag, d_val)| Dyn { d_tag, d_val });
    let mut symbols = vec![Sym::default()];
    for (index, function) in functions.iter().enumerate() {
        symbols.push(Sym {
            st_name: add_string(function),
            st_info: STB_GLOBAL << 4 | STT_FUNC,
            st_shndx: CODE,
            // Each function gets its own address, since linkers treat symbols at one address as aliases.
            st_value: (ALIGNMENT * (index + 1)) as u64,
            ..Sym::default()
        });
    }
    let (symbol_size, entry_size) = (Sym::size(context.container), Dyn::size(context.container));
    let sections = [
        (SHT_STRTAB, 0, strings),
        (SHT_PROGBITS, 0, vec![0; ALIGNMENT * symbols.len()]),
        (
            SHT_DYNSYM,
            symbol_size,
            encode(symbols, symbol_size, context)?,
        ),
        (
            SHT_DYNAMIC,
            entry_size,
            encode(dynamic, entry_size, context)?,
        ),
    ];

    let mut file = vec![0; Header::size(context)];
    let mut headers = vec![SectionHeader {
        sh_type: SHT_NULL,
        ..SectionHeader::default()
    }];
    for ((sh_type, entry_size, contents), sh_name) in sections.into_iter().zip(names) {
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        headers.push(SectionHeader {
            sh_name,
            sh_type,
            sh_flags: (SHF_ALLOC
                | if sh_type == SHT_PROGBITS {
                    SHF_EXECINSTR
                } else {
                    0
                })
            .into(),
            sh_addr: 0,
            sh_offset: file.len() as u64,
            sh_size: contents.len() as u64,
            sh_link: if entry_size > 0 { STRINGS } else { 0 },
            // For a symbol table, this is the index of the first symbol that is not local.
            sh_info: (sh_type == SHT_DYNSYM).into(),
            sh_addralign: ALIGNMENT as u64,
            sh_entsize: entry_size as u64,
        });
        file.extend(contents);
    }
    file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
    let header = Header {
        e_type: ET_DYN,
        e_entry: 0,
        e_phoff: 0,
        e_phnum: 0,
        e_shoff: file.len() as u64,
        e_shentsize: SectionHeader::size(context) as u16,
        e_shnum: headers.len() as u16,
        e_shstrndx: STRINGS as u16,
        ..template
    };
    file.pwrite_with(header, 0, context.le)?;
    file.extend(encode(headers, SectionHeader::size(context), context)?);
    Ok(file)
}

fn encode<T>(
    records: impl IntoIterator<Item = T>,
    size: usize,
    context: Ctx,
) -> goblin::error::Result<Vec<u8>>
where
    T: TryIntoCtx<Ctx, Error = goblin::error::Error>,
{
    let mut bytes = Vec::new();
    for record in records {
        let offset = bytes.len();
        bytes.resize(offset + size, 0);
        bytes.pwrite_with(record, offset, context)?;
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use goblin::container::Container;
    use goblin::elf::{Elf, Symtab};

    use super::*;

    #[test]
    fn a_stub_reads_back_in_each_class_and_byte_order() {
        for context in [
            Ctx::new(Container::Big, scroll::LE),
            Ctx::new(Container::Little, scroll::BE),
        ] {
            let mut template = Header::new(context);
            template.e_ident[goblin::elf::header::EI_DATA] =
                if context.le == scroll::LE { 1 } else { 2 };
            let file = write(template, "/opt/liba.so", &["first".to_owned()]).unwrap();
            let elf = Elf::parse(&file).unwrap();
            let table = &elf.section_headers[3];
            let symbol = Symtab::parse(&file, table.sh_offset as usize, 2, context)
                .unwrap()
                .get(1)
                .unwrap();
            assert!(
                symbol.is_function() && elf.shdr_strtab.get_at(symbol.st_name) == Some("first")
            );
        }
    }
}
