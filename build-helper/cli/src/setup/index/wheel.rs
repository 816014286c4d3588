//! Describes a wheel from the few small files in it that state its CUDA, cuDNN and kernels.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow};
use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ReaderAt, ZipLocator};
use torch_link_guard_core::catalog::{self, Build, Index, WHEEL_PYTHON, WheelPlatform};
use torch_link_guard_core::install::{BuiltAgainst, Kernels};
use torch_link_guard_loader::{libraries, paths};

use super::fetch::Fetcher;
use super::page::WheelLink;
use crate::output::without_password;

const MAX_FILE_SIZE: usize = 1 << 20;

pub fn read(link: &WheelLink, platform: WheelPlatform, fetcher: &Fetcher) -> Result<Build, String> {
    let (wheel, size) = fetcher.open(&link.location)?;
    let describe = || -> anyhow::Result<Build> {
        let site = tempfile::tempdir()?;
        let has_cuda = unpack_small_files(wheel, size, site.path())?;
        let root = site.path().join("torch");
        let built_against = if has_cuda {
            BuiltAgainst::read(&root)
        } else {
            BuiltAgainst::default()
        };
        let cuda = match link.label.as_deref() {
            Some(label) => catalog::cuda_of_variant(label),
            None if has_cuda => Some(built_against.cuda.context("it does not state its CUDA")?),
            None => None,
        };
        // NVIDIA's libraries are separate wheels, so the size is estimated from the newest release in the table.
        let newest = catalog::builds(&catalog::newest_libtorch(), platform).into_iter();
        let with_cuda = newest.filter(|own| own.cuda.is_some() && cuda.is_some());
        let own_megabytes = u32::try_from(size.div_ceil(1_000_000))?;
        Ok(Build {
            libtorch: link.release.clone(),
            platform,
            cudnn: built_against.cudnn,
            machine_code: Kernels::in_headers(&root)
                .map_or_else(Vec::new, |own| own.general_machine_code()),
            index: if link.label.is_some() {
                Index::Pytorch
            } else {
                Index::Pypi
            },
            baseline: link.baseline(),
            megabytes: with_cuda
                .map(|own| own.megabytes)
                .fold(own_megabytes, u32::max),
            python: link
                .python_minor
                .map_or(WHEEL_PYTHON.to_owned(), |minor| format!("3.{minor}")),
            cuda,
        })
    };
    describe().map_err(|error| format!("{}: {error}", without_password(&link.location)))
}

/// Unpacks the files that describe the build into `site`, and returns whether the wheel has the CUDA backend.
fn unpack_small_files(wheel: impl ReaderAt, size: u64, site: &Path) -> anyhow::Result<bool> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let located = ZipLocator::new().locate_in_reader(wheel, &mut buffer, size);
    let archive = located.map_err(|(_, error)| error)?;
    let (mut entries, mut has_cuda) = (archive.entries(&mut buffer), false);
    while let Some(entry) = entries.next_entry()? {
        let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
        has_cuda |=
            name.starts_with("torch/lib/") && libraries::stem(name.as_ref()) == "torch_cuda";
        // Only these fixed names are written, whatever the archive holds.
        let place = match name.split_once('/') {
            Some((record, "METADATA")) if record.starts_with("torch-") => {
                site.join("torch-0.dist-info/METADATA")
            }
            Some(("torch", "version.py" | BuiltAgainst::HEADER | Kernels::HEADER)) => {
                site.join(&name)
            }
            _ => continue,
        };
        let mut bytes = Vec::new();
        let reader = archive.get_entry(entry.wayfinder())?.reader();
        reader.take(MAX_FILE_SIZE as u64).read_to_end(&mut bytes)?;
        if entry.compression_method() != CompressionMethod::STORE {
            bytes = miniz_oxide::inflate::decompress_to_vec_with_limit(&bytes, MAX_FILE_SIZE)
                .map_err(|error| anyhow!("cannot unpack {name}: {error}"))?;
        }
        fs::create_dir_all(paths::folder_of(&place))?;
        fs::write(place, bytes)?;
    }
    Ok(has_cuda)
}
