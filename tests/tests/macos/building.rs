//! Cargo builds with the guard.

use super::*;

fn workspace(mac: &Mac, libtorch: impl FnOnce(&Path) -> PathBuf) -> Workspace {
    let app = mac.0.workspace(DARWIN, "", libtorch);
    mac.sdk(&app.path("MacOSX.sdk"));
    app
}

fn cargo(mac: &Mac, app: &Workspace, verb: &str, linker: &str) -> Command {
    let mut cargo = mac.0.cargo(app, verb, linker);
    let through_clang = " -Clink-arg=--target=arm64-apple-macos11 -Clink-arg=-fuse-ld=lld";
    let flags = format!(
        "-Clink-arg={}",
        if linker == "clang" {
            format!("-Wl,-dead_strip_dylibs{through_clang}")
        } else {
            "-dead_strip_dylibs".into()
        }
    );
    cargo
        .env("SDKROOT", app.path("MacOSX.sdk"))
        .env("RUSTFLAGS", flags);
    cargo
}

#[test]
#[ignore = "tier macos"]
fn a_program_gets_its_rpath_and_keeps_its_libraries() {
    let mac = Mac::find();
    for linker in ["clang", "rust-lld"] {
        let app = workspace(&mac, |root| mac.libtorch(root));
        let operators = mac.link(&app.path("ops/libops.dylib"), VALUE, &[]);
        app.script(
            "app",
            &format!("println!(\"cargo:rustc-link-arg={}\");", text(&operators)),
        );
        succeed(&mut cargo(&mac, &app, "build", linker));
        assert!(!mac.commands(&app.binary()).contains("libops"));
        answer(cli("check").arg(app.binary())).fails("library-not-found", "libtorch_cpu.dylib");

        app.script("app", &format!("Guard::new().keep({operators:?}).link();"));
        app.write(
            "app/src/main.rs",
            "fn main() { bindings::threads(); include!(env!(\"TORCH_LINK_GUARD_STARTUP\")).unwrap(); }",
        );
        let built = run(&mut cargo(&mac, &app, "build", linker));
        if linker == "clang" {
            quietly(built);
        } else {
            assert!(built.ok().stderr.contains("only a probe link was verified"));
        }
        let commands = mac.commands(&app.binary());
        assert!(
            commands.contains(&format!("path {}/lib ", text(&app.libtorch))),
            "{commands}"
        );
        assert_loads(cli("check").arg(app.binary()), &operators);
    }
}

#[test]
#[ignore = "tier macos"]
fn a_library_crate_keeps_a_library_for_its_dependents() {
    let mac = Mac::find();
    let app = workspace(&mac, |root| mac.libtorch(root));
    app.script(
        "bindings",
        &format!(
            "Guard::new().keep({:?}).link();",
            mac.link(&app.path("ops/libops.dylib"), VALUE, &[])
        ),
    );
    succeed(&mut cargo(&mac, &app, "build", "rust-lld"));
    assert!(mac.commands(&app.binary()).contains("@rpath/libops.dylib"));
}

#[test]
#[ignore = "tier macos"]
fn the_hook_sees_the_final_file_through_clang() {
    let mac = Mac::find();
    let app = workspace(&mac, |root| mac.libtorch(root));
    app.script("app", "verify();");
    run(&mut cargo(&mac, &app, "build", "clang"))
        .refused("library-not-found", "libtorch_cpu.dylib");
    app.script("app", "link();");
    let late = format!(
        "-Clink-arg=-Wl,-needed_library,{}",
        text(&mac.link(&app.path("late/liblate.dylib"), VALUE, &[]))
    );
    run(cargo(&mac, &app, "rustc", "clang").args(["--", &late]))
        .refused("library-not-found", "liblate.dylib");

    quietly(run(
        cargo(&mac, &app, "build", "clang").env("TORCH_LINK_GUARD_RPATH", "origin:../Frameworks")
    ));
    fs::create_dir_all(app.path("App/MacOS")).unwrap();
    fs::copy(app.binary(), app.path("App/MacOS/app")).unwrap();
    fs::rename(app.libtorch.join("lib"), app.path("App/Frameworks")).unwrap();
    assert_loads(
        &mut check(&app.path("App/MacOS/app")),
        &app.path("App/Frameworks/libc10.dylib"),
    );
}

#[test]
#[ignore = "tier macos"]
fn a_universal_libtorch_suits_both_targets() {
    let (mac, folder) = (Mac::find(), scratch());
    let [intel, arm] = ["x86_64", "arm64"].map(|cpu| {
        mac.link_for(
            cpu,
            &folder.path().join(cpu).join("libtorch_cpu.dylib"),
            VALUE,
            &[],
        )
    });
    write(
        folder.path().join("lib/libtorch_cpu.dylib"),
        universal(&[&intel, &arm]),
    );
    for target in ["x86_64-apple-darwin", DARWIN] {
        answer(
            cli("doctor")
                .args(["--target", target])
                .env("LIBTORCH", folder.path())
                .current_dir(&folder),
        )
        .passes();
    }
}

#[test]
#[ignore = "tier macos"]
fn the_real_wheel_is_read_and_linked() {
    let (mac, wheel) = (Mac::find(), installed("wheel-macos").join("torch"));
    let app = workspace(&mac, |_| wheel.clone());
    let facts = answer(
        cli("doctor")
            .args(["--target", DARWIN])
            .env("LIBTORCH", &wheel)
            .current_dir(app.path("")),
    )
    .passes()
    .json;
    assert_eq!(
        (&facts["libtorch"]["version"], &facts["libtorch"]["cpu"]),
        (&json!("2.15.0"), &json!("aarch64"))
    );
    app.script("app", "link();");
    // Older releases of ld64.lld cannot read its chained fixups.
    succeed(&mut cargo(&mac, &app, "build", "rust-lld"));
    assert_loads(
        cli("check").arg(app.binary()),
        &wheel.canonicalize().unwrap().join("lib/libomp.dylib"),
    );
    run(cargo(&mac, &app, "build", "rust-lld").env("TORCH_LINK_GUARD_BACKEND", "cuda"))
        .refused("libtorch-cpu-only", "GPU");
}

#[test]
#[ignore = "tier macos"]
fn link_for_dependents_records_libtorch_by_its_path() {
    let mac = Mac::find();
    let app = workspace(&mac, |root| mac.libtorch(root));
    let by_path = format!("name {}/lib/libtorch_cpu.dylib ", text(&app.libtorch));
    succeed(&mut cargo(&mac, &app, "build", "clang"));
    answer(&mut check(&app.binary())).fails("library-not-found", "libtorch_cpu.dylib");
    app.script("bindings", "link_for_dependents();");
    quietly(run(&mut cargo(&mac, &app, "build", "clang")));
    assert!(mac.commands(&app.binary()).contains(&by_path));
    assert_loads(
        &mut check(&app.binary()),
        &app.libtorch.join("lib/libtorch_cpu.dylib"),
    );
    app.script(
        "app",
        "Guard::new().rpath(Rpath::Origin(\"lib\".into())).link();",
    );
    quietly(run(&mut cargo(&mac, &app, "build", "clang")));
    assert!(!mac.commands(&app.binary()).contains(text(&app.libtorch)));
}
