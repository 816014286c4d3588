//! The reasons for which glibc's loader refuses a file that it has found.

use super::hwcaps::Hwcaps;
use super::interpreter::Interpreter;
use crate::binary::{Binary, Demands, Kind, Stack};
use crate::libraries;
use crate::process::{FoundBy, Object, Timing, ancestry};
use crate::rejection::{RejectReason, Rejection};

/// The bytes of static TLS that glibc reserves for libraries that are opened later.
const TLS_RESERVE: u64 = 1664;
/// The largest that the reserve can be. Alignment can add up to a page, depending on the libraries that
/// the host program loads at start.
const TLS_RESERVE_AT_MOST: u64 = TLS_RESERVE + 4096;

pub(super) fn rejections(
    objects: &[Object],
    binaries: &[Option<Binary>],
    loader: &Interpreter,
    hwcaps: &Hwcaps,
) -> Vec<Rejection> {
    let (mut rejections, mut at_start, mut opened) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (object, binary)) in objects.iter().zip(binaries).enumerate() {
        let Some(binary) = binary
            .as_ref()
            .filter(|_| object.timing != Timing::Optional)
        else {
            continue;
        };
        let demands = binary.demands();
        let mut refuse = |reject_reason: RejectReason, is_certain: bool| {
            rejections.push(Rejection::new(index, reject_reason, is_certain))
        };
        if demands.is_misaligned {
            refuse(RejectReason::Misaligned, true);
        } else if demands.has_packed_relocations && !applies_packed_relocations(binary, loader) {
            refuse(RejectReason::PackedRelocations, true);
        } else if loader.has_cpu_levels && hwcaps.lacks_level(demands.cpu_level) {
            // The program may be meant for another machine.
            refuse(RejectReason::CpuLevel(demands.cpu_level), false);
        }
        let group = if is_opened(objects, index) {
            &mut opened
        } else {
            &mut at_start
        };
        group.push((index, demands));
    }
    let has_executable_stack = at_start
        .iter()
        .any(|(_, demands)| demands.stack != Stack::Plain);
    for (index, demands) in &opened {
        if demands.forbids_dlopen {
            rejections.push(Rejection::new(*index, RejectReason::ForbidsDlopen, true));
        } else if demands.stack != Stack::Plain
            && !has_executable_stack
            && loader.release >= (2, 41)
        {
            let place = match demands.stack {
                Stack::Executable(offset) => Some(offset),
                _ => None,
            };
            rejections.push(Rejection::new(
                *index,
                RejectReason::ExecutableStack(place),
                loader.is_identified(),
            ));
        }
    }
    rejections.extend(tls_overflow(&opened));
    rejections
}

/// Whether an object is loaded through `dlopen`. When the inspected file is a library, everything is,
/// except for glibc and the preloaded libraries, which the host program has already.
fn is_opened(objects: &[Object], index: usize) -> bool {
    let is_loaded_by_host = libraries::is_glibc(&objects[index].stem)
        || ancestry(objects, index).any(|object| object.found_by == FoundBy::Preload);
    !is_loaded_by_host
        && (objects[0].kind == Kind::Library || objects[index].timing != Timing::Start)
}

/// Whether the loader applies a file's `DT_RELR` table. Before 2.36, glibc ignores the table. From then
/// on, a file that uses libc's versions must also need `GLIBC_ABI_DT_RELR`.
fn applies_packed_relocations(binary: &Binary, loader: &Interpreter) -> bool {
    let versions = binary
        .symbols()
        .map(|symbols| symbols.version_needs())
        .unwrap_or_default();
    let needs_libc = binary
        .linkage
        .needs
        .iter()
        .any(|need| need.name.as_encoded_bytes().starts_with(b"libc.so."));
    // An older libc lacks that version, which is reported separately.
    let names_version = versions
        .iter()
        .any(|need| need.version == b"GLIBC_ABI_DT_RELR");
    names_version || loader.release >= (2, 36) && (versions.is_empty() || !needs_libc)
}

/// Rejects the file with the most static TLS, if the opened files together need more than the reserve.
fn tls_overflow(opened: &[(usize, Demands)]) -> Option<Rejection> {
    let total = opened.iter().fold(0_u64, |total, (_, demands)| {
        total.saturating_add(demands.static_tls)
    });
    let (index, _) = opened
        .iter()
        .max_by_key(|(_, demands)| demands.static_tls)?;
    (total > TLS_RESERVE).then(|| {
        Rejection::new(
            *index,
            RejectReason::StaticTls(total),
            total > TLS_RESERVE_AT_MOST,
        )
    })
}
