//! What the build script tells Cargo, for each system and linker.

use torch_link_guard_tests::platforms::Cross;
use torch_link_guard_tests::platforms::macos::{DARWIN, Mac};
use torch_link_guard_tests::platforms::windows::{EXPORT, Msvc, cuda_libtorch, pe};
use torch_link_guard_tests::*;

use crate::building::{build, snapshot_directives, snapshot_messages, workspace};

/// A build that names no linker gets `cc`, as most builds on Linux do.
#[test]
fn default_cc() {
    let app = workspace("link();");
    // This machine's own `cc` may be clang.
    std::os::unix::fs::symlink(tool("gcc"), app.path("bin/cc")).unwrap();
    snapshot_directives("cc", &app, build(&app).env_remove("RUSTFLAGS"));
}

#[test]
fn gcc() {
    let app = workspace("link();");
    snapshot_directives("gcc", &app, &mut build(&app));
    for (case, variable, value) in [
        ("rpath-origin", "TORCH_LINK_GUARD_RPATH", "origin:../lib"),
        ("rpath-none", "TORCH_LINK_GUARD_RPATH", "none"),
        ("verification-off", "TORCH_LINK_GUARD_VERIFY", "off"),
        ("docs-rs", "DOCS_RS", "1"),
    ] {
        snapshot_directives(case, &app, build(&app).env(variable, value));
    }
}

#[test]
fn kept_libraries() {
    let app = workspace(
        r#"Guard::new().keep("../../ops/libops.so.1").keep("../../a,b/libsilent.so").link();"#,
    );
    shared_library(&app.path("ops/libops.so.1"), "void operators(void) {}", &[]);
    compile("gcc", &app.path("a,b/libsilent.so"), "", &["-shared"]);
    snapshot_directives("kept-libraries", &app, &mut build(&app));
}

#[test]
fn for_dependents() {
    let app = workspace("link_for_dependents();");
    snapshot_directives("for-dependents", &app, &mut build(&app));
}

#[test]
fn verify_only() {
    let app = workspace("");
    let own = [KEEP_CUDA, &rpath(&app.libtorch.join("lib"))]
        .map(|flag| format!("println!(\"cargo:rustc-link-arg={flag}\");"));
    app.script("app", &format!("{} verify();", own.concat()));
    snapshot_directives("verify", &app, &mut build(&app));
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_clang() {
    tool("clang");
    let app = workspace("link();");
    snapshot_directives(
        "clang",
        &app,
        build(&app).env("RUSTFLAGS", "-Clinker=clang"),
    );
}

#[test]
#[ignore = "tier aarch64"]
fn tier_aarch64_aarch64() {
    const GCC: &str = "aarch64-linux-gnu-gcc";
    tool(GCC);
    let cross = Cross::find();
    let app = cross.workspace("aarch64-unknown-linux-gnu", "link();", |root| {
        stand_in_libtorch_by(GCC, root, TORCH, Some("cuda"))
    });
    snapshot_directives("aarch64", &app, &mut cross.cargo(&app, "build", GCC));
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_macos() {
    let mac = Mac::find();
    let app = mac
        .0
        .workspace(DARWIN, "link();", |root| mac.libtorch(root));
    let sdk = mac.sdk(&app.path("MacOSX.sdk"));
    let operators = mac.link(
        &app.path("ops/libops.dylib"),
        "void operators(void) {}",
        &[],
    );
    let build = |linker: &str, flags: &str| {
        let mut cargo = mac.0.cargo(&app, "build", linker);
        cargo.env("SDKROOT", &sdk).env("RUSTFLAGS", flags);
        cargo
    };
    let mut clang = build(
        "clang",
        "-Clink-arg=--target=arm64-apple-macos11 -Clink-arg=-fuse-ld=lld",
    );
    snapshot_directives("macos", &app, &mut clang);
    // Late loading changes nothing on macOS.
    snapshot_directives("macos", &app, clang.env("TORCH_LINK_GUARD_LOAD", "if-gpu"));
    let mut direct = build("rust-lld", "");
    direct
        .env("TORCH_LINK_GUARD_KEEP", operators)
        .env("TORCH_LINK_GUARD_RPATH", "origin:../Frameworks");
    snapshot_directives("macos-rust-lld-kept-origin", &app, &mut direct);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_msvc() {
    let app = Msvc::new("link();", cuda_libtorch);
    snapshot_directives("msvc", &app, &mut app.cargo("build"));
    snapshot_directives(
        "msvc-hook",
        &app,
        app.cargo("build").env("TORCH_LINK_GUARD_MSVC_HOOK", "on"),
    );

    // Making a Windows workspace is slow, so its messages get their snapshots here too.
    let operators = pe(
        &app.path("ops/ops.dll"),
        &format!("{EXPORT} int operators;"),
        &[],
    );
    std::fs::remove_file(operators.with_extension("lib")).unwrap();
    snapshot_messages(
        "backend-not-linked.build-no-import-library",
        &app,
        app.cargo("build").env("TORCH_LINK_GUARD_KEEP", operators),
    );
    write(app.output_folder("debug").join("c10.dll"), "someone else's");
    snapshot_messages(
        "library-shadowed.build-foreign-dll",
        &app,
        &mut app.cargo("build"),
    );
    app.script("app", "verify();");
    snapshot_messages(
        "hook-unavailable.build-msvc-verify",
        &app,
        &mut app.cargo("build"),
    );
}
