//! Installs the hook in front of the linker, and proves with a probe link that it runs.

use std::path::{Path, PathBuf};

use torch_link_guard_core::hook::messages::CannotWrite;
use torch_link_guard_core::hook::{
    HOOK_FOLDER, PLAN_FILE, PROOF_FILE, Plan, Relay, Route, STAND_BY, TRIPWIRE_FOLDER, clang,
};
use torch_link_guard_loader::paths;
use torch_link_guard_loader::stored;

use super::linker::Linker;
use super::linker_family::Family;
use crate::cargo::build::Build;
use crate::cargo::directive::{Directive, text};
use crate::cargo::{rustc, watch};
use crate::error::Failure;

/// Returns the hook's executable, which is this crate's own build script. It is embedded because a path to it would break
/// when the target folder moves.
///
/// A `static` or a `const` would be stored twice more, in this crate's metadata.
#[inline(never)]
fn hook_bytes() -> &'static [u8] {
    include_bytes!(concat!(env!("OUT_DIR"), "/hook"))
}

pub struct Hook {
    pub directives: Vec<Directive>,
    relay: Relay,
    folder: PathBuf,
}

impl Hook {
    /// Installs the hook by the first route that works for this linker. Returns `None` if no route works.
    pub fn install(build: &Build, linker: &Linker) -> Result<Option<Self>, Failure> {
        let folder = &build.hook_folder();
        let may_change = linker.name == "cc" && cfg!(target_os = "linux");
        let routes: &[Route] = match linker.family {
            Family::Clang if may_change => &[Route::Collect2, Route::LdPath, Route::Path],
            Family::Gcc => &[Route::Collect2, Route::Path],
            Family::Clang => &[Route::LdPath, Route::Path],
            _ => &[Route::Path],
        };
        for &route in routes {
            let Some((name, mut hook)) = Self::prepare(build, linker, folder, route)? else {
                continue;
            };
            let (program, proof) = (folder.join(name), folder.join(PROOF_FILE));
            write_executable(build, &program)?;
            if route == Route::Collect2 && may_change {
                hook.stand_by_for_clang(build, &program)?;
            }
            hook.write_plan(build, Plan::default())?;
            let _ = std::fs::remove_file(&proof);
            let is_linked = rustc::probe(
                build,
                &[],
                &[&hook.directives[..], &linker.libtorch_search].concat(),
            )?
            .output
            .is_ok();
            // The user's flags may name libraries that only the real link can find.
            if proof.exists() && (is_linked || !linker.links_empty_program) {
                build.watch(
                    linker
                        .path
                        .iter()
                        .chain([&hook.relay.linker])
                        .flat_map(|program| watch::program_paths(program)),
                );

                return Ok(Some(hook));
            }
            let _ = std::fs::remove_file(&program);
        }
        Ok(None)
    }

    /// Keeps the hook in the link if clang runs in place of gcc. Cargo does not tell a build script about
    /// `cargo rustc -- -Clinker=clang`, or that `cc` now points to clang. gcc refuses clang's argument for the hook, so
    /// the link gets gcc's argument, and this variable makes clang rewrite it.
    fn stand_by_for_clang(&mut self, build: &Build, program: &Path) -> Result<(), Failure> {
        const VARIABLE: &str = "CCC_OVERRIDE_OPTIONS";
        let path = self.folder.join(STAND_BY);
        let _ = std::fs::remove_file(&path);
        match std::fs::hard_link(program, &path) {
            Ok(()) => build.watch([path]),
            Err(_) => write_executable(build, &path)?,
        }
        // A leading `#` keeps clang from describing its edits.
        let earlier = inherited(build, VARIABLE, ' ')?;
        let earlier = if earlier.is_empty() { "#" } else { &earlier };
        let edits = format!("{earlier} s/^-B(.*{HOOK_FOLDER}).$/--ld-path=\\1/{STAND_BY}/");
        self.directives
            .push(Directive::Env(VARIABLE.to_owned(), edits));
        Ok(())
    }

    /// Makes any link that bypasses the hook fail, by requiring a library that only the hook can find.
    pub fn set_tripwire(&mut self, build: &Build) -> Result<(), CannotWrite> {
        const NAME: &str = "torch_link_guard_hook_was_bypassed";
        let Some(archive) = build.system().empty_archive() else {
            return Ok(());
        };
        self.directives
            .push(Directive::LinkArg(format!("-l{NAME}")));
        build.write_watched(
            &self
                .folder
                .join(TRIPWIRE_FOLDER)
                .join(format!("lib{NAME}.a")),
            archive,
        )
    }

    pub fn write_plan(&self, build: &Build, plan: Plan) -> Result<(), CannotWrite> {
        let (path, relay) = (self.folder.join(PLAN_FILE), self.relay.clone());
        match stored::encode(&Plan { relay, ..plan }) {
            Ok(json) => build.write_watched(&path, json.as_bytes()),
            Err(cause) => Err(CannotWrite { path, cause }),
        }
    }

    /// Returns the file name that the hook needs on this route, and the hook. Returns `None` if the route cannot be
    /// used.
    fn prepare(
        build: &Build,
        linker: &Linker,
        folder: &Path,
        route: Route,
    ) -> Result<Option<(String, Self)>, Failure> {
        let folder_text = text(folder)?;
        let mut relay = Relay {
            route,
            ..Relay::default()
        };
        let (name, real, directives) = match route {
            Route::Collect2 => {
                // A gcc without collect2 runs ld itself.
                let programs = ["collect2", "ld"]
                    .into_iter()
                    .filter_map(|name| linker.ask(build, &format!("-print-prog-name={name}")));
                let real = programs
                    .map(PathBuf::from)
                    .find(|path| path.is_absolute() || path.ends_with("ld"));
                (
                    executable("collect2"),
                    real,
                    vec![Directive::LinkArg(format!("-B{folder_text}/"))],
                )
            }
            Route::LdPath => {
                // `mold -run` would start mold in place of any program that is called `ld`.
                let name = executable("guard-for-ld-path");
                let real = linker.path.as_ref().and_then(|driver| {
                    clang::linker(
                        build.environment,
                        driver,
                        &linker.selectors,
                        &folder.join("probe.rs"),
                    )
                });
                (relay.driver, relay.selectors) = (
                    linker.path.clone().unwrap_or_default(),
                    linker.selectors.clone(),
                );
                (
                    name.clone(),
                    real,
                    vec![Directive::LinkArg(format!(
                        "--ld-path={}",
                        text(&folder.join(name))?
                    ))],
                )
            }
            Route::Path => {
                let (name, real) = match visual_studio_linker(build, linker) {
                    Some((real, variables)) => {
                        relay.variables = variables;
                        ("link.exe".to_owned(), Some(real))
                    }
                    None if linker.name.contains(['/', '\\']) => return Ok(None),
                    None => (executable(&linker.name), linker.path.clone()),
                };
                (name, real, first_on_path(build, linker, folder)?)
            }
        };
        let Some(real) = real else { return Ok(None) };
        relay.linker = text(&real)?.into();
        Ok(Some((
            name,
            Self {
                directives,
                relay,
                folder: folder.to_owned(),
            },
        )))
    }
}

/// Writes the hook's executable to a place that Cargo does not watch.
pub fn write_copy(program: &Path) -> std::io::Result<()> {
    std::fs::write(program, hook_bytes())?;
    make_executable(program)
}

fn write_executable(build: &Build, program: &Path) -> Result<(), CannotWrite> {
    build.write_watched(program, hook_bytes())?;
    make_executable(program).map_err(|cause| CannotWrite {
        path: program.to_owned(),
        cause,
    })
}

/// Reads a list that the guard exports with an entry of its own, and leaves such entries out.
///
/// `cargo run` hands the exported list to the program. If that starts Cargo again, the two values would take turns
/// for ever, each causing a rebuild. So a variable that comes back is no longer watched.
fn inherited(build: &Build, variable: &str, separator: char) -> Result<String, Failure> {
    let list = text(
        build
            .environment
            .get_untracked(variable)
            .unwrap_or_default()
            .as_ref(),
    )?;
    if !list.contains(HOOK_FOLDER) {
        build.environment.get(variable);
    }
    let entries = list
        .split(separator)
        .filter(|entry| !entry.contains(HOOK_FOLDER));
    Ok(Vec::from_iter(entries).join(&separator.to_string()))
}

fn first_on_path(build: &Build, linker: &Linker, folder: &Path) -> Result<Vec<Directive>, Failure> {
    let (separator, folder) = (if cfg!(windows) { ';' } else { ':' }, text(folder)?);
    let rest = inherited(build, "PATH", separator)?;
    // This search folder marks the package's own links, since `cargo run` passes the same `PATH` on to the program.
    let mark = if linker.family == Family::Msvc {
        format!("/LIBPATH:{folder}")
    } else {
        format!("-L{folder}")
    };
    let mut directives = vec![
        Directive::Env("PATH".to_owned(), format!("{folder}{separator}{rest}")),
        Directive::LinkArg(mark),
    ];
    if cfg!(windows)
        && linker.family == Family::Msvc
        && build.environment.get_untracked("VCINSTALLDIR").is_none()
    {
        // rustc takes link.exe from PATH only when it believes that it is in a developer prompt.
        let architecture = if build.triple.starts_with("aarch64") {
            "arm64"
        } else {
            "x64"
        };
        directives.push(Directive::Env("VCINSTALLDIR".to_owned(), folder.to_owned()));
        directives.push(Directive::Env(
            "VSCMD_ARG_TGT_ARCH".to_owned(),
            architecture.to_owned(),
        ));
    }
    Ok(directives)
}

/// Finds Microsoft's linker and the variables that it needs, in the cases where rustc would look for it too.
fn visual_studio_linker(
    build: &Build,
    linker: &Linker,
) -> Option<(PathBuf, Vec<(String, String)>)> {
    let is_default = paths::name_of(linker.name.as_ref()).eq_ignore_ascii_case("link.exe");
    let tool = (cfg!(windows) && is_default)
        .then(|| cc::windows_registry::find_tool(&build.triple, "link.exe"))??;
    let variables = tool.get_envs().map(|(name, value)| {
        (
            name.to_string_lossy().into_owned(),
            value.to_string_lossy().into_owned(),
        )
    });
    Some((tool.path().to_owned(), variables.collect()))
}

/// Returns the file name of a program, with this host's suffix for executables.
pub fn executable(name: &str) -> String {
    let suffix = std::env::consts::EXE_SUFFIX;
    format!(
        "{}{suffix}",
        paths::name_of(name.as_ref())
            .to_string_lossy()
            .trim_end_matches(suffix)
    )
}

fn make_executable(program: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755));
    #[cfg(not(unix))]
    return program.metadata().map(drop);
}
