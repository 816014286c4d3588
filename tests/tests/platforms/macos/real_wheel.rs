//! The real wheel, with Apple's linker and `otool`.

use torch_link_guard_loader::files;

use super::bundling::signature_holds;
use super::*;

/// The libraries outside the system that `otool` says a file needs.
fn needs(file: &Path) -> Vec<String> {
    let listing = succeed(apple("otool").arg("-L").arg(file)).stdout;
    // A library's own name comes first.
    let is_library = file.extension().is_some();
    let lines = listing.lines().skip(1 + usize::from(is_library));
    let names = lines.map(|line| line.trim().split(" (").next().unwrap().to_owned());
    names
        .filter(|name| !name.starts_with("/usr/lib/") && !name.starts_with("/System/"))
        .collect()
}

fn rpaths(mac: &Mac, file: &Path) -> Vec<String> {
    let commands = mac.commands(file);
    let paths = commands
        .lines()
        .filter_map(|line| line.trim().strip_prefix("path "));
    paths
        .map(|path| path.split(" (offset").next().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_apples_linker_links_the_wheel_through_the_hook_and_the_result_is_bundled() {
    let (mac, wheel) = (Mac::find(), installed("wheel-macos").join("torch"));
    let (app, lib) = (workspace(&mac, |_| wheel.clone()), wheel.join("lib"));
    let build = || cargo(&mac, &app, "build", "clang");
    app.write("app/src/main.rs", MULTIPLY);
    app.script("app", "verify();");
    run(&mut build()).refused("library-not-found", "libtorch_cpu.dylib");

    // Nothing refers to this one, so `-dead_strip_dylibs` drops it unless the guard keeps it.
    let shm = "@rpath/libshm.dylib".to_owned();
    app.script("app", "link(); println!(\"cargo:rustc-link-lib=shm\");");
    quietly(run(&mut build()));
    assert!(!needs(&app.binary()).contains(&shm));
    app.script(
        "app",
        &format!("Guard::new().keep({:?}).link();", lib.join("libshm.dylib")),
    );
    quietly(run(&mut build()));
    assert!(needs(&app.binary()).contains(&shm));
    assert_eq!(rpaths(&mac, &app.binary()), [text(&lib)]);
    assert!(mac.commands(&app.binary()).contains("version 956.6"));
    assert_loads(cli("check").arg(app.binary()), &lib.join("libomp.dylib"));

    for (lib_dir, expected) in [
        (None, &["@loader_path"][..]),
        (Some("lib"), &["@loader_path/lib", "@loader_path"]),
    ] {
        let (dist, name) = (
            app.path("dist"),
            app.binary().file_name().unwrap().to_owned(),
        );
        succeed(bundle(&app.binary(), &dist).args(lib_dir.map(|name| format!("--lib-dir={name}"))));
        let (program, libraries) = (dist.join(name), dist.join(lib_dir.unwrap_or(".")));
        assert_eq!(rpaths(&mac, &program), expected);
        // Only plug-ins name this one.
        let mut reached = vec![libraries.join("libtorch.dylib")];
        let bundled = files::expand(&libraries, "*.dylib");
        for file in bundled.iter().chain([&program]) {
            assert!(signature_holds(&fs::read(file).unwrap()), "{file:?}");
            assert!(
                rpaths(&mac, file)
                    .iter()
                    .all(|path| path.starts_with("@loader_path"))
            );
            for need in needs(file) {
                let (start, name) = need.rsplit_once('/').unwrap();
                assert!(
                    ["@rpath", "@loader_path"].contains(&start),
                    "{file:?} needs {need}"
                );
                reached.push(libraries.join(name));
            }
        }
        reached.sort();
        reached.dedup();
        assert_eq!(reached, bundled);
        let found = answer(cli("check").arg(&program)).quiet().json;
        assert!(!found.to_string().contains(text(&lib)));
    }
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_the_wheel_is_read_and_serves_rust_lld_and_a_library_crate() {
    let (mac, wheel) = (Mac::find(), installed("wheel-macos").join("torch"));
    let app = workspace(&mac, |_| wheel.clone());
    let mut doctor = cli("doctor");
    doctor.args(["--target", DARWIN]).env("LIBTORCH", &wheel);
    let facts = answer(doctor.current_dir(app.path(""))).passes().json;
    assert_eq!(facts["libtorch"]["version"], TORCH);
    assert_eq!(facts["libtorch"]["cpu"], "aarch64");
    for (package, call, linker) in [
        ("app", "link();", "rust-lld"),
        ("bindings", "link_for_dependents();", "clang"),
    ] {
        app.script("app", "");
        app.script(package, call);
        succeed(&mut cargo(&mac, &app, "build", linker));
        assert_loads(
            cli("check").arg(app.binary()),
            &wheel.join("lib/libomp.dylib"),
        );
    }
    run(cargo(&mac, &app, "build", "clang").env("TORCH_LINK_GUARD_BACKEND", "cuda"))
        .refused("libtorch-cpu-only", "GPU");
}
