//! Keeps an ad-hoc code signature valid. Apple silicon kills a process whose pages do not match the signature's hashes.

use goblin::mach::load_command::{LC_CODE_SIGNATURE, LinkeditDataCommand};
use sha2::{Digest, Sha256, Sha384};
use torch_link_guard_loader::binary::macho::Slice;
use torch_link_guard_loader::binary::{Error, MappedFile, Result};

use super::edits::Patch;

// goblin does not read code signatures.
const CSMAGIC_EMBEDDED_SIGNATURE: u32 = 0xfade_0cc0;
const CSMAGIC_CODEDIRECTORY: u32 = 0xfade_0c02;
const CS_ADHOC: u32 = 2;
/// A limit on the number of blobs, which is higher than in any real signature.
const MAX_BLOBS: u32 = 64;

/// Recomputes the hashes of the pages that `front` overwrites at the start of `slice`.
pub fn refresh(file: &MappedFile, slice: &Slice, front: &[u8], patch: &mut Patch) -> Result<()> {
    let commands = slice.commands(file)?;
    let Some(command) = commands
        .iter()
        .find(|command| command.kind == LC_CODE_SIGNATURE)
    else {
        return Ok(());
    };
    let start = slice.offset(command.fields::<LinkeditDataCommand>()?.dataoff);
    let count = read_u32(file, start + 8)?;
    if read_u32(file, start)? != CSMAGIC_EMBEDDED_SIGNATURE || count > MAX_BLOBS {
        return Err(Error::Damaged("a bad code signature"));
    }
    for index in 0..u64::from(count) {
        let blob = start + u64::from(read_u32(file, start + 16 + 8 * index)?);
        if read_u32(file, blob)? == CSMAGIC_CODEDIRECTORY {
            let is_refreshed = refresh_directory(file, slice, blob, front, patch)?;
            patch.breaks_signature |= !is_refreshed;
        }
    }
    Ok(())
}

/// Updates the hashes in one code directory. Returns false if they are signed with a certificate, or if their hash type
/// or page size is not supported here.
fn refresh_directory(
    file: &MappedFile,
    slice: &Slice,
    at: u64,
    front: &[u8],
    patch: &mut Patch,
) -> Result<bool> {
    let field = |offset: u64| read_u32(file, at + offset);
    let (flags, hashes, pages, limit) = (
        field(12)?,
        at + u64::from(field(16)?),
        field(28)?,
        u64::from(field(32)?),
    );
    let [hash_size, hash_type, _, page_bits] = field(36)?.to_be_bytes();
    let digest: fn(&[u8]) -> Vec<u8> = match (hash_type, hash_size) {
        (2, 32) | (3, 20) => |page| Sha256::digest(page).to_vec(),
        (4, 48) => |page| Sha384::digest(page).to_vec(),
        _ => return Ok(false),
    };
    if flags & CS_ADHOC == 0 || !(9..=20).contains(&page_bits) {
        return Ok(false);
    }
    for (index, changed) in (0..u64::from(pages)).zip(front.chunks(1 << page_bits)) {
        let start = index << page_bits;
        let mut page = file
            .bytes(
                slice.start + start,
                limit.saturating_sub(start).min(1 << page_bits),
            )?
            .to_vec();
        page.iter_mut()
            .zip(changed)
            .for_each(|(old, new)| *old = *new);
        let slot = file.require(hashes + index * u64::from(hash_size), hash_size.into())?;
        patch.write(slot.start, &digest(&page)[..hash_size.into()]);
    }
    Ok(true)
}

fn read_u32(file: &MappedFile, offset: u64) -> Result<u32> {
    file.parse(offset, scroll::BE)
}
