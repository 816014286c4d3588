//! Finds the operator libraries in the Python packages that are installed beside a libtorch.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::binary::Binary;
use torch_link_guard_loader::platform::Platform;
use torch_link_guard_loader::version::Version;
use torch_link_guard_loader::{files, libraries, paths};
use torch_link_guard_model::Operator;

use super::libtorch::Libtorch;
use super::packaging::wheel::Wheel;
use super::registry::{OperatorEvidence, Registry};
use crate::catalog::{self, Backend};

/// A library that registers operators.
#[derive(Clone, Debug, PartialEq)]
pub struct Extension {
    pub path: PathBuf,
    pub package: String,
    /// The torch release that the library's wheel requires, if the installed libtorch is incompatible with that.
    pub built_for: Option<Version>,
    /// Whether the library needs libtorch_python.
    pub needs_python: bool,
    /// Whether the library has the package's own namespace. If so, passing the package's name to `keep` is sure to keep
    /// it.
    pub is_main: bool,
}

impl Extension {
    /// Returns the argument for `keep` that keeps this library: the package's name, or else the path.
    pub(crate) fn keep_argument(&self) -> &Path {
        if self.is_main {
            self.package.as_ref()
        } else {
            &self.path
        }
    }
}

/// The Python packages that are installed beside a libtorch.
pub(crate) struct SiblingPackages<'a> {
    libtorch: &'a Libtorch,
    target: Platform,
    sites: Vec<PathBuf>,
}

/// Normalises a package's name to the name of its folder.
pub(crate) fn normal_name(package: &str) -> String {
    package.trim().to_lowercase().replace('-', "_")
}

impl<'a> SiblingPackages<'a> {
    pub fn of(libtorch: &'a Libtorch, target: Platform) -> Self {
        let root = files::real(&libtorch.root);
        let sites = match libtorch.distribution() {
            "wheel" => Vec::from_iter(root.parent().map(Path::to_owned)),
            _ => ["lib/python3*/site-packages", "lib/python3/dist-packages"]
                .map(|pattern| files::expand_newest_first(&root, pattern))
                .concat(),
        };
        Self {
            libtorch,
            target,
            sites,
        }
    }

    /// Returns the `site-packages` folders that hold the packages.
    pub fn sites(&self) -> &[PathBuf] {
        &self.sites
    }

    /// Returns the package's operator libraries that have the package's own namespace, or all of them if none has it.
    pub fn named(&self, package: &str) -> Vec<Extension> {
        let package = normal_name(package);
        let with_namespace = self.matching(&package, |registry| registry.has_namespace(&package));
        if with_namespace.is_empty() {
            self.matching(&package, |_| true)
        } else {
            with_namespace
        }
    }

    /// Finds a library that provides the operator. It tries the likeliest packages first, and the rest only if
    /// `is_worth_a_search` returns true.
    pub(crate) fn providing(
        &self,
        operator: &Operator,
        is_worth_a_search: impl FnOnce() -> bool,
    ) -> Option<Extension> {
        let provides =
            |registry: &Registry| registry.evidence_for(operator) >= OperatorEvidence::Name;
        let within = |package: &str| self.matching(package, provides).into_iter().next();
        let known = catalog::package_of_namespace(&operator.namespace);
        let mut likely = [&operator.namespace[..]]
            .into_iter()
            .chain(known)
            .map(normal_name);
        likely.find_map(|package| within(&package)).or_else(|| {
            let sites = is_worth_a_search().then_some(&self.sites)?.iter();
            let mut names = sites.flat_map(|site| files::names_in(site));
            names.find_map(|name| within(name.to_str().filter(|name| !name.contains('.'))?))
        })
    }

    /// Returns the package's operator libraries that suit the target and pass `test`.
    fn matching(&self, package: &str, test: impl Fn(&Registry) -> bool) -> Vec<Extension> {
        let extension = |path: PathBuf| {
            let binary = Binary::open_for(&path, self.target.cpu).ok()?;
            let needs = binary.linkage.needs.iter();
            let stems: Vec<String> = needs.map(|need| libraries::stem(&need.name)).collect();
            let is_usable = binary.platform.may_be(self.target)
                && stems.iter().any(|stem| catalog::is_torch(stem));
            let registry = is_usable.then(|| Registry::of_extension(&binary))??;
            test(&registry).then(|| Extension {
                is_main: registry.has_namespace(package),
                built_for: self.built_for(&path, package, &binary),
                needs_python: stems.iter().any(|stem| stem == "torch_python"),
                package: package.to_owned(),
                // This is the path that the loader will report.
                path: files::real(paths::folder_of(&path)).join(paths::name_of(&path)),
            })
        };
        self.libraries(package)
            .into_iter()
            .filter_map(extension)
            .collect()
    }

    /// Returns the torch release that the package requires, if the installed libtorch does not meet it. A library that
    /// uses only the C interface also runs on any later release.
    fn built_for(&self, library: &Path, package: &str, binary: &Binary) -> Option<Version> {
        let site = library
            .ancestors()
            .find(|folder| folder.ends_with(package))?
            .parent()?;
        let actual = self.libtorch.version.as_ref()?.series();
        Wheel::requirements_of(site, package)
            .iter()
            .find_map(|requirement| {
                let (relation, release) = requirement.strip_prefix("torch")?.split_at_checked(2)?;
                let wanted = Version::leading(release)?;
                let is_unmet = match relation {
                    "==" if actual > wanted.series() => uses_cxx_interface(binary),
                    "==" | ">=" => actual < wanted.series(),
                    _ => false,
                };
                is_unmet.then_some(wanted)
            })
    }

    fn libraries(&self, package: &str) -> Vec<PathBuf> {
        if catalog::is_torch(package) {
            return Vec::new();
        }
        // A C++ build, such as libtorchvision, is installed into libtorch's own prefix.
        if let Some(library) = self.libtorch.libraries.library(package) {
            return vec![library.to_owned()];
        }
        let folders = self.sites.iter().map(|site| site.join(package));
        let Some(folder) = folders.into_iter().find(|folder| folder.is_dir()) else {
            return Vec::new();
        };
        let patterns = [
            "*.so",
            "*.dylib",
            "*.pyd",
            "lib/*.so",
            "lib/*.dylib",
            "lib/*.pyd",
        ];
        let all = patterns
            .map(|pattern| files::expand(&folder, pattern))
            .concat();
        // Some packages have a CPU and a CUDA variant of each library, and only one of the two may be loaded.
        let (wanted, unwanted) = match self.libtorch.backend {
            Some(Backend::Cuda | Backend::Rocm) => ("_cuda.", "_cpu."),
            _ => ("_cpu.", "_cuda."),
        };
        let has_better_variant = |path: &PathBuf| {
            let name = paths::name_of(path).to_string_lossy();
            name.contains(unwanted)
                && all.contains(&path.with_file_name(name.replace(unwanted, wanted)))
        };
        all.iter()
            .filter(|path| !has_better_variant(path))
            .cloned()
            .collect()
    }

    /// Finds the libpython that defines the symbols which libtorch_python leaves undefined.
    pub(crate) fn python_library(&self) -> Option<PathBuf> {
        let module = files::expand(&self.libtorch.root, "_C.cpython-3*.so").pop()?;
        let minor = Version::after(paths::name_of(&module).to_str()?, "cpython-3")?;
        let prefix = self.sites.first()?.ancestors().nth(3);
        let home = prefix.and_then(|prefix| files::read_text(&prefix.join("pyvenv.cfg")));
        let home = home
            .as_deref()
            .and_then(|text| text.lines().find_map(|line| line.strip_prefix("home = ")));
        let prefixes = prefix
            .into_iter()
            .chain(home.and_then(|home| Path::new(home).parent()));
        let system = ["/usr", "/usr/local"].map(Path::new).into_iter();
        let multiarch = Path::new("lib").join(self.target.cpu.multiarch()?);
        prefixes
            .chain(system.filter(|_| self.target == Platform::host()))
            .flat_map(|prefix| {
                [
                    prefix.join(&multiarch),
                    prefix.join("lib64"),
                    prefix.join("lib"),
                ]
            })
            .map(|folder| folder.join(format!("libpython3.{minor}.so.1.0")))
            .find(|path| path.is_file())
    }
}

fn uses_cxx_interface(binary: &Binary) -> bool {
    let imports = binary
        .symbols()
        .and_then(|symbols| symbols.imports(&|_| false));
    let is_cxx = |name: &str| catalog::is_torch_symbol(name) || name.contains("@c10@@");
    imports.is_ok_and(|imports| {
        imports
            .iter()
            .any(|import| str::from_utf8(&import.name).is_ok_and(is_cxx))
    })
}
