//! The commands that replace the libtorch in use by another.

use std::fmt::Display;

use torch_link_guard_loader::version::Version;

use super::fix::Fix;
use super::installer::{Installer, python, with_index};
use super::script::{Line, Script};
use crate::catalog::Build;

const SCRIPT: Script = Script::HOST;

/// An installed torch wheel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstalledWheel {
    pub installer: Installer,
    /// The wheel's version, including a label such as `+cpu`.
    pub version: String,
}

/// How the libtorch in use was selected, which decides how to replace it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The wheel to replace in place. Without one, the new libtorch goes into a folder of its own.
    pub wheel: Option<InstalledWheel>,
    /// The variables that would override `LIBTORCH`.
    pub overriding: Vec<&'static str>,
    /// The value of `LIBTORCH_CXX11_ABI`.
    pub cxx11_abi: Option<bool>,
    /// `LIBTORCH` is the link that `setup` makes, so only `setup` should change it.
    pub is_managed_by_setup: bool,
    /// The libtorch was found through a linked file, which has to be built again.
    pub needs_rebuild: bool,
    /// There is a project that uses tch, so `setup` can install the new libtorch for it.
    pub project_has_tch: bool,
}

/// A published wheel of libtorch that runs on the target machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub build: Build,
    pub tch: Option<Version>,
    pub changes_tch: bool,
    /// The release that the project needs, if it is newer than the catalog. Only the package index lists its builds.
    pub unlisted: Option<Version>,
    /// The machine needs this driver first.
    pub driver: Option<Version>,
    /// The target is the host's platform, so that commands run here can install the build.
    pub is_for_here: bool,
    pub selection: Selection,
    pub setup_flags: Vec<String>,
}

/// Names a tch series, such as `tch 0.27`.
pub fn tch_name(tch: &Version) -> String {
    let (major, minor) = tch.series();
    format!("tch {major}.{minor}")
}

fn setup_line<'a>(flags: impl IntoIterator<Item = &'a str>) -> String {
    SCRIPT.line(["torch-link-guard", "setup"].into_iter().chain(flags))
}

fn setup_without_asking(flags: &[String]) -> String {
    let flags = flags.iter().map(String::as_str);
    setup_line(["--yes"].into_iter().chain(flags))
}

pub(crate) fn run_setup(purpose: impl Display, flags: &[String]) -> Fix {
    Fix::run(purpose, [setup_without_asking(flags)])
}

impl Replacement {
    /// Returns the fix. It has commands only if nothing but libtorch has to change.
    pub fn fix(&self) -> Fix {
        let tch = self
            .tch
            .as_ref()
            .map(|tch| format!(" with {}", tch_name(tch)));
        let driver = self
            .driver
            .as_ref()
            .map(|driver| format!("install driver {driver} or later, and "));
        let (tch, driver) = (tch.unwrap_or_default(), driver.unwrap_or_default());
        let purpose = format!("{driver}use {}{tch}", self.build);
        let setup = setup_line(self.setup_flags.iter().map(String::as_str));
        match self {
            _ if self.selection.needs_rebuild => {
                format!("{purpose}, and build the program again").into()
            }
            _ if !self.is_for_here => format!("{purpose}, and name it in LIBTORCH").into(),
            Self {
                unlisted: Some(release),
                ..
            } => Fix::suggest(
                format!("let setup find and install a suitable build of libtorch {release}:"),
                &setup,
            ),
            Self {
                changes_tch: true, ..
            } => Fix::suggest(
                format!(
                    "{purpose}: change the project's tch, and any crate or patch that pins it, and then run"
                ),
                &setup,
            ),
            Self {
                driver: Some(_), ..
            } => format!("{purpose}, which `torch-link-guard setup` installs").into(),
            _ if self.selection.is_managed_by_setup => run_setup(purpose, &self.setup_flags),
            _ if self.selection.project_has_tch && self.selection.wheel.is_none() => {
                let setup = setup_without_asking(&self.setup_flags);
                Fix::run(purpose, self.unset_overriding().chain([setup.into()])).or(format!(
                    "install torch=={} yourself, and set LIBTORCH to its torch folder",
                    self.build.wheel_version()
                ))
            }
            _ => Fix::run(purpose, self.commands())
                .or(format!("let setup install it for a Cargo project: {setup}")),
        }
    }

    /// Returns a fix that names this build to `setup`, after `setup` was given or chose a build that does not run.
    pub fn by_name(&self) -> Fix {
        let version = format!("{}+{}", self.build.libtorch, self.build.variant());
        let flags = [&self.setup_flags[..], &["--torch".to_owned(), version]].concat();
        run_setup(format!("use {}", self.build), &flags)
    }

    fn commands(&self) -> Vec<Line> {
        let (selection, version) = (&self.selection, self.build.wheel_version());
        let mut commands = match &selection.wheel {
            Some(old) => {
                // pip counts an installed 2.15.0+cpu as satisfying `==2.15.0`, but not `===2.15.0`.
                let only_label_differs = old.version.starts_with(&format!("{version}+"));
                let requirement = format!(
                    "torch{}{version}",
                    if only_label_differs { "===" } else { "==" }
                );
                let lines = old.installer.install(&[], &[requirement]);
                lines.into_iter().map(Line::from).collect()
            }
            None => self.download(),
        };
        let asks_python =
            selection.wheel.is_some() && selection.overriding.contains(&"LIBTORCH_USE_PYTORCH");
        let needs_setting =
            |&is_new_abi: &bool| !asks_python && selection.cxx11_abi.unwrap_or(true) != is_new_abi;
        if let Some(is_new_abi) = self.build.has_new_abi().filter(needs_setting) {
            commands.push(SCRIPT.set("LIBTORCH_CXX11_ABI", u8::from(is_new_abi).to_string()));
        }
        commands
    }

    fn download(&self) -> Vec<Line> {
        let version = self.build.wheel_version();
        let (folder, requirement) = (format!("libtorch-{version}"), format!("torch=={version}"));
        // No Python will import this torch, and the installed Python may be too new or too old for the wheel.
        let start = [
            python(),
            "-m",
            "pip",
            "install",
            "--only-binary=:all:",
            &format!("--python-version={}", self.build.python),
        ]
        .map(str::to_owned);
        let download = format!(
            "{} --target \"$HOME/{folder}\"",
            SCRIPT.line(start.into_iter().chain(with_index(&[requirement])))
        );
        [
            download.into(),
            SCRIPT.set_below_home("LIBTORCH", &format!("{folder}/torch")),
        ]
        .into_iter()
        .chain(self.unset_overriding())
        .collect()
    }

    fn unset_overriding(&self) -> impl Iterator<Item = Line> {
        let names = self.selection.overriding.iter();
        names.map(|name| SCRIPT.unset(name))
    }
}

/// Returns the replacement's fix, or `words` if there is no replacement.
pub fn replace(words: impl Into<Fix>, replacement: Option<&Replacement>) -> Fix {
    replacement.map_or_else(|| words.into(), Replacement::fix)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::catalog::{WheelPlatform, builds};

    fn replacement(selection: Selection) -> Replacement {
        Replacement {
            build: builds(&Version::new(2, 15, 0), WheelPlatform::LinuxX86).remove(0),
            tch: None,
            changes_tch: false,
            unlisted: None,
            driver: None,
            is_for_here: true,
            selection,
            setup_flags: Vec::new(),
        }
    }

    #[test]
    fn a_cpu_wheel_of_the_same_release_does_not_pass_for_the_new_one() {
        let old = InstalledWheel {
            installer: Installer::Pip("/python".into()),
            version: "2.15.0+cpu".to_owned(),
        };
        let new = replacement(Selection {
            wheel: Some(old),
            ..Selection::default()
        });
        assert_eq!(
            new.fix().commands,
            ["/python -m pip install torch===2.15.0"]
        );
    }

    #[test]
    fn a_project_gets_its_download_from_setup() {
        let new = replacement(Selection {
            project_has_tch: true,
            overriding: vec!["LIBTORCH_LIB"],
            ..Selection::default()
        });
        assert_eq!(
            new.fix().commands,
            ["unset LIBTORCH_LIB", "torch-link-guard setup --yes"]
        );
    }
}
