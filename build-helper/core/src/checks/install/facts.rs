//! Reads the facts about the chosen libtorch, and about what torch-sys needs in order to compile against it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::{Os, Target};
use torch_link_guard_loader::process::Process;
use torch_link_guard_loader::version::Version;

use crate::catalog;
use crate::checks::toolchain::facts::Compiler;
use crate::facts::Facts;
use crate::facts::load::{clean_context, is_verified};
use crate::install::{Kernels, Layout, Libtorch};
use crate::project::setup_folder;
use crate::request::{Linked, Mode, Request, Stage};
use crate::settings::choices::Rpath;

/// The libtorch that a project would use.
#[derive(Debug)]
pub struct Install {
    pub target: Target,
    pub libtorch: Libtorch,
    pub layout: Layout,
    /// The libraries that a program without an rpath must name by path. They are read only for a call
    /// that writes stubs, or that overrides a dependency's stubs.
    pub libraries_by_path: Vec<PathBuf>,
    pub kernels: Option<Kernels>,
    pub has_headers: bool,
    /// The version of the headers. It is read only if they are in another prefix.
    pub header_version: Option<Version>,
    pub variables: TorchSysVariables,
    /// The C++ compiler, if the project has a torch-sys and this machine may compile for the target.
    pub compiler: Option<Compiler>,
    /// The Python that torch-sys asks, if it lacks setuptools.
    pub python_without_setuptools: Option<PathBuf>,
}

impl Install {
    /// Returns the [`libraries_by_path`](Self::libraries_by_path) that the program links, and does not open late.
    pub fn linked_by_path(&self) -> impl Iterator<Item = &PathBuf> {
        self.libraries_by_path
            .iter()
            .filter(|path| !self.layout.stays_out_of_link(path))
    }
}

#[derive(Debug, Default)]
pub struct TorchSysVariables {
    pub uses_python: bool,
    pub bypasses_version_check: bool,
    /// torch-sys learns the release of libtorch, from Python or from a `build-version` file.
    pub reveal_version: bool,
    /// Only `LIBTORCH_LIB` is set, and the system has no libtorch where torch-sys looks.
    pub lack_root: bool,
    /// The variables that are set and would win over `LIBTORCH`.
    pub overriding: Vec<&'static str>,
    pub cxx11_abi: Option<bool>,
    /// The value of `LIBTORCH`, if it names another install than the chosen one.
    pub ignored_root: Option<PathBuf>,
    /// The value of `LIBTORCH`, if `setup` has set it.
    pub link_of_setup: Option<PathBuf>,
}

pub fn read(
    libtorch: Libtorch,
    layout: Layout,
    target: Target,
    facts: &Facts,
    environment: &Environment,
) -> Install {
    let project = &facts.project;
    let has_own_headers = libtorch.include_root == libtorch.root;
    let ignored_root = environment.path("LIBTORCH").filter(|root| {
        has_own_headers
            && !files::same_file(root, &libtorch.root)
            && !files::same_file(&root.join("lib"), &libtorch.lib_dir)
    });
    // A variable that cannot matter is not read, so that its change causes no rebuild.
    let variable = |name: &str, matters: bool| matters.then(|| environment.get(name)).flatten();
    let uses_python = environment.get("LIBTORCH_USE_PYTORCH").is_some();
    let knows_both_versions = project.torch_sys.is_some() && libtorch.version.is_some();
    let knows_abi = libtorch.cxx11_abi.is_some() && !uses_python;
    let is_set = |name: &str| environment.get_untracked(name).is_some();
    let root = environment.get_untracked("LIBTORCH").map(Path::new);
    let compiles_here = target.platform.os == Os::HOST
        && libtorch.suits(target)
        && is_verified(&facts.stage, facts.settings.verify);
    let torch_sys = project.torch_sys.as_ref().filter(|_| compiles_here);
    Install {
        compiler: torch_sys.and_then(|torch_sys| {
            Compiler::probe(
                target,
                torch_sys.cxx_standard(),
                Some(&libtorch.include_root),
                environment,
            )
        }),
        python_without_setuptools: torch_sys
            .filter(|_| uses_python)
            .and_then(|_| python_without_setuptools(&libtorch, target, environment)),
        target,
        layout,
        libraries_by_path: Vec::new(),
        kernels: Kernels::of(&libtorch),
        has_headers: libtorch.main_header().exists(),
        header_version: (!has_own_headers)
            .then(|| Libtorch::version_at(&libtorch.include_root))
            .flatten(),
        variables: TorchSysVariables {
            uses_python,
            bypasses_version_check: variable("LIBTORCH_BYPASS_VERSION_CHECK", knows_both_versions)
                .is_some(),
            cxx11_abi: variable("LIBTORCH_CXX11_ABI", knows_abi).map(is_true_to_preprocessor),
            reveal_version: uses_python
                || root.is_some_and(|root| root.join("build-version").exists()),
            lack_root: libtorch.chosen_by == "LIBTORCH_LIB"
                && root.is_none()
                && !Path::new(catalog::SYSTEM_LIBTORCH).exists(),
            overriding: ["LIBTORCH_USE_PYTORCH", "LIBTORCH_LIB", "LIBTORCH_INCLUDE"]
                .into_iter()
                .filter(|name| is_set(name))
                .collect(),
            ignored_root,
            link_of_setup: root
                .filter(|root| setup_folder::is_link(root))
                .map(Path::to_owned),
        },
        libtorch,
    }
}

/// Whether a value is true in an `#if`. torch-sys passes the value on as a macro, so a word such as `ON` counts as 0.
fn is_true_to_preprocessor(value: &OsStr) -> bool {
    let text = value.to_string_lossy();
    text.trim() == "true" || text.trim().parse::<i64>().is_ok_and(|number| number != 0)
}

/// Returns the Python that torch-sys will run, if it lacks setuptools. torch-sys imports `torch.utils.cpp_extension`,
/// which imports setuptools.
fn python_without_setuptools(
    libtorch: &Libtorch,
    target: Target,
    environment: &Environment,
) -> Option<PathBuf> {
    const SCRIPT: &str = "import importlib.util as u; print(u.find_spec('setuptools') is None)";
    let module = (!libtorch.root.with_file_name("setuptools").exists())
        .then(|| files::read_text(&libtorch.root.join("utils/cpp_extension.py")))??;
    let python = crate::install::python(environment, target.platform).ok()?;
    let is_imported = module.lines().any(|line| line == "import setuptools");
    (is_imported && environment.ask(&python, &["-c", SCRIPT]).ok()?.trim() == "True")
        .then_some(python)
}

/// Describes the libtorch that a build links.
pub fn linked(libtorch: &Libtorch, layout: &Layout) -> Linked {
    Linked {
        folder: libtorch.libraries.path.clone(),
        backend: libtorch.backend,
        is_static: libtorch.is_static,
        also_searched: layout.candidates.clone(),
        ..Linked::default()
    }
}

/// Returns the libraries that a program without an rpath must name by path, if this call of the guard needs them.
pub fn libraries_by_path(request: &Request, layout: &Layout, planned: &Process) -> Vec<PathBuf> {
    let Stage::BuildScript(call) = &request.stage else {
        return Vec::new();
    };
    let is_wanted = (call.mode == Mode::Dependents) == (request.settings.rpath == Rpath::Absolute);
    if !is_wanted || !layout.target.os.has_rpath() {
        return Vec::new();
    }
    crate::install::libraries_by_path(layout, planned, &clean_context(request))
}
