//! Real Cargo builds, cut down to what the guard says in them.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use torch_link_guard_tests::*;

use crate::scene::{libtorch, script};
use crate::{portable, snapshot};

pub fn workspace(body: &str) -> Workspace {
    let app = Workspace::new(body, libtorch);
    // A build says nothing about a missing driver, but would judge the host's real one.
    script(&app.path("bin/nvidia-smi"), "exit 9");
    app
}

/// Names the linker, since `cc` may be gcc or clang.
pub fn build(app: &Workspace) -> Command {
    let mut cargo = app.cargo("build");
    cargo
        .env("RUSTFLAGS", "-Clinker=gcc")
        .env("PATH", first_on_path(&app.path("bin")));
    cargo.env_remove("ROCM_PATH").env_remove("ONEAPI_ROOT");
    cargo
}

pub fn portable(app: &Workspace, text: &str) -> String {
    let folders = [
        (app.root.parent().unwrap(), "[TMP]"),
        (&app.target, "[TARGET]"),
    ];
    portable::text(&text.replace(&app.name, "app"), &folders)
}

/// Pins the guard's warnings and framed messages among Cargo's output.
pub fn snapshot_messages(name: &str, app: &Workspace, cargo: &mut Command) {
    let ran = run(cargo);
    let (mut said, mut indent) = (String::new(), None);
    for line in ran.stderr.lines() {
        // The guard quotes rustc, whose own words change between releases.
        if line.contains("= note: some arguments are omitted") {
            continue;
        }
        if line.contains("= torch-link-guard =") {
            indent = line.find("==");
        }
        if let Some(width) = indent {
            said += line.get(width..).unwrap_or_default();
            said.push('\n');
        } else if line.starts_with(&format!("warning: {}", app.name)) && line.contains('@') {
            said += &format!("{line}\n");
        }
        if line.trim().len() > 1 && line.trim().bytes().all(|byte| byte == b'=') {
            indent = None;
        }
    }
    assert!(!said.is_empty(), "{name}: {}", ran.stderr);
    let outcome = match ran.status {
        Some(0) => "the build succeeds",
        _ if ran.stderr.contains("failed to run custom build command") => "the build script fails",
        _ if ran.stderr.contains("error: linking with") => "the link fails",
        _ => panic!("{name}: {}", ran.stderr),
    };
    snapshot(name, &portable(app, &format!("{said}--- {outcome}\n")));
}

/// Pins what the app's build script printed, in a build that succeeds.
pub fn snapshot_directives(case: &str, app: &Workspace, cargo: &mut Command) {
    let messages = succeed(cargo.arg("--message-format=json-render-diagnostics")).stdout;
    let out_dir = messages.lines().find_map(|line| {
        let message: Value = serde_json::from_str(line).unwrap();
        let is_own = message["package_id"]
            .as_str()?
            .contains(&format!("#{}@", app.name));
        message["out_dir"]
            .as_str()
            .filter(|_| is_own)
            .map(str::to_owned)
    });
    let output = fs::read_to_string(Path::new(&out_dir.unwrap()).with_file_name("output")).unwrap();
    let (mut lines, mut watches_host) = (Vec::new(), false);
    for line in portable(app, &output).lines() {
        if line.starts_with("cargo:rerun-if-changed=/") {
            watches_host = true;
        } else if line.starts_with("cargo:rustc-env=PATH=") {
            lines.push(format!(
                "{}:[PATH]",
                line.split_inclusive(':')
                    .take(2)
                    .collect::<String>()
                    .trim_end_matches(':')
            ));
        } else {
            lines.push(line.to_owned());
        }
    }
    // Watched files come sorted by their real paths, and so by where the folders lie on this machine.
    let is_watch = |line: &String| line.starts_with("cargo:rerun-if-changed=");
    lines
        .chunk_by_mut(|a, b| is_watch(a) && is_watch(b))
        .for_each(<[String]>::sort);
    lines.extend(watches_host.then(|| "--- also watches libraries of the host".to_owned()));
    snapshot(&format!("directives.{case}"), &lines.join("\n"));
}
