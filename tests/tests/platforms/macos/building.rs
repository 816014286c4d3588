//! Cargo builds with the guard.

use super::*;

#[test]
#[ignore = "tier macos"]
fn tier_macos_a_program_gets_its_rpath_and_keeps_its_libraries() {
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
fn tier_macos_a_library_crate_keeps_a_library_for_its_dependents() {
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
fn tier_macos_the_hook_sees_the_final_file_through_clang() {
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
fn tier_macos_of_a_universal_file_the_slice_of_the_target_counts() {
    const INTEL: &str = "x86_64-apple-darwin";
    let (mac, folder) = (Mac::find(), scratch());
    let at = |path: &str| folder.path().join(path);
    let slices = ["x86_64", "arm64"].map(|cpu| {
        // Only the slice for Intel needs a second library.
        let extra = mac.link_for(cpu, &at(&format!("{cpu}/libextra.dylib")), "", &[]);
        let own = ["-needed_library", text(&extra), "-rpath", "@loader_path"];
        let flags: &[&str] = if cpu == "x86_64" { &own } else { &[] };
        let core = mac.link_for(cpu, &at(&format!("{cpu}/libtorch_cpu.dylib")), VALUE, flags);
        let flags = [text(&core), "-rpath", "@loader_path/lib"];
        let app = mac.link_for(cpu, &at(&format!("{cpu}/app")), CALLS_VALUE, &flags);
        (core, app)
    });
    let [intel, arm] = &slices;
    universal(&[&intel.0, &arm.0], &at("lib/libtorch_cpu.dylib"));
    let app = universal(&[&intel.1, &arm.1], &at("app"));
    let verdicts = |target: &str| {
        let mut doctor = cli("doctor");
        doctor.env("LIBTORCH", folder.path()).current_dir(&folder);
        [doctor, check(&app)].map(|mut asking| answer(asking.args(["--target", target])))
    };
    assert_eq!(verdicts(DARWIN).map(|verdict| verdict.status), [0, 0]);
    for verdict in verdicts(INTEL) {
        verdict.fails("library-not-found", "libextra.dylib");
    }
    fs::rename(at("x86_64/libextra.dylib"), at("lib/libextra.dylib")).unwrap();
    assert_eq!(verdicts(INTEL).map(|verdict| verdict.status), [0, 0]);

    let thin = run(check(&arm.1).args(["--target", INTEL]));
    assert!(
        thin.status == Some(2) && thin.stderr.contains("not macOS on x86_64"),
        "{thin:?}"
    );
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_link_for_dependents_records_libtorch_by_its_path() {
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
