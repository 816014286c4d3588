//! Linker drivers that are neither gcc nor clang.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use torch_link_guard_tests::platforms::{lasting, text};
use torch_link_guard_tests::*;

/// Rust's linker must be one program, so `zig cc` needs a script. The script's name does not mention zig.
fn zig_script(app: &Workspace) -> PathBuf {
    let (zig, cache) = (installed("zig").join("ziglang/zig"), lasting("zig"));
    let script = format!(
        "#!/bin/sh\nZIG_GLOBAL_CACHE_DIR={cache:?} ZIG_LOCAL_CACHE_DIR={cache:?} exec {zig:?} cc -target x86_64-linux-gnu \"$@\"\n"
    );
    let script = write(app.path("tools/driver"), script);
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    script
}

fn cargo(app: &Workspace, verb: &str, linker: &str) -> Command {
    let mut cargo = app.cargo(verb);
    cargo
        .env("RUSTFLAGS", format!("-Clinker={linker}"))
        .env("PATH", first_on_path(&app.path("tools")));
    cargo
}

fn has_backend(app: &Workspace, library_path: &Path) -> bool {
    mapped(&app.binary(), &[("LD_LIBRARY_PATH", library_path.as_ref())])
        .unwrap()
        .contains_key("libtorch_cuda.so")
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_zig_named_without_a_path_is_verified() {
    let app = Workspace::new("", cuda_stand_in);
    zig_script(&app);
    succeed(&mut cargo(&app, "build", "driver"));
    assert!(!has_backend(&app, &app.libtorch.join("lib")));
    app.script("app", "verify();");
    run(&mut cargo(&app, "build", "driver")).refused("backend-not-linked", "libtorch_cuda.so");

    app.script("app", "link();");
    let built = succeed(&mut cargo(&app, "build", "driver")).stderr;
    assert!(
        built.contains("writes only a RUNPATH") && !built.contains("probe"),
        "{built}"
    );
    assert!(has_backend(&app, &app.path("nowhere")));

    // The warning is true, and its fix works.
    tool("patchelf");
    let cpu_only = stand_in_libtorch(&app.path("cpu"), "2.10.0", None).join("lib");
    let core = || {
        mapped(&app.binary(), &[("LD_LIBRARY_PATH", cpu_only.as_ref())]).unwrap()["libtorch_cpu.so"]
            .clone()
    };
    assert!(core().starts_with(&cpu_only));
    succeed(
        command("sh").arg("-c").arg(
            built
                .split('`')
                .nth(1)
                .unwrap()
                .replace("FILE", text(&app.binary())),
        ),
    );
    assert!(core().starts_with(&app.libtorch));
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_zig_named_by_its_path_links_and_says_what_was_not_verified() {
    let app = Workspace::new("link();", cuda_stand_in);
    let script = zig_script(&app);
    let built = succeed(&mut cargo(&app, "build", text(&script)));
    assert!(
        built
            .stderr
            .contains("[hook-unavailable]: only a probe link was verified"),
        "{}",
        built.stderr
    );
    built.warned("rpath-weak");
    assert!(has_backend(&app, &app.path("nowhere")));

    // This library exports no symbol that could keep it linked.
    let operators = shared_library(&app.path("ops/libops.so"), "", &[]);
    succeed(cargo(&app, "build", text(&script)).env("TORCH_LINK_GUARD_KEEP", &operators));
    assert_eq!(mapped(&app.binary(), &[]).unwrap()["libops.so"], operators);
}
