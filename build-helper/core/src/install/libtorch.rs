//! Reads the facts about a libtorch install from its files.

use std::path::{Path, PathBuf};

use crate::catalog::ProcessExt;
use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::files::read_text;
use torch_link_guard_loader::libraries::MsvcRuntime;
use torch_link_guard_loader::platform::{Cpu, Os, Platform, Target, Toolchain};
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, libraries, paths};

use super::folder::LibraryFolder;
use super::packaging::wheel::Wheel;
use crate::catalog;
use crate::catalog::Backend;
use torch_link_guard_loader::process::Process;

/// One install of libtorch. A field is `None` if the install's files do not state that fact.
#[derive(Clone, Debug)]
pub struct Libtorch {
    pub root: PathBuf,
    /// The folder where the linker finds the libraries.
    pub lib_dir: PathBuf,
    /// The folder where the loader finds the libraries. It differs from `lib_dir` only for conda on Windows.
    pub libraries: LibraryFolder,
    /// The folder that holds `include`.
    pub include_root: PathBuf,
    /// The variable or default that selected this install.
    pub chosen_by: &'static str,
    pub is_static: bool,
    pub os: Os,
    pub cpu: Option<Cpu>,
    pub uses_glibc: bool,
    pub version: Option<Version>,
    pub backend: Option<Backend>,
    pub cxx11_abi: Option<bool>,
    pub debug: Option<bool>,
    pub built_against: BuiltAgainst,
}

/// The releases of CUDA and cuDNN that a libtorch was built against.
#[derive(Clone, Debug, Default)]
pub struct BuiltAgainst {
    pub cuda: Option<Version>,
    pub cudnn: Option<Version>,
}

impl BuiltAgainst {
    pub const HEADER: &str = "include/caffe2/core/macros.h";

    pub fn read(root: &Path) -> Self {
        let macros = read_text(&root.join(Self::HEADER)).unwrap_or_default();
        let from_python = || Version::after(&python_constant(root, "cuda")?, "");
        // Official zips have only a label such as `2.5.1+cu124`.
        let from_label = || {
            let version = read_text(&root.join("build-version"))?;
            catalog::cuda_of_variant(version.split_once('+')?.1.trim())
        };
        let from_toolkit = || {
            let toolkit = Version::after(&Wheel::at(root)?.toolkit_specifier()?, "==")?;
            Version::leading(&format!("{}.{}", toolkit.major(), toolkit.series().1))
        };
        let from_requirement = || Version::after(&Wheel::at(root)?.requirement_for("cudnn")?, "==");
        Self {
            cuda: Version::after(&macros, "\"CUDA_VERSION\"")
                .or_else(from_python)
                .or_else(from_label)
                .or_else(from_toolkit),
            cudnn: Version::after(&macros, "\"CUDNN_VERSION\"").or_else(from_requirement),
        }
    }
}

/// Reads the value of a constant in a wheel's `version.py`.
fn python_constant(root: &Path, name: &str) -> Option<String> {
    let text = read_text(&root.join("version.py"))?;
    let line = text.lines().find(|line| {
        line.strip_prefix(name)
            .is_some_and(|rest| rest.starts_with([' ', ':']))
    })?;
    Some(line.rsplit_once('=')?.1.trim().to_owned())
}

impl Libtorch {
    /// Reads the install at `root`. It may be for any operating system, and the target's is tried first.
    pub fn at(root: &Path, target: Platform, is_static: bool) -> Option<Self> {
        let multiarch = [target.cpu, Cpu::X86_64, Cpu::Aarch64]
            .into_iter()
            .filter_map(Cpu::multiarch);
        let below_root = multiarch.map(|name| Path::new("lib").join(name));
        let mut folders = [PathBuf::from("lib"), "lib64".into()]
            .into_iter()
            .chain(below_root);
        folders.find_map(|folder| Self::in_folder(root, &root.join(folder), target, is_static))
    }

    /// Reads the shared install whose libraries a process loads from `lib_dir`.
    pub fn loaded_from(lib_dir: &Path, target: Platform) -> Option<Self> {
        Self::in_folder(paths::prefix_of(lib_dir), lib_dir, target, false)
    }

    /// Reads the shared install that a process loads. In a bundle, its backend may be in a folder of its own.
    pub fn of_process(process: &Process) -> Option<Self> {
        let mut libtorch = Self::loaded_from(process.libtorch()?.folder(), process.platform)?;
        if libtorch.backend.is_none() {
            let parts = process
                .libtorch_parts()
                .filter(|(_, part)| catalog::is_backend(&part.stem));
            libtorch
                .libraries
                .libraries
                .extend(parts.map(|(_, part)| (part.stem.clone(), part.path.clone())));
            libtorch.backend = libtorch.libraries.backend();
        }
        Some(libtorch)
    }

    pub(crate) fn in_folder(
        root: &Path,
        lib_dir: &Path,
        target: Platform,
        is_static: bool,
    ) -> Option<Self> {
        let (os, libraries) = [target.os].into_iter().chain(Os::ALL).find_map(|os| {
            let read = |folder: &Path| {
                let libraries = if is_static {
                    LibraryFolder::archives(folder, os)
                } else {
                    LibraryFolder::shared(folder, os)
                };
                Some(libraries).filter(LibraryFolder::has_libtorch)
            };
            let beside =
                || read(&root.join(os.conventions().runtime_folder?)).filter(|_| lib_dir.is_dir());
            Some((os, read(lib_dir).or_else(beside)?))
        })?;
        let smallest = libraries
            .library("c10")
            .into_iter()
            .chain(libraries.core_libraries())
            .find_map(|path| Binary::open_for(path, target.cpu).ok());
        let needs = || smallest.iter().flat_map(|binary| &binary.linkage.needs);
        let runtime =
            needs().find_map(|need| libraries::msvc_runtime(&libraries::stem(&need.name)));
        let backend = libraries.backend();
        Some(Self {
            root: root.to_owned(),
            lib_dir: lib_dir.to_owned(),
            include_root: root.to_owned(),
            chosen_by: "",
            is_static,
            os,
            cpu: smallest.as_ref().map(|binary| binary.platform.cpu),
            uses_glibc: needs().any(|need| need.name == "libc.so.6"),
            version: Self::version_at(root).or_else(|| cmake_version(&lib_dir.join("cmake"))),
            cxx11_abi: smallest.as_ref().and_then(Self::has_new_abi),
            debug: runtime
                .map(|runtime| runtime == MsvcRuntime::Debug)
                .or_else(|| is_debug_build(root)),
            built_against: if backend == Some(Backend::Cuda) {
                BuiltAgainst::read(root)
            } else {
                BuiltAgainst::default()
            },
            backend,
            libraries,
        })
    }

    /// Whether a libtorch uses the C++11 ABI, judging by the exports of its libc10.
    pub fn has_new_abi(c10: &Binary) -> Option<bool> {
        let marker = catalog::ABI_MARKERS
            .iter()
            .find(|(name, _)| c10.exports(name));
        marker.map(|&(_, is_new)| is_new)
    }

    pub(crate) fn version_at(root: &Path) -> Option<Version> {
        cmake_version(&root.join("share/cmake"))
            .or_else(|| Version::leading(read_text(&root.join("build-version"))?.trim()))
            .or_else(|| Version::after(&python_constant(root, "__version__")?, ""))
            .or_else(|| Self::version_of_headers(root))
    }

    pub(crate) fn version_of_headers(root: &Path) -> Option<Version> {
        [
            "include/torch/headeronly/version.h",
            "include/torch/csrc/api/include/torch/version.h",
        ]
        .iter()
        .find_map(|file| {
            let text = read_text(&root.join(file))?;
            let part = |name: &str| {
                Some(Version::after(&text, &format!("#define TORCH_VERSION_{name}"))?.major())
            };
            Some(Version::new(part("MAJOR")?, part("MINOR")?, part("PATCH")?))
        })
    }

    pub fn include_dirs(&self) -> Vec<PathBuf> {
        let include = self.include_root.join("include");
        vec![include.clone(), include.join("torch/csrc/api/include")]
    }

    /// Returns the install's platform. An unknown CPU is assumed to be the target's.
    pub fn platform(&self, target: Platform) -> Platform {
        Platform {
            os: self.os,
            cpu: self.cpu.unwrap_or(target.cpu),
        }
    }

    /// Whether the install can be linked for a target at all.
    pub(crate) fn suits(&self, target: Target) -> bool {
        let lacks_glibc = self.uses_glibc && target.toolchain == Toolchain::Musl;
        self.platform(target.platform).may_be(target.platform) && !lacks_glibc
    }

    /// Returns the path of the header that torch-sys includes.
    pub(crate) fn main_header(&self) -> PathBuf {
        self.include_root
            .join("include/torch/csrc/api/include/torch/torch.h")
    }

    /// Returns the newest version of the model file format that this libtorch reads.
    pub(crate) fn newest_model_format(&self) -> Option<u64> {
        let text = read_text(
            &self
                .include_root
                .join("include/caffe2/serialize/versions.h"),
        )?;
        let (_, rest) = text.split_once("kMaxSupportedFileFormatVersion = 0x")?;
        u64::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next()?, 16).ok()
    }

    /// Returns how the install was packaged: `wheel`, `conda`, `zip` or `prefix`.
    pub fn distribution(&self) -> &'static str {
        let has = |name: &str| self.root.join(name).exists();
        match () {
            () if has("version.py") => "wheel",
            () if has("conda-meta") || has("../conda-meta") => "conda",
            () if has("build-version") => "zip",
            () => "prefix",
        }
    }

    /// Returns the install's name for messages, such as `libtorch 2.15.0 (CUDA)`.
    pub fn title(&self) -> String {
        let backend = self
            .backend
            .map_or("CPU only", |backend| backend.names().title);
        match &self.version {
            Some(version) => format!("libtorch {version} ({backend})"),
            None => format!("libtorch ({backend})"),
        }
    }
}

fn cmake_version(cmake: &Path) -> Option<Version> {
    Version::after(
        &read_text(&cmake.join("Torch/TorchConfigVersion.cmake"))?,
        "set(PACKAGE_VERSION ",
    )
}

fn is_debug_build(root: &Path) -> Option<bool> {
    if let Some(value) = python_constant(root, "debug") {
        return Some(value == "True");
    }
    let exported = files::expand(root, "share/cmake/Caffe2/Caffe2Targets-*.cmake");
    Some(exported.first()?.ends_with("Caffe2Targets-debug.cmake"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install_with(file: &str, text: &str) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join(file);
        std::fs::create_dir_all(torch_link_guard_loader::paths::folder_of(&path)).unwrap();
        std::fs::write(path, text).unwrap();
        root
    }

    #[test]
    fn the_version_is_read_from_each_kind_of_install() {
        let header = "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 7\n#define TORCH_VERSION_PATCH 1";
        for (file, text) in [
            (
                "share/cmake/Torch/TorchConfigVersion.cmake",
                "set(PACKAGE_VERSION \"2.7.1\")",
            ),
            ("build-version", "\u{feff}2.7.1+cu128\r\n"),
            (
                "version.py",
                "__all__ = ['__version__']\n__version__ = '2.7.1a0'",
            ),
            ("include/torch/headeronly/version.h", header),
        ] {
            let version = Libtorch::version_at(install_with(file, text).path());
            assert_eq!(version, Some(Version::new(2, 7, 1)), "{file}");
        }
    }

    #[test]
    fn the_cuda_of_a_zip_is_read_from_its_label() {
        let cuda = |label| BuiltAgainst::read(install_with("build-version", label).path()).cuda;
        assert_eq!(cuda("2.7.1+cu128\n").unwrap().as_str(), "12.8");
        assert_eq!(cuda("2.7.1+cpu\n"), None);
    }
}
