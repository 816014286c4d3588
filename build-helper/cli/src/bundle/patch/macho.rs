//! Rewrites the load commands of a Mach-O file, so that its libraries resolve through `@loader_path`.

use std::ffi::OsStr;

use anyhow::ensure;
use goblin::mach::load_command::{
    DylibCommand, LC_ID_DYLIB, LC_RPATH, SIZEOF_LOAD_COMMAND, SIZEOF_RPATH_COMMAND,
};
use scroll::LE;
use torch_link_guard_loader::binary::macho::{Command, Slice};
use torch_link_guard_loader::binary::{Error, MappedFile};
use torch_link_guard_loader::libraries;

use super::edits::{Patch, encode};
use super::membership::{IsBundled, bundled_file_name};
use super::signature;

const LOADER_PATH: &[u8] = b"@loader_path";
const RPATH: &[u8] = b"@rpath/";

/// Computes the patch for a Mach-O file. `own_name` becomes the install name of a library, which programs that link it
/// will ask for.
pub fn patch(
    file: &MappedFile,
    own_name: Option<&OsStr>,
    lib_dir: &str,
    is_bundled: IsBundled,
) -> anyhow::Result<Patch> {
    let mut patch = Patch::default();
    for slice in Slice::all(file)? {
        let old = slice.commands(file)?;
        let new = rewritten(&old, own_name, lib_dir, is_bundled)?;
        if new.iter().eq(old.iter().map(|command| command.bytes)) {
            continue;
        }
        let (mut header, body) = (slice.header, new.concat());
        header.ncmds = u32::try_from(new.len())?;
        header.sizeofcmds = u32::try_from(body.len())?;
        let mut front = [encode([header], LE)?, body].concat();
        ensure!(
            front.len() as u64 <= contents_offset(file, &slice)?,
            "it has no room for longer load commands; link it with -Wl,-headerpad_max_install_names"
        );
        // Shorter commands must not leave the end of the old ones behind.
        front.resize(front.len().max(slice.headers_size() as usize), 0);
        signature::refresh(file, &slice, &front, &mut patch)?;
        patch.write(slice.start, front);
    }
    Ok(patch)
}

fn rewritten(
    old: &[Command],
    own_name: Option<&OsStr>,
    lib_dir: &str,
    is_bundled: IsBundled,
) -> anyhow::Result<Vec<Vec<u8>>> {
    let (mut commands, mut has_rpath, mut needs_rpath) = (Vec::new(), false, false);
    for &command in old {
        let mut replacement = None;
        match command.kind {
            LC_RPATH => {
                let rest = command.path()?.strip_prefix(LOADER_PATH);
                // dyld refuses a file that names one folder twice.
                if has_rpath || !matches!(rest, Some(b"" | b"/")) {
                    continue;
                }
                has_rpath = true;
            }
            LC_ID_DYLIB => {
                replacement = own_name
                    .map(|name| renamed(command, name.as_encoded_bytes()))
                    .transpose()?;
            }
            _ if command.need_kind().is_some() => {
                let path = command.path()?;
                let is_system = libraries::is_in_dyld_cache(&String::from_utf8_lossy(path));
                let file_name = bundled_file_name(path, is_bundled).filter(|_| !is_system);
                if let Some(file_name) = file_name.filter(|file_name| {
                    !lib_dir.is_empty() || path != [LOADER_PATH, b"/", file_name].concat()
                }) {
                    replacement = (path != [RPATH, file_name].concat())
                        .then(|| renamed(command, file_name))
                        .transpose()?;
                    needs_rpath = true;
                }
            }
            _ => {}
        }
        commands.push(replacement.unwrap_or_else(|| command.bytes.to_vec()));
    }
    let beside = (!has_rpath).then(|| LOADER_PATH.to_vec());
    let lib_dir = (!lib_dir.is_empty()).then(|| [LOADER_PATH, b"/", lib_dir.as_bytes()].concat());
    for folder in lib_dir.into_iter().chain(beside).filter(|_| needs_rpath) {
        let text_offset = SIZEOF_RPATH_COMMAND as u32;
        commands.push(with_text(LC_RPATH, &text_offset.to_le_bytes(), &folder)?);
    }
    Ok(commands)
}

/// Returns a copy of a load command whose library path is `@rpath/` followed by `file_name`.
fn renamed(command: Command, file_name: &[u8]) -> anyhow::Result<Vec<u8>> {
    let name_offset = command.fields::<DylibCommand>()?.dylib.name as usize;
    let fields = command.bytes.get(SIZEOF_LOAD_COMMAND..name_offset);
    let fields = fields.ok_or(Error::Damaged("a misplaced name"))?;
    with_text(command.kind, fields, &[RPATH, file_name].concat())
}

/// Builds a load command that ends in a string, padded to a multiple of 8 bytes.
fn with_text(kind: u32, fields: &[u8], text: &[u8]) -> anyhow::Result<Vec<u8>> {
    let size = (SIZEOF_LOAD_COMMAND + fields.len() + text.len() + 1).next_multiple_of(8);
    let mut bytes = [
        &kind.to_le_bytes(),
        &u32::try_from(size)?.to_le_bytes(),
        fields,
        text,
    ]
    .concat();
    bytes.resize(size, 0);
    Ok(bytes)
}

/// Returns the offset of the first section or segment contents. The header and the load commands must end before it.
fn contents_offset(file: &MappedFile, slice: &Slice) -> anyhow::Result<u64> {
    let mut starts: Vec<u64> = slice
        .sections(file)?
        .iter()
        .map(|section| section.offset.into())
        .collect();
    for command in slice.commands(file)? {
        starts.extend(command.segment()?.map(|segment| segment.fileoff));
    }
    Ok(starts
        .into_iter()
        .filter(|&start| start != 0)
        .min()
        .unwrap_or(0))
}
