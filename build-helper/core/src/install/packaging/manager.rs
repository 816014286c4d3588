//! Identifies the package manager that installed a libtorch, and that can therefore repair it.

use std::path::{Path, PathBuf};

use torch_link_guard_loader::environment::Environment;
use torch_link_guard_loader::files;
use torch_link_guard_loader::platform::Platform;

use super::wheel::Wheel;
use crate::catalog::OsExt;
use crate::remedy::installer::Installer;
use crate::remedy::replacement::InstalledWheel;

#[derive(Clone, Debug)]
pub struct PackageManager {
    pub installer: Installer,
    /// The installed wheel, or `None` for conda's libtorch.
    pub wheel: Option<Wheel>,
}

impl PackageManager {
    /// Identifies the package manager of the install at `root`. `runs_here` is false for the files of another system,
    /// whose programs cannot be run.
    pub fn of(
        root: &Path,
        platform: Platform,
        runs_here: bool,
        environment: &Environment,
    ) -> Option<Self> {
        if let Some(wheel) = Wheel::at(root) {
            let installer = runs_here
                .then(|| installer_of_environment(&wheel.site, platform, environment))
                .flatten();
            let installer = installer.unwrap_or_else(|| Installer::PipTarget {
                site: wheel.site.clone(),
                flags: pip_flags_for(&wheel, platform),
            });
            return Some(Self {
                installer,
                wheel: Some(wheel),
            });
        }
        // conda's `pytorch` package is installed where a wheel would be, but has no `.dist-info` folder.
        let depth = match root.ends_with("site-packages/torch") {
            true => platform.os.torch().site_packages_depth + 1,
            false => usize::from(root.ends_with("Library")),
        };
        let prefix = root
            .ancestors()
            .take(depth + 1)
            .find(|prefix| prefix.join("conda-meta").is_dir())?;
        let program = ["conda", "mamba", "micromamba"]
            .into_iter()
            .find(|name| environment.program(name).is_some());
        Some(Self {
            installer: Installer::Conda {
                program: program.unwrap_or("conda"),
                prefix: prefix.to_owned(),
            },
            wheel: None,
        })
    }

    /// Returns the wheel's installer and version, for a fix that replaces the wheel with another build.
    pub fn in_place(&self) -> Option<InstalledWheel> {
        let wheel = self.wheel.as_ref()?;
        Some(InstalledWheel {
            installer: self.installer.clone(),
            version: wheel.version.clone()?,
        })
    }
}

/// Returns the installer of the virtual or conda environment that a `site-packages` folder belongs to.
fn installer_of_environment(
    site: &Path,
    platform: Platform,
    environment: &Environment,
) -> Option<Installer> {
    let prefix = site
        .ancestors()
        .nth(platform.os.torch().site_packages_depth)
        .filter(|_| site.ends_with("site-packages"))?;
    let settings = files::read_text(&prefix.join("pyvenv.cfg"));
    let mut pythons = ["bin/python", "Scripts/python.exe", "python.exe"]
        .into_iter()
        .map(|path| prefix.join(path));
    let python: PathBuf = pythons
        .find(|python| python.exists())
        .filter(|_| settings.is_some() || prefix.join("conda-meta").is_dir())?;
    if site.join("pip").is_dir() {
        return Some(Installer::Pip(python));
    }
    let is_made_by_uv = settings?.lines().any(|line| line.starts_with("uv ="));
    (is_made_by_uv && environment.program("uv").is_some()).then_some(Installer::Uv(python))
}

/// Returns the pip flags that select wheels like this one, from its tag, such as `cp311-cp311-manylinux_2_28_x86_64`.
fn pip_flags_for(wheel: &Wheel, platform: Platform) -> Vec<String> {
    let read = || {
        let text = files::read_text(&wheel.record.join("WHEEL"))?;
        let tag = text
            .lines()
            .find_map(|line| line.strip_prefix("Tag: cp3"))?
            .trim();
        Some((
            tag.split_once('-')?.0.to_owned(),
            tag.rsplit_once('-')?.1.to_owned(),
        ))
    };
    let Some((minor, system)) = read() else {
        return Vec::new();
    };
    let mut flags = vec![
        "--only-binary=:all:".to_owned(),
        format!("--python-version=3.{minor}"),
    ];
    if platform != Platform::host() {
        // pip accepts no wheel for an older glibc than the one named, and NVIDIA's wheels target several.
        let older = ["2014", "_2_18", "_2_25", "_2_27"]
            .map(|glibc| format!("manylinux{glibc}_{}", platform.cpu));
        let older = older
            .into_iter()
            .filter(|_| system.starts_with("manylinux"));
        flags.extend(
            older
                .chain([system.clone()])
                .map(|tag| format!("--platform={tag}")),
        );
    }
    flags
}
