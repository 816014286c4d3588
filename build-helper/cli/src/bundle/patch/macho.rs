//! Rewrites the load commands of a Mach-O file, so that its libraries resolve through `@loader_path`.

use std::ffi::OsStr;

use anyhow::ensure;
use object::{LittleEndian as LE, bytes_of, macho};
use torch_link_guard_core::binary::macho::Slice;
use torch_link_guard_core::binary::{Source, damaged};
use torch_link_guard_core::catalog;

use super::{IsBundled, Patch, bundled_leaf, signature};

const LOADER_PATH: &[u8] = b"@loader_path";
const RPATH: &[u8] = b"@rpath/";

/// `own_name` becomes the install name of a library, which programs linked with it will ask for.
pub fn patch(
    source: &Source,
    own_name: Option<&OsStr>,
    is_bundled: IsBundled,
) -> anyhow::Result<Patch> {
    let mut patch = Patch::default();
    for slice in Slice::all(source)? {
        let commands = rewritten(&slice, own_name, is_bundled)?;
        if commands
            .iter()
            .map(Vec::as_slice)
            .eq(slice.commands()?.iter().map(|command| command.bytes))
        {
            continue;
        }
        let (mut header, body) = (slice.header, commands.concat());
        header.ncmds.set(LE, u32::try_from(commands.len())?);
        header.sizeofcmds.set(LE, u32::try_from(body.len())?);
        let mut front = [bytes_of(&header), &body].concat();
        ensure!(
            front.len() as u64 <= room(&slice)?,
            "it has no room for longer load commands; link it with -Wl,-headerpad_max_install_names"
        );
        // Shorter commands must not leave the end of the old ones behind.
        front.resize(
            front
                .len()
                .max(size_of_val(&header) + slice.header.sizeofcmds.get(LE) as usize),
            0,
        );
        signature::refresh(source, &slice, &front, &mut patch)?;
        patch.write(slice.start, front);
    }
    Ok(patch)
}

fn rewritten(
    slice: &Slice,
    own_name: Option<&OsStr>,
    is_bundled: IsBundled,
) -> anyhow::Result<Vec<Vec<u8>>> {
    let (mut commands, mut has_rpath, mut needs_rpath) = (Vec::new(), false, false);
    for command in slice.commands()? {
        let renamed = |leaf: &[u8]| -> anyhow::Result<Vec<u8>> {
            let library: &macho::DylibCommand<LE> = command.fields()?;
            let fields = command
                .bytes
                .get(8..library.dylib.name.offset.get(LE) as usize);
            with_text(
                command.kind,
                fields.ok_or_else(|| damaged("a misplaced name"))?,
                &[RPATH, leaf].concat(),
            )
        };
        let mut replacement = None;
        match command.kind {
            macho::LC_RPATH => {
                let rest = command.path()?.strip_prefix(LOADER_PATH);
                // dyld refuses a file that names one folder twice.
                if has_rpath || !matches!(rest, Some(b"" | b"/")) {
                    continue;
                }
                has_rpath = true;
            }
            macho::LC_ID_DYLIB => {
                replacement = own_name
                    .map(|name| renamed(name.as_encoded_bytes()))
                    .transpose()?;
            }
            _ if command.need_kind().is_some() => {
                let path = command.path()?;
                let is_system = catalog::is_in_dyld_cache(&String::from_utf8_lossy(path));
                let leaf = bundled_leaf(path, is_bundled).filter(|_| !is_system);
                if let Some(leaf) = leaf.filter(|leaf| path != [LOADER_PATH, b"/", leaf].concat()) {
                    replacement = (path != [RPATH, leaf].concat())
                        .then(|| renamed(leaf))
                        .transpose()?;
                    needs_rpath = true;
                }
            }
            _ => {}
        }
        commands.push(replacement.unwrap_or_else(|| command.bytes.to_vec()));
    }
    if needs_rpath && !has_rpath {
        let text_offset = size_of::<macho::RpathCommand<LE>>() as u32;
        commands.push(with_text(
            macho::LC_RPATH,
            &text_offset.to_le_bytes(),
            LOADER_PATH,
        )?);
    }
    Ok(commands)
}

fn with_text(kind: macho::LoadCommandType, fields: &[u8], text: &[u8]) -> anyhow::Result<Vec<u8>> {
    let size = (8 + fields.len() + text.len() + 1).next_multiple_of(8);
    let mut bytes = [
        &kind.0.to_le_bytes(),
        &u32::try_from(size)?.to_le_bytes(),
        fields,
        text,
    ]
    .concat();
    bytes.resize(size, 0);
    Ok(bytes)
}

/// Where the first contents start, and the padding after the load commands ends.
fn room(slice: &Slice) -> anyhow::Result<u64> {
    let mut starts: Vec<u64> = slice
        .sections()?
        .iter()
        .map(|section| section.offset.get(LE).into())
        .collect();
    for command in slice.commands()? {
        starts.extend(command.segment()?.map(|segment| segment.fileoff.get(LE)));
    }
    Ok(starts
        .into_iter()
        .filter(|&start| start != 0)
        .min()
        .unwrap_or(0))
}
