//! One call of the guard, from the settings to the directives.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use torch_link_guard_core::analysis::{self, Survey};
use torch_link_guard_core::binary::{Binary, Kind};
use torch_link_guard_core::diagnostic::{Code, Diagnostic, Severity, has_errors};
use torch_link_guard_core::environment::Environment;
use torch_link_guard_core::loader::Context;
use torch_link_guard_core::platform::Os;
use torch_link_guard_core::settings::{Rpath, Settings, Verify, unknown_variables};
use torch_link_guard_core::{files, rules};

use crate::arming::Hook;
use crate::cargo::{self, Build, Directive};
use crate::flags::{self, Flags};
use crate::linker::Linker;
use crate::shared::{HOOK_FOLDER, Plan};
use crate::{Error, Libtorch, rustc, staging, startup, watch};

static HAS_RUN: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Link,
    Verify,
}

pub fn run(
    environment: &Environment,
    settings: Settings,
    mode: Mode,
) -> Result<Option<Libtorch>, Error> {
    if HAS_RUN.load(Ordering::Relaxed) {
        let fix = "call either link() or verify(), once: link() verifies too";
        return Err(Diagnostic::error(
            Code::InvalidSetting,
            "this build script calls the guard twice",
            fix,
        )
        .into());
    }
    let (found, mut directives) = if environment.get("DOCS_RS").is_some() {
        let out_dir = environment.peek("OUT_DIR").map(Path::new);
        (
            None,
            out_dir
                .map(|folder| startup::generate(folder, None))
                .transpose()?
                .into_iter()
                .collect(),
        )
    } else {
        let build = Build::new(environment)?;
        let settings = validated(settings.overridden_by(environment)?, &build)?;
        let mut run = Run {
            build,
            settings,
            mode,
            findings: Vec::new(),
            directives: Vec::new(),
        };
        (Some(run.guard()?), run.directives)
    };
    directives.extend(
        environment
            .consulted()
            .into_iter()
            .map(Directive::RerunIfEnvChanged),
    );
    cargo::print(&directives);
    HAS_RUN.store(true, Ordering::Relaxed);
    Ok(found)
}

/// Makes the paths absolute, and refuses those that are not what they should be.
fn validated(mut settings: Settings, build: &Build) -> Result<Settings, Diagnostic> {
    let invalid =
        |message: String, fix: &str| Diagnostic::error(Code::InvalidSetting, message, fix);
    for path in settings
        .keep
        .iter_mut()
        .chain(&mut settings.search)
        .chain(&mut settings.sysroot)
    {
        *path = build.manifest_dir.join(&path).components().collect();
        cargo::text(path)?;
    }
    if let Some(folder) = settings
        .search
        .iter()
        .chain(&settings.sysroot)
        .find(|folder| !folder.is_dir())
    {
        return Err(invalid(
            format!("{} is not a folder", folder.display()),
            "correct the search folder or the sysroot",
        ));
    }
    for library in &settings.keep {
        let reason = match Binary::open_for(library, build.target.platform.cpu) {
            Ok(binary) if !binary.platform.may_be(build.target.platform) => {
                format!("it is for {}", binary.platform)
            }
            Ok(binary) if binary.kind != Kind::Library => "it is an executable".to_owned(),
            Ok(_) => continue,
            Err(error) => error.to_string(),
        };
        let fix =
            "name the shared library's file, by an absolute path or one relative to Cargo.toml";
        return Err(invalid(
            format!("{} cannot be kept: {reason}", library.display()),
            fix,
        ));
    }
    Ok(settings)
}

struct Run<'a> {
    build: Build<'a>,
    settings: Settings,
    mode: Mode,
    findings: Vec<Diagnostic>,
    directives: Vec<Directive>,
}

impl Run<'_> {
    fn guard(&mut self) -> Result<Libtorch, Error> {
        let (environment, target, project) = (
            self.build.environment,
            self.build.target,
            self.build.project(),
        );
        self.report(unknown_variables(environment))?;
        let libtorch = analysis::choose(environment, &project, target)?;
        self.report(rules::install::wrong_platform(&libtorch, target))?;
        self.report(rules::install::judge(
            &libtorch,
            &project,
            &self.settings,
            environment,
        ))?;

        let folder = self.build.out_dir.join(HOOK_FOLDER);
        let linker = Linker::detect(&self.build, &folder, &libtorch.lib_dir)?;
        let guessed_sysroot = self
            .settings
            .sysroot
            .is_none()
            .then(|| linker.cross_sysroot(&self.build))
            .flatten();
        let context = Context {
            partial_sysroot: guessed_sysroot.is_some(),
            sysroot: self.settings.sysroot.clone().or(guessed_sysroot),
            assumed_folders: linker.rpath.clone(),
            ..Context::default()
        };
        let mut survey = Survey::new(
            environment,
            &self.settings,
            libtorch,
            target.platform,
            &context,
        );
        let is_sound =
            self.settings.verify == Verify::Off || self.judge_install(&mut survey, &context)?;

        let mut flags = if self.mode == Mode::Link {
            flags::new(&self.build, &linker, &self.settings, &survey)?
        } else {
            Flags::default()
        };
        self.report(std::mem::take(&mut flags.warnings))?;
        let staged = self.stage(&survey)?;
        if self.settings.verify != Verify::Off {
            let plan = self.plan(&survey, &context, is_sound);
            self.verify(plan, &linker, &flags, &folder)?;
        }
        self.directives.splice(..0, flags.directives);
        self.directives.push(startup::generate(
            &self.build.out_dir,
            Some((&survey, &self.settings)),
        )?);
        self.directives
            .extend(watch::directives(&self.build, &project, &survey, &staged));
        self.directives
            .extend(self.findings.iter().cloned().map(Directive::Warning));
        Ok(Libtorch::new(&survey))
    }

    /// Collects warnings, and stops at the first step that finds an error.
    fn report(&mut self, found: impl IntoIterator<Item = Diagnostic>) -> Result<(), Error> {
        for found in self.settings.weigh(found.into_iter().collect()) {
            if found.severity != Severity::Note
                && !self
                    .findings
                    .iter()
                    .any(|known| known.message == found.message)
            {
                self.findings.push(found);
            }
        }
        if has_errors(&self.findings) {
            Err(Error(self.settings.weigh(self.findings.clone())))
        } else {
            Ok(())
        }
    }

    /// Does the work on the libraries once, before the long compile. True if they are sound.
    fn judge_install(&mut self, survey: &mut Survey, context: &Context) -> Result<bool, Error> {
        let environment = self.build.environment;
        let mut found = survey.judge_loading(&self.settings);
        let is_sound = !has_errors(&found);
        if self.mode == Mode::Verify {
            // The user's own flags may mend what is amiss here, and only the hook sees those.
            found.clear();
        }
        found.extend(survey.judge_named_machine(&self.settings));
        let local = survey
            .local_machine(environment, &self.settings)
            .map(|machine| survey.judge_local_machine(&machine));
        let mut doubts: Vec<Diagnostic> = local
            .into_iter()
            .flatten()
            .filter(|found| found.code != Code::DriverMissing)
            .collect();
        if let Some(current) = self.current(context) {
            doubts.extend(survey.judge_environment(&current));
        }
        doubts.extend(self.reach(survey));
        self.report(
            found.into_iter().chain(
                doubts
                    .into_iter()
                    .map(|found| found.at_most(Severity::Warning)),
            ),
        )?;
        Ok(is_sound)
    }

    /// What a program started from this shell would inherit.
    fn current(&self, clean: &Context) -> Option<Context> {
        let (environment, os) = (self.build.environment, self.build.target.platform.os);
        // On Windows the staged DLLs come first, and PATH changes too often to track.
        (os != Os::Windows && clean.sysroot.is_none()).then(|| {
            environment.get(os.library_path_variable());
            Context {
                assumed_folders: clean.assumed_folders.clone(),
                ..Context::inherited(environment, os)
            }
        })
    }

    /// Warnings about what this call cannot give the finished program.
    fn reach(&self, survey: &Survey) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        if self.build.is_library_only() {
            let message = "this package is a library: Cargo passes neither the rpath nor the verification on to its dependents";
            let fix = "call torch_link_guard::link() in the build.rs of the final program too,\nand silence this with Guard::allow(Code::VerificationUnavailable)";
            let warning = Diagnostic::warning(Code::VerificationUnavailable, message, fix);
            found.push(if self.mode == Mode::Link {
                warning.with("note", "they do keep the backend linked")
            } else {
                warning
            });
        }
        let is_rpath = self.mode == Mode::Link
            && self.settings.rpath == Rpath::Absolute
            && self.build.target.platform.os != Os::Windows;
        let in_target = |folder: &&PathBuf| {
            self.build
                .profile_dir()
                .is_some_and(|profile| folder.starts_with(profile))
        };
        found.extend(survey.layout.folders.iter().filter(|_| is_rpath).find(in_target).map(|folder| {
            let message = format!(
                "the program will load libraries from {}, and stop working after `cargo clean`",
                folder.display()
            );
            Diagnostic::warning(
                Code::LibraryInTargetFolder,
                message,
                "install them elsewhere, or ship the program with `torch-link-guard bundle`",
            )
        }));
        found
    }

    fn staging_folder(&self) -> Option<&Path> {
        let is_wanted = self.build.target.platform.os == Os::Windows
            && self.mode == Mode::Link
            && self.settings.rpath != Rpath::None;
        self.build.profile_dir().filter(|_| is_wanted)
    }

    fn stage(&mut self, survey: &Survey) -> Result<Vec<PathBuf>, Error> {
        let staged = self
            .staging_folder()
            .map(|folder| staging::stage(&self.build, folder, survey))
            .transpose()?
            .unwrap_or_default();
        self.report(staged.problems).map(|()| staged.files)
    }

    fn plan(&self, survey: &Survey, context: &Context, is_sound: bool) -> Plan {
        let libraries = survey
            .image
            .iter()
            .filter(|_| is_sound)
            .flat_map(|image| &image.objects[1..]);
        let is_windows = self.build.target.platform.os == Os::Windows;
        // Whatever is staged has been compared with the layout's folders already.
        let is_elsewhere =
            self.settings.rpath != Rpath::Absolute || is_windows && self.mode == Mode::Link;
        let mut assumed_folders = if is_elsewhere {
            survey.layout.folders.clone()
        } else {
            Vec::new()
        };
        // The linker writes to one of these, and Cargo runs the program from another.
        assumed_folders.extend(
            self.build
                .profile_dir()
                .filter(|_| is_windows)
                .into_iter()
                .flat_map(staging::folders),
        );
        let current = self
            .current(context)
            .filter(rules::shadowing::may_swap)
            .unwrap_or_default();
        Plan {
            expectation: survey.expectation(&self.settings),
            settings: self.settings.clone(),
            sysroot: context.sysroot.clone(),
            partial_sysroot: context.partial_sysroot,
            assumed_folders,
            library_path: current.library_path,
            preload: current.preload,
            trusted: libraries
                .filter_map(|object| Some((files::stamp(&object.file)?, object.path.clone())))
                .collect(),
            ..Plan::default()
        }
    }

    fn verify(
        &mut self,
        mut plan: Plan,
        linker: &Linker,
        flags: &Flags,
        folder: &Path,
    ) -> Result<(), Error> {
        let probe_is_enough =
            self.build.target.platform.os == Os::Windows && !self.settings.msvc_hook;
        let armed = if probe_is_enough {
            Err("on MSVC targets that takes TORCH_LINK_GUARD_MSVC_HOOK=on".to_owned())
        } else {
            Hook::arm(&self.build, linker, folder)?
        };
        let cause = match armed {
            Ok(hook) => {
                plan.reported = self
                    .findings
                    .iter()
                    .map(|found| found.message.clone())
                    .collect();
                hook.instruct(plan)?;
                self.directives.extend(hook.directives);
                return Ok(());
            }
            Err(cause) => cause,
        };
        let unavailable = |message: &str| {
            let fix = "run `torch-link-guard check` on the binary, or link through gcc or clang";
            Diagnostic::warning(Code::VerificationUnavailable, message, fix).with("cause", &cause)
        };
        if self.mode == Mode::Verify || plan.expectation.is_static {
            return self.report([unavailable("the linked files will not be verified")]);
        }
        match rustc::probe(
            &self.build,
            folder,
            flags.core_symbol.as_slice(),
            &flags.directives,
        )?
        .output
        {
            Ok(output) => {
                let warning = unavailable(
                    "only a probe link was verified, and not the linked files themselves",
                );
                self.report(
                    plan.judge(&output)
                        .into_iter()
                        .chain((!probe_is_enough).then_some(warning)),
                )
            }
            Err(complaint) => {
                self.report([
                    unavailable("nothing was verified, since even a probe link fails")
                        .with("linker", complaint),
                ])
            }
        }
    }
}
