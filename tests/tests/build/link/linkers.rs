//! Each linker and compiler driver, with the hook in its place.

use super::*;

fn linked_by(binary: &Path) -> String {
    succeed(
        command("readelf")
            .args(["-p", ".comment", "-n"])
            .arg(binary),
    )
    .stdout
}

/// Builds without the guard, with `verify()` and with `link()`, and compares each result with what the program loads.
fn exercise(app: Workspace, flags: &str, signature: &str) {
    let by_hand = format!("{flags} -Clink-arg={}", rpath(&app.libtorch.join("lib")));
    app.script("app", "");
    succeed(app.cargo("build").env("RUSTFLAGS", &by_hand));
    let kept_by_accident = mapped(&app.binary(), &[])
        .unwrap()
        .contains_key("libtorch_cuda.so");
    assert!(
        !kept_by_accident || signature.is_empty(),
        "only GNU ld keeps the backend by itself"
    );
    app.script("app", "verify();");
    let verdict = run(app.cargo("build").env("RUSTFLAGS", &by_hand));
    drop(if kept_by_accident {
        verdict.ok()
    } else {
        verdict.refused("backend-not-linked", "libtorch_cuda.so")
    });

    app.script("app", "link();");
    assert!(
        !succeed(app.cargo("build").env("RUSTFLAGS", flags))
            .stderr
            .contains("@0.1.0: ["),
        "the guard warns"
    );
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    assert!(
        linked_by(&app.binary()).contains(signature),
        "the chosen linker was replaced"
    );

    // Flags after `--` never reach build.rs, so only a look at the real output sees this one.
    shared_library(&app.path("hidden/libextra.so"), "int extra;", &[]);
    let late = format!(
        "-Clink-arg=-Wl,--no-as-needed,-L{},-lextra",
        app.path("hidden").display()
    );
    for _ in 0..2 {
        run(app
            .cargo("rustc")
            .args(["--", &late])
            .env("RUSTFLAGS", flags))
        .refused("library-not-found", "libextra.so");
    }
}

macro_rules! linkers {
    ($($(#[$ignore:meta])? $name:ident: [$($tool:literal),*], $flags:literal, $signature:literal;)*) => {$(
        #[test]
        $(#[$ignore])?
        fn $name() {
            $(tool($tool);)*
            exercise(Workspace::new("", cuda_stand_in), $flags, $signature);
        }
    )*};
}

linkers! {
    rust_lld: [], "", "LLD";
    gcc_with_bfd: [], "-Clink-arg=-fuse-ld=bfd", "";
    gcc_with_gold: [], "-Clink-arg=-fuse-ld=gold", "gold";
    #[ignore = "tier tools"]
    tier_tools_gcc_with_lld: ["ld.lld"], "-Clinker=gcc -Clink-arg=-fuse-ld=lld", "LLD";
    #[ignore = "tier tools"]
    tier_tools_gcc_with_mold: ["mold"], "-Clink-arg=-fuse-ld=mold", "mold";
    #[ignore = "tier tools"]
    tier_tools_clang_with_bfd: ["clang"], "-Clinker=clang -Clink-arg=-fuse-ld=bfd", "";
    #[ignore = "tier tools"]
    tier_tools_clang_with_gold: ["clang"], "-Clinker=clang -Clink-arg=-fuse-ld=gold", "gold";
    #[ignore = "tier tools"]
    tier_tools_clang_with_lld: ["clang", "ld.lld"], "-Clinker=clang -Clink-arg=-fuse-ld=lld", "LLD";
    #[ignore = "tier tools"]
    tier_tools_clang_with_mold: ["clang", "mold"], "-Clinker=clang -Clink-arg=-fuse-ld=mold", "mold";
}

#[test]
#[ignore = "tier main"]
fn real_wheel_with_rust_lld() {
    let wheel = cuda_wheel();
    exercise(Workspace::new("", |_| wheel), "", "LLD");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_real_wheel_with_mold() {
    tool("mold");
    let wheel = cuda_wheel();
    exercise(
        Workspace::new("", |_| wheel),
        "-Clink-arg=-fuse-ld=mold",
        "mold",
    );
}

#[test]
fn survives_lto_and_strip() {
    let app = Workspace::new("link();", cuda_stand_in);
    // Release mode would compile the guard again, so the dev profile gets its settings.
    let profile = "[workspace]\nmembers = [\"app\"]\nresolver = \"3\"\n[profile.dev]\ndebug = false\nincremental = false\nlto = \"fat\"\n";
    app.write("Cargo.toml", profile);
    succeed(
        app.cargo("rustc")
            .args(["--", "-Cstrip=symbols", "-Copt-level=3"]),
    );
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_clang_keeps_a_linker_chosen_too_late_for_the_build_script() {
    tool("clang");
    tool("mold");
    let app = Workspace::new(
        r#"println!("cargo:rustc-link-arg=-fuse-ld=mold"); link();"#,
        cuda_stand_in,
    );
    succeed(app.cargo("build").env("RUSTFLAGS", "-Clinker=clang"));
    assert!(linked_by(&app.binary()).contains("mold"));
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
}

#[test]
fn the_users_gcc_wrapper_still_runs() {
    let app = Workspace::new("verify();", cuda_stand_in);
    let wrapper = write(
        app.path("wrapper"),
        format!(
            "#!/bin/sh\necho \"$@\" >>{}\nexec \"$@\"\n",
            app.path("log").display()
        ),
    );
    succeed(command("chmod").arg("+x").arg(&wrapper));
    let flags = format!(
        "-Clink-arg=-wrapper -Clink-arg={} -Clink-arg={}",
        wrapper.display(),
        rpath(&app.libtorch.join("lib"))
    );
    run(app.cargo("build").env("RUSTFLAGS", flags))
        .refused("backend-not-linked", "libtorch_cuda.so");
    assert!(
        std::fs::read_to_string(app.path("log"))
            .unwrap()
            .contains(&format!("deps/{}", app.name))
    );
}

#[test]
fn a_driver_that_bypasses_the_hook_gets_a_probe_and_a_warning() {
    let app = Workspace::new("link();", cuda_stand_in);
    let script = "#!/bin/sh\nfor a; do shift; case $a in -B*hook/) ;; *) set -- \"$@\" \"$a\";; esac; done\nexec gcc \"$@\"\n";
    let driver = write(app.path("odd-cc"), script);
    succeed(command("chmod").arg("+x").arg(&driver));
    let flags = format!("-Clinker={}", driver.display());
    assert!(
        succeed(app.cargo("build").env("RUSTFLAGS", &flags))
            .stderr
            .contains("[hook-unavailable]")
    );
    assert_loads_cuda(&app.binary(), &app.libtorch, &[]);
    shared_library(&app.path("hidden/libextra.so"), "int extra;", &[]);
    let broken = format!(
        "{flags} -Clink-arg=-Wl,--no-as-needed,{}",
        app.path("hidden/libextra.so").display()
    );
    run(app.cargo("build").env("RUSTFLAGS", broken)).refused("library-not-found", "libextra.so");
}
