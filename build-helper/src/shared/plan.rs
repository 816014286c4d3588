//! The build script's instructions to the hook. Both come from one build, so the format is free.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use torch_link_guard_core::analysis;
use torch_link_guard_core::binary::Binary;
use torch_link_guard_core::diagnostic::{Code, Diagnostic, Severity};
use torch_link_guard_core::files;
use torch_link_guard_core::loader::{Context, Image, Object};
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::rules::{Expectation, shadowing};
use torch_link_guard_core::settings::{Rpath, Settings, Verify};

/// How the hook gets between rustc and the linker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Route {
    /// As the `collect2` that gcc finds through `-B`. The user's `-fuse-ld` and `-wrapper` stand.
    #[default]
    Collect2,
    /// As clang's `--ld-path`.
    LdPath,
    /// Under the linker's own name, first on `PATH`.
    Path,
}

/// How the hook runs the real linker.
#[derive(Clone, Debug, Default)]
pub struct Relay {
    pub route: Route,
    pub linker: PathBuf,
    pub variables: Vec<(String, String)>,
    /// For `LdPath`: clang, and the arguments with which it chose `linker`.
    pub driver: PathBuf,
    pub selectors: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub relay: Relay,
    pub expectation: Expectation,
    pub settings: Settings,
    pub sysroot: Option<PathBuf>,
    pub partial_sysroot: bool,
    /// Where the libraries are now, for a binary that will look for them elsewhere.
    pub assumed_folders: Vec<PathBuf>,
    /// From the shell that started the build, if they could swap a library.
    pub library_path: Vec<OsString>,
    pub preload: Vec<OsString>,
    /// Libraries whose imports the build script has bound, each after its stamp.
    pub trusted: Vec<(String, PathBuf)>,
    /// Warnings that the build script has shown already.
    pub reported: Vec<String>,
}

impl Plan {
    /// Fields that each end in NUL, which no path has: a key, then its value.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        let mut put =
            |key: &str, value: &dyn std::fmt::Display| text.push_str(&format!("{key}\0{value}\0"));
        put("route", &format_args!("{:?}", self.relay.route));
        put("linker", &self.relay.linker.display());
        put("driver", &self.relay.driver.display());
        self.relay
            .selectors
            .iter()
            .for_each(|selector| put("selector", selector));
        self.relay
            .variables
            .iter()
            .for_each(|(name, value)| put("variable", &format_args!("{name}={value}")));
        put("backend", &self.expectation.backend);
        put("static", &self.expectation.is_static);
        self.expectation
            .linked
            .iter()
            .for_each(|folder| put("linked", &folder.display()));
        self.expectation
            .keep
            .iter()
            .for_each(|library| put("keep", &library.display()));
        put("warn", &(self.settings.verify == Verify::Warn));
        put("origin", &matches!(self.settings.rpath, Rpath::Origin(_)));
        self.settings
            .allow
            .iter()
            .for_each(|code| put("allow", code));
        self.sysroot
            .iter()
            .for_each(|folder| put("sysroot", &folder.display()));
        put("partial", &self.partial_sysroot);
        self.assumed_folders
            .iter()
            .for_each(|folder| put("assumed", &folder.display()));
        self.library_path
            .iter()
            .for_each(|folder| put("path", &folder.display()));
        self.preload
            .iter()
            .for_each(|library| put("preload", &library.display()));
        self.trusted
            .iter()
            .for_each(|(stamp, path)| put("trusted", &format_args!("{stamp}={}", path.display())));
        self.reported
            .iter()
            .for_each(|message| put("reported", message));
        text
    }

    pub fn decode(text: &str) -> Option<Self> {
        let (mut plan, mut fields) = (Self::default(), text.split_terminator('\0'));
        while let Some(key) = fields.next() {
            let value = fields.next()?;
            match key {
                "route" => {
                    plan.relay.route = [Route::Collect2, Route::LdPath, Route::Path]
                        .into_iter()
                        .find(|route| format!("{route:?}") == value)?
                }
                "linker" => plan.relay.linker = value.into(),
                "driver" => plan.relay.driver = value.into(),
                "selector" => plan.relay.selectors.push(value.into()),
                "variable" => plan.relay.variables.push(
                    value
                        .split_once('=')
                        .map(|(name, value)| (name.into(), value.into()))?,
                ),
                "backend" => plan.expectation.backend = value.parse().ok()?,
                "static" => plan.expectation.is_static = value.parse().ok()?,
                "linked" => plan.expectation.linked = Some(value.into()),
                "keep" => plan.expectation.keep.push(value.into()),
                "warn" if value == "true" => plan.settings.verify = Verify::Warn,
                "origin" if value == "true" => plan.settings.rpath = Rpath::Origin(String::new()),
                "allow" => plan.settings.allow.push(value.parse().ok()?),
                "sysroot" => plan.sysroot = Some(value.into()),
                "partial" => plan.partial_sysroot = value.parse().ok()?,
                "assumed" => plan.assumed_folders.push(value.into()),
                "path" => plan.library_path.push(value.into()),
                "preload" => plan.preload.push(value.into()),
                "trusted" => plan.trusted.push(
                    value
                        .split_once('=')
                        .map(|(stamp, path)| (stamp.into(), path.into()))?,
                ),
                "reported" => plan.reported.push(value.into()),
                _ => {}
            }
        }
        Some(plan)
    }

    /// The errors and new warnings about a linked file, as it would load in an empty environment.
    pub fn judge(&self, output: &Path) -> Vec<Diagnostic> {
        let context = |os: Os| Context {
            sysroot: self.sysroot.clone(),
            partial_sysroot: self.partial_sysroot,
            assumed_folders: if self.lacks_promised_rpath(output, os) {
                Vec::new()
            } else {
                self.assumed_folders.clone()
            },
            ..Context::default()
        };
        let found = match analysis::load(output, self.sysroot.as_deref(), context) {
            Ok(mut image) => {
                let stamp_of = |object: &Object| {
                    self.trusted
                        .iter()
                        .find(|(_, path)| *path == object.path)
                        .map(|(stamp, _)| stamp)
                };
                let is_trusted = |object: &Object| {
                    stamp_of(object)
                        .is_some_and(|stamp| Some(stamp) == files::stamp(&object.file).as_ref())
                };
                // One library swapped for another of its name can break any of the rest.
                let is_swapped = |object: &Object| {
                    !is_trusted(object)
                        && self
                            .trusted
                            .iter()
                            .any(|(_, path)| path.file_name() == object.path.file_name())
                };
                let doubts_all = image.objects[1..].iter().any(is_swapped);
                let mut found = analysis::judge(&mut image, &self.expectation, |object| {
                    doubts_all || stamp_of(object).is_none()
                });
                found.extend(self.swapped_by_environment(output, &image));
                found
            }
            Err(error) => {
                let message = format!("{} was not verified: {error}", output.display());
                vec![Diagnostic::warning(
                    Code::VerificationUnavailable,
                    message,
                    "test the program by running it",
                )]
            }
        };
        let is_news = |found: &Diagnostic| {
            found.is_error()
                || found.severity == Severity::Warning && !self.reported.contains(&found.message)
        };
        self.settings
            .weigh(found)
            .into_iter()
            .filter(is_news)
            .collect()
    }

    /// The build script assumed the guard's own DT_RPATH. Only the file shows whether it has one.
    fn swapped_by_environment(&self, output: &Path, clean: &Image) -> Option<Diagnostic> {
        if self.library_path.is_empty() && self.preload.is_empty() {
            return None;
        }
        let mut current = Context {
            library_path: self.library_path.clone(),
            preload: self.preload.clone(),
            ..Context::default()
        };
        if clean.objects[0]
            .binary
            .linkage
            .rpath
            .iter()
            .any(is_relative)
        {
            current.assumed_folders.clone_from(&self.assumed_folders);
        } else {
            current
                .library_path
                .extend(self.assumed_folders.iter().map(OsString::from));
        }
        shadowing::swapped_by_environment(clean, &analysis::load(output, None, |_| current).ok()?)
    }

    /// With `verify()`, an `origin:` rpath is the user's to set.
    fn lacks_promised_rpath(&self, output: &Path, os: Os) -> bool {
        let has_one = |binary: Binary| binary.linkage.search_path().iter().any(is_relative);
        matches!(self.settings.rpath, Rpath::Origin(_))
            && os != Os::Windows
            && !Binary::open(output).is_ok_and(has_one)
    }
}

fn is_relative(entry: &OsString) -> bool {
    entry.to_string_lossy().starts_with(['$', '@'])
}
