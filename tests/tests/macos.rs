//! Programs for macOS, linked here and inspected. Nothing can run them, so dyld's manual is the oracle.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use torch_link_guard_tests::platforms::macos::{DARWIN, Mac, stub};
use torch_link_guard_tests::platforms::{quietly, text};
use torch_link_guard_tests::*;

const VALUE: &str = "int value(void) { return 1; }";
const CALLS_VALUE: &str = "int value(void); int main(void) { return value(); }";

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

fn check(file: &Path) -> Command {
    let mut check = cli("check");
    check.args(["--backend", "auto"]).arg(file);
    check
}

#[track_caller]
fn assert_loads(check: &mut Command, file: &Path) {
    let found = answer(check).passes().json;
    let libraries = found["libraries"].as_array().unwrap();
    assert!(
        libraries
            .iter()
            .any(|library| library["path"] == text(file)),
        "{libraries:#?}"
    );
}

#[test]
#[ignore = "needs tests/setup"]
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
#[ignore = "needs tests/setup"]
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
#[ignore = "needs tests/setup"]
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
#[ignore = "needs tests/setup"]
fn rpaths_are_tried_from_the_requester_upwards() {
    let (mac, folder) = (Mac::find(), scratch());
    let at = |relative: &str| folder.path().join(relative);
    let [near, far, forced] = ["lib/own", "lib", "forced"]
        .map(|place| mac.link(&at(place).join("libinner.dylib"), VALUE, &[]));
    let source = "int value(void); int outer(void) { return value(); }";
    let outer = mac.link(
        &at("lib/libouter.dylib"),
        source,
        &["-linner", "-rpath", "@loader_path/own"],
    );
    let main = CALLS_VALUE.replace("value", "outer");
    let app = mac.link(
        &at("bin/app"),
        &main,
        &[
            text(&outer),
            "-rpath",
            "/nowhere",
            "-rpath",
            "@executable_path/../lib",
        ],
    );
    assert_loads(&mut check(&app), &near);
    assert_loads(check(&app).arg("--library-path").arg(at("forced")), &forced);
    fs::remove_file(near).unwrap();
    assert_loads(&mut check(&app), &far);
    // The tokens stand for the folder of the real file.
    std::os::unix::fs::symlink(&app, at("link")).unwrap();
    assert_loads(&mut check(&at("link")), &far);
    fs::remove_file(far).unwrap();
    answer(&mut check(&app)).fails("library-not-found", "@rpath/libinner.dylib");
}

#[test]
#[ignore = "needs tests/setup"]
fn install_names_may_be_relative_to_the_loader_or_the_program() {
    let (mac, folder) = (Mac::find(), scratch());
    for (token, place) in [
        ("@loader_path", "lib/libinner.dylib"),
        ("@executable_path", "libinner.dylib"),
    ] {
        let inner = mac.link(
            &folder.path().join(place),
            VALUE,
            &["-install_name", &format!("{token}/libinner.dylib")],
        );
        let outer = folder.path().join("lib/libouter.dylib");
        mac.link(&outer, "", &[text(&inner), "-install_name", text(&outer)]);
        let app = mac.link(
            &folder.path().join("app"),
            "int main(void) {}",
            &[text(&outer)],
        );
        assert_loads(&mut check(&app), &inner);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_universal_file_needs_the_programs_cpu() {
    let (mac, folder) = (Mac::find(), scratch());
    let at = |relative: &str| folder.path().join(relative);
    let [intel, arm] = ["x86_64", "arm64"]
        .map(|cpu| mac.link_for(cpu, &at(cpu).join("libpart.dylib"), VALUE, &[]));
    let search = ["-rpath", "@loader_path", "-rpath", "@loader_path/later"];
    let apps = [("x86_64", &intel), ("arm64", &arm)].map(|(cpu, part)| {
        mac.link_for(
            cpu,
            &at(&format!("app-{cpu}")),
            CALLS_VALUE,
            &[&[text(part)], &search[..]].concat(),
        )
    });
    fs::copy(&intel, at("libpart.dylib")).unwrap();
    answer(&mut check(&apps[1])).fails("library-invalid", "built for x86_64");
    let both = write(at("later/libpart.dylib"), universal(&[&intel, &arm]));
    assert_loads(&mut check(&apps[1]), &both);
    fs::remove_file(at("libpart.dylib")).unwrap();
    assert_loads(&mut check(&apps[0]), &both);
    assert_loads(
        &mut check(&write(at("app"), universal(&[&apps[0], &apps[1]]))),
        &both,
    );
}

#[test]
#[ignore = "needs tests/setup"]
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

/// What `lipo -create` makes.
fn universal(slices: &[&Path]) -> Vec<u8> {
    const ALIGNMENT: u32 = 14;
    let (mut words, mut file) = (vec![0xcafe_babe, slices.len() as u32], vec![0]);
    for slice in slices.iter().map(|path| fs::read(path).unwrap()) {
        file.resize(file.len().next_multiple_of(1 << ALIGNMENT), 0);
        let word = |at: usize| u32::from_le_bytes(slice[at..at + 4].try_into().unwrap());
        words.extend([
            word(4),
            word(8),
            file.len() as u32,
            slice.len() as u32,
            ALIGNMENT,
        ]);
        file.extend(slice);
    }
    file.splice(
        ..words.len() * 4,
        words.into_iter().flat_map(u32::to_be_bytes),
    );
    file
}

#[test]
#[ignore = "needs tests/setup"]
fn a_symbol_must_be_in_its_own_library_or_be_passed_on_by_it() {
    let (mac, folder) = (Mac::find(), scratch());
    let at = |relative: &str| folder.path().join(relative);
    mac.link(&at("libfront.dylib"), VALUE, &[]);
    let app = mac.link(
        &at("app"),
        CALLS_VALUE,
        &["-lfront", "-rpath", "@loader_path"],
    );
    let back = mac.link(&at("libback.dylib"), VALUE, &[]);
    mac.link(&at("libfront.dylib"), "", &["-lback"]);
    answer(&mut check(&app)).fails("symbol-missing", "value");
    mac.link(&at("libfront.dylib"), "", &["-reexport-lback"]);
    assert_loads(&mut check(&app), &back);
    // dyld goes by the export trie, which outlives the symbol table.
    succeed(
        command(mac.0.llvm("llvm-strip"))
            .arg("--strip-all")
            .arg(&back),
    );
    assert_loads(&mut check(&app), &back);
    mac.link(&back, "", &[]);
    answer(&mut check(&app)).fails("symbol-missing", "value");
}

#[test]
#[ignore = "needs tests/setup"]
fn weak_libraries_and_symbols_may_be_absent() {
    let (mac, folder) = (Mac::find(), scratch());
    let other = "int other(void) { return 2; }";
    let part = mac.link(
        &folder.path().join("libpart.dylib"),
        &format!("{VALUE} {other}"),
        &[],
    );
    let of_library = mac.link(
        &folder.path().join("one"),
        CALLS_VALUE,
        &["-weak-lpart", "-rpath", "@loader_path"],
    );
    let source = "__attribute__((weak_import)) int value(void); int other(void); int main() { return value() + other(); }";
    let of_symbol = mac.link(
        &folder.path().join("other"),
        source,
        &["-lpart", "-rpath", "@loader_path"],
    );
    assert_loads(&mut check(&of_library), &part);
    mac.link(&part, other, &[]);
    answer(&mut check(&of_symbol)).passes();
    fs::remove_file(part).unwrap();
    answer(&mut check(&of_library)).passes();
    answer(&mut check(&of_symbol)).fails("library-not-found", "libpart.dylib");
}

#[test]
#[ignore = "needs tests/setup"]
fn the_shared_cache_supplies_only_the_systems_libraries() {
    let (mac, folder) = (Mac::find(), scratch());
    for (name, rpath, is_supplied) in [
        (
            "/System/Library/Frameworks/Metal.framework/Versions/A/Metal",
            "/nowhere",
            true,
        ),
        ("/usr/lib/libc++.1.dylib", "/nowhere", true),
        ("@rpath/libc++.1.dylib", "/usr/lib", true),
        ("@rpath/libswiftCore.dylib", "/usr/lib/swift", true),
        ("@rpath/libc++.1.dylib", "/nowhere", false),
        ("@rpath/libtorch_cpu.dylib", "/usr/lib", false),
        (
            "/opt/homebrew/opt/libomp/lib/libomp.dylib",
            "/usr/lib",
            false,
        ),
    ] {
        let library = stub(&folder.path().join("library.tbd"), name, "_value");
        let found = answer(&mut check(&mac.link(
            &folder.path().join("app"),
            CALLS_VALUE,
            &[text(&library), "-rpath", rpath],
        )));
        assert_eq!(
            found.codes("error"),
            ["library-not-found"][..usize::from(!is_supplied)],
            "{name} with {rpath}"
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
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
#[ignore = "needs tests/setup"]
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
