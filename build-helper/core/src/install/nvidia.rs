//! Reads the versions of the CUDA runtime, cuDNN and the driver on disk, and detects the stub driver.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::{Binary, position};
use torch_link_guard_loader::process::{Object, Process};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{Loader, files, paths};

use crate::catalog;
use crate::catalog::ProcessExt;

/// A library that the loader would load, with its version if that is known.
#[derive(Clone, Debug)]
pub struct Loaded {
    pub path: PathBuf,
    pub version: Option<Version>,
}

pub fn cuda_runtime(process: &Process) -> Option<Loaded> {
    let Object { path, file, .. } = process.copy_used_by_libtorch("cudart")?;
    let from_header = || {
        let number = Version::after(
            &header(file, "cuda_runtime_api.h")?,
            "#define CUDART_VERSION",
        )?
        .major();
        Version::leading(&format!("{}.{}", number / 1000, number % 1000 / 10))
    };
    Some(Loaded {
        path: path.clone(),
        version: version_in_name(file).or_else(from_header),
    })
}

/// Reads NVRTC's major and minor version from the x86-64 code of `nvrtcVersion`, which stores them as constants through
/// its two arguments.
pub(super) fn nvrtc_series(nvrtc: &Binary) -> Option<(u8, u8)> {
    const MOV_TO_FIRST: [u8; 2] = [0xc7, 0x07];
    const MOV_TO_SECOND: [u8; 2] = [0xc7, 0x06];
    let code: [u8; 48] = nvrtc.exported_bytes("nvrtcVersion")?;
    let stored = |instruction: &[u8]| {
        code.get(position(&code, instruction)? + instruction.len())
            .copied()
    };
    stored(&MOV_TO_FIRST).zip(stored(&MOV_TO_SECOND))
}

/// Returns each loaded part of cuDNN, with its index and the version that is embedded in it.
fn parts_with_versions(loader: &Loader) -> impl Iterator<Item = (usize, &Object, Option<Version>)> {
    let objects = loader.process().used_by_libtorch();
    let parts = objects.filter(|(_, object)| catalog::is_cudnn(&object.stem));
    parts.map(|(index, part)| (index, part, loader.binary(index).and_then(embedded_version)))
}

pub fn cudnn(loader: &Loader) -> Option<Loaded> {
    let main = loader.process().copy_used_by_libtorch("cudnn")?;
    // The main library is a shim; the parts that it opens do the work.
    let from_parts = parts_with_versions(loader).find_map(|(_, _, embedded)| embedded);
    Some(Loaded {
        path: main.path.clone(),
        version: from_parts.or_else(|| cudnn_version(&main.file)),
    })
}

/// Returns the index and release of each loaded part of cuDNN whose release is known.
pub(crate) fn cudnn_parts(loader: &Loader) -> Vec<(usize, Version)> {
    let mut by_folder = HashMap::new();
    let with_release = |(index, part, embedded): (usize, &Object, Option<Version>)| {
        let from_folder = || {
            let known = by_folder.entry(paths::folder_of(&part.file).to_owned());
            known.or_insert_with(|| cudnn_version(&part.file)).clone()
        };
        Some((
            index,
            embedded
                .or_else(|| full_version_in_name(&part.file))
                .or_else(from_folder)?,
        ))
    };
    parts_with_versions(loader)
        .filter_map(with_release)
        .collect()
}

/// Returns the release of the cuDNN that `library` belongs to.
pub fn cudnn_version(library: &Path) -> Option<Version> {
    let from_sibling = || {
        let major = Version::after(paths::name_of(library).to_str()?, ".so.")?.major();
        let siblings = ["graph", "ops_infer"]
            .map(|part| library.with_file_name(format!("libcudnn_{part}.so.{major}")));
        siblings
            .iter()
            .find_map(|path| embedded_version(&Binary::open(path).ok()?))
    };
    let from_header = || {
        let text = header(library, "cudnn_version.h")?;
        let part =
            |name: &str| Some(Version::after(&text, &format!("#define CUDNN_{name}"))?.major());
        Some(Version::new(
            part("MAJOR")?,
            part("MINOR")?,
            part("PATCHLEVEL")?,
        ))
    };
    version_in_name(library)
        .or_else(from_sibling)
        .or_else(|| embedded_version(&Binary::open(library).ok()?))
        .or_else(from_header)
}

fn embedded_version(binary: &Binary) -> Option<Version> {
    let exported = catalog::CUDNN_VERSION_SYMBOLS
        .iter()
        .find_map(|name| binary.exported_bytes(name));
    if let Some([patch, minor, major @ 1..=u8::MAX, 0]) = exported {
        return Some(Version::new(major.into(), minor.into(), patch.into()));
    }
    // Older DLLs carry 6.14, which is no release of cuDNN.
    let [major, minor, patch] = binary.file_version().filter(|[major, ..]| *major >= 8)?;
    Some(Version::new(major.into(), minor.into(), patch.into()))
}

/// Returns the index and release of the loaded libcuda, if its file name contains the driver's release.
pub(crate) fn driver_library(process: &Process) -> Option<(usize, Version)> {
    let index = process.index_of("cuda")?;
    let (_, release) = paths::name_of(&process.objects[index].file)
        .to_str()?
        .split_once(".so.")?;
    Some((index, parse_driver_version(release).ok()?))
}

/// Returns the version in a library's real file name, such as 13.2.51 for `libcudart.so.13.2.51`.
pub(crate) fn version_in_name(library: &Path) -> Option<Version> {
    full_version_in_name(&files::real(library))
}

fn full_version_in_name(file: &Path) -> Option<Version> {
    Version::after(paths::name_of(file).to_str()?, ".so.")
        .filter(|version| version.precision() == 3)
}

/// Returns the folders that may hold the headers for `library`, nearest first.
pub fn include_folders(library: &Path) -> Vec<PathBuf> {
    files::real(library)
        .ancestors()
        .skip(2)
        .take(2)
        .map(|prefix| prefix.join("include"))
        .collect()
}

/// Reads the start of a header that was installed with `library`. The version comes right after the licence.
fn header(library: &Path, name: &str) -> Option<String> {
    let open = |folder: &PathBuf| files::open(&folder.join(name)).ok();
    let mut start = Vec::with_capacity(16 << 10);
    include_folders(library)
        .iter()
        .find_map(open)?
        .take(16 << 10)
        .read_to_end(&mut start)
        .ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

/// Returns the index of the toolkit's stub driver, if it is loaded. The stub has the driver's name and exports, but
/// each function only returns an error.
pub(crate) fn stub_driver(loader: &Loader) -> Option<usize> {
    let is_stub = |&(index, library): &(usize, &Object)| {
        let code = loader
            .binary(index)
            .and_then(|binary| binary.exported_bytes::<16>("cuInit"));
        let returns_stub_error = code.is_some_and(|code| {
            catalog::STUB_INSTRUCTIONS
                .iter()
                .any(|bytes| position(&code, bytes).is_some())
        });
        returns_stub_error || paths::folder_of(&library.file).ends_with("stubs")
    };
    let mut drivers = loader
        .process()
        .indexed_libraries()
        .filter(|(_, library)| library.stem == "cuda");
    drivers.find(is_stub).map(|(index, _)| index)
}

/// Parses a driver's version, a branch such as `R580`, or a package's `580.65.06-0ubuntu1`.
/// It refuses `12.4`, the CUDA version that `nvidia-smi` shows beside the driver's.
pub(crate) fn parse_driver_version(text: &str) -> Result<Version, String> {
    // RPM and Debian versions may start with an epoch, as in `3:580.65.06-1`.
    let release = match text.split_once(':') {
        Some((epoch, rest)) if epoch.parse::<u8>().is_ok() => rest,
        _ => text.strip_prefix(['R', 'r', 'V', 'v']).unwrap_or(text),
    };
    let version = release
        .split(['-', '+', '~'])
        .next()
        .and_then(|numbers| numbers.parse().ok())
        .filter(|version: &Version| version.major() >= 100);
    version.ok_or_else(|| "an NVIDIA driver version such as 535.104".to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn drivers_are_read_as_nvidia_and_packagers_write_them() {
        let read = |text| {
            super::parse_driver_version(text)
                .map(|version| version.to_string())
                .ok()
        };
        for text in ["R580", "r580", "580-server"] {
            assert_eq!(read(text).as_deref(), Some("580"), "{text}");
        }
        for text in ["580.65.06-0ubuntu1", "v580.65.06", "3:580.65.06-1.fc42"] {
            assert_eq!(read(text).as_deref(), Some("580.65.06"), "{text}");
        }
        for text in [
            "R",
            "R12.4",
            "12.4-1",
            "580,65",
            "580.6x",
            "-580",
            "32.0.15.6094",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
