//! What the guard found, for build scripts that compile C++ of their own.

use std::path::PathBuf;

use torch_link_guard_core::catalog;
use torch_link_guard_core::checks::install::facts::Install;
use torch_link_guard_core::facts::Facts;
use torch_link_guard_core::install::nvidia::{self, Loaded};
use torch_link_guard_loader::version::Version;

use crate::enums::Backend;

/// The libtorch that the package links. A field is `None` if the install does not record it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Libtorch {
    /// The folder that `LIBTORCH` would name.
    pub root: PathBuf,
    /// The folder of its libraries.
    pub lib_dir: PathBuf,
    /// The folders to pass to a C++ compiler.
    pub include_dirs: Vec<PathBuf>,
    /// The version, such as `2.15.0`.
    pub version: Option<String>,
    /// The backend that this libtorch was built with: `Cuda`, `Rocm`, `Xpu` or `Cpu`.
    pub backend: Backend,
    /// The value for `_GLIBCXX_USE_CXX11_ABI`, or `None` if libtorch does not use libstdc++.
    pub cxx11_abi: Option<bool>,
    /// The CUDA runtime that the program will load.
    pub cuda: Option<Library>,
    /// The cuDNN that the program will load.
    pub cudnn: Option<Library>,
}

/// One of NVIDIA's libraries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Library {
    /// The shared library.
    pub path: PathBuf,
    /// The version, such as `13.2` or `9.26.0`.
    pub version: Option<String>,
    /// The folder of its headers, if they are installed with it.
    pub include_dir: Option<PathBuf>,
}

impl Libtorch {
    pub(crate) fn new(facts: &Facts, install: &Install) -> Self {
        let libtorch = &install.libtorch;
        Self {
            root: libtorch.root.clone(),
            lib_dir: libtorch.lib_dir.clone(),
            include_dirs: libtorch.include_dirs(),
            version: libtorch.version.as_ref().map(Version::to_string),
            backend: match libtorch.backend {
                Some(catalog::Backend::Cuda) => Backend::Cuda,
                Some(catalog::Backend::Rocm) => Backend::Rocm,
                Some(catalog::Backend::Xpu) => Backend::Xpu,
                None => Backend::Cpu,
            },
            cxx11_abi: libtorch.cxx11_abi,
            cuda: facts
                .cuda()
                .map(|loaded| Library::new(loaded, "cuda_runtime_api.h")),
            cudnn: facts.cudnn().map(|loaded| Library::new(loaded, "cudnn.h")),
        }
    }
}

impl Library {
    fn new(loaded: &Loaded, header: &str) -> Self {
        Self {
            path: loaded.path.clone(),
            version: loaded.version.as_ref().map(Version::to_string),
            include_dir: nvidia::include_folders(&loaded.path)
                .into_iter()
                .find(|folder| folder.join(header).exists()),
        }
    }
}
