//! Builds that name a model. Each program really loads it.

use super::*;

const CODE: &str = "model-operator-missing";
const NAMES_MODEL: &str = "Guard::new().model(\"models/model.pt\").link();";
const LOADER: &str = "#include <torch/csrc/jit/serialization/import.h>
    extern \"C\" bool loads(const char *path) { try { torch::jit::load(path); return true; } catch (...) { return false; } }";
const MAIN_THAT_LOADS: &str = r#"
    #[link(name = "loader", kind = "static")] #[link(name = "stdc++")]
    unsafe extern "C" { fn loads(path: *const std::ffi::c_char) -> bool; }
    fn main() {
        assert!(bindings::threads() > 0 && unsafe { loads(c"models/model.pt".as_ptr()) });
        print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap());
    }"#;

fn archive(torch: &Path, source: &Path, archive: &Path, flags: &[&str]) {
    let object = archive.with_extension("o");
    succeed(
        cxx(torch)
            .args(["-c", "-fPIC"])
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(&object),
    );
    succeed(command("ar").arg("rcs").arg(archive).arg(object));
}

/// Holds the loader for each of two wheels, and the operator in two forms.
fn archives() -> PathBuf {
    shared_folder("model-archives", |folder| {
        let old = installed("wheel-2.5.1").join("torch");
        let loader = write(folder.join("loader.cpp"), LOADER);
        std::fs::create_dir(folder.join("old")).unwrap();
        archive(&cuda_wheel(), &loader, &folder.join("libloader.a"), &[]);
        archive(
            &old,
            &loader,
            &folder.join("old/libloader.a"),
            &["-D_GLIBCXX_USE_CXX11_ABI=0"],
        );
        for (name, flags) in [("libacme.a", &["-O2"]), ("libcomposed.a", &["-DCOMPOSED"])] {
            archive(
                &cuda_wheel(),
                &source("operators.cpp"),
                &folder.join(name),
                flags,
            );
        }
    })
}

fn searching(folder: &Path, script: &str) -> String {
    format!("println!(\"cargo:rustc-link-search={{}}\", {folder:?}); {script}")
}

fn app(script: &str, model: &str, libtorch: impl FnOnce(&Path) -> PathBuf) -> Workspace {
    let app = Workspace::new(&searching(&archives(), script), libtorch);
    app.write("app/src/main.rs", MAIN_THAT_LOADS);
    put_model(&app, model);
    app
}

fn put_model(app: &Workspace, name: &str) -> PathBuf {
    write(
        app.root.join("app/models/model.pt"),
        std::fs::read(sample(name)).unwrap(),
    )
}

/// Its memory map. None if it does not load its model.
fn started(app: &Workspace) -> Option<String> {
    let ran = run(Command::new(app.binary())
        .env_clear()
        .current_dir(app.root.join("app")));
    (ran.status == Some(0)).then_some(ran.stdout)
}

fn build(app: &Workspace) -> Ran {
    run(&mut app.cargo("build"))
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_library_is_kept_while_the_model_needs_it_and_only_then() {
    let app = app(NAMES_MODEL, "plain.pt", |_| cuda_wheel());
    for (model, kept) in [
        ("plain.pt", ""),
        ("nms.pt", "_C_stable.so"),
        ("decode.pt", "image_stable.so"),
        ("plain.ff", ""),
    ] {
        put_model(&app, model);
        build(&app).quiet();
        let map = started(&app).unwrap();
        for library in ["_C_stable.so", "image_stable.so"] {
            assert_eq!(map.contains(library), library == kept, "{model}");
        }
    }
    assert!(!build(&app).ok().stderr.contains("Compiling"));
    put_model(&app, "in_python.pt");
    build(&app).refused(CODE, "only in Python");
    put_model(&app, "optimized.pt");
    build(&app).refused("trial-failed", "optimize_for_inference");
    put_model(&app, "device-added.pt");
    build(&app).warned("model-device-baked");
    std::fs::remove_file(put_model(&app, "plain.pt")).unwrap();
    build(&app).refused("invalid-setting", "models/model.pt");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_guard_that_is_not_told_of_the_model_builds_a_program_that_fails() {
    let app = app("link();", "nms.pt", |_| cuda_wheel());
    build(&app).quiet();
    assert_eq!(started(&app), None);
    let fix = answer(&mut check(&app.binary(), &sample("nms.pt"))).fails(CODE, "_C_stable.so");
    assert!(fix.contains(".keep(\"torchvision\")") && fix.contains(".model("));
    for (name, value) in [
        ("TORCH_LINK_GUARD_KEEP", "torchvision"),
        ("TORCH_LINK_GUARD_MODEL", "models/model.pt"),
    ] {
        run(app.cargo("build").env(name, value)).quiet();
        assert!(!started(&app).unwrap().contains("image_stable.so"));
    }
    run(app
        .cargo("build")
        .env("TORCH_LINK_GUARD_KEEP", "torchvisoin"))
    .refused("invalid-setting", "torchvisoin");
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_model_that_is_replaced_by_an_older_file_is_noticed() {
    let app = app(NAMES_MODEL, "plain.pt", |_| cuda_wheel());
    let replace = |name: &str| {
        succeed(
            command("touch")
                .args(["-d", "2020-01-01"])
                .arg(put_model(&app, name)),
        )
    };
    build(&app).quiet();
    replace("nms.pt");
    build(&app).quiet();
    assert!(started(&app).is_some());

    // A folder that holds other things is not watched, so it takes the next link.
    app.write("app/models/run.log", "");
    build(&app).quiet();
    replace("decode.pt");
    app.write("app/src/main.rs", MAIN_THAT_LOADS);
    build(&app).refused(CODE, "build again");
    build(&app).quiet();
    assert!(started(&app).is_some());
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_programs_own_operator_counts_if_the_linker_has_kept_it() {
    let app = app(NAMES_MODEL, "in_python.pt", |_| cuda_wheel());
    let linking = |library: &str| {
        let script = format!("println!(\"cargo:rustc-link-lib={library}\"); {NAMES_MODEL}");
        app.script("app", &searching(&archives(), &script));
        build(&app)
    };
    linking("static=acme").refused(CODE, "acme::twice");
    run(app.cargo("build").env("TORCH_LINK_GUARD_ALLOW", CODE)).quiet();
    assert_eq!(started(&app), None);
    linking("static:+whole-archive=acme").quiet();
    assert!(started(&app).is_some());
    linking("static:+whole-archive=composed").warned(CODE);
    assert!(started(&app).is_some());
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_any_package_beside_libtorch_is_asked_and_a_kept_library_comes_first() {
    let app = app(NAMES_MODEL, "in_python.pt", |folder| {
        site_with(folder, &current_wheel(), None)
    });
    let library = |path: PathBuf| {
        let search = format!("-L{}/lib", app.libtorch.display());
        let whole = archives().join("libacme.a");
        let flags = [
            "-s",
            "-Wl,--whole-archive",
            whole.to_str().unwrap(),
            "-Wl,--no-whole-archive",
            &search,
            "-ltorch_cpu",
            "-lc10",
            "-lstdc++",
        ];
        shared_library(&path, "", &flags)
    };
    library(app.libtorch.with_file_name("unrelated_name/lib/libops.so"));
    build(&app).quiet();
    assert!(started(&app).unwrap().contains("libops.so"));
    let own = library(app.path("own/libown.so"));
    run(app.cargo("build").env("TORCH_LINK_GUARD_KEEP", own)).quiet();
    assert!(!started(&app).unwrap().contains("libops.so"));

    let with_own_code =
        format!("println!(\"cargo:rustc-link-lib=static:+whole-archive=acme\"); {NAMES_MODEL}");
    app.script("app", &searching(&archives(), &with_own_code));
    build(&app).warned("symbol-clash");
    assert_eq!(started(&app), None);

    // Where the guard only verifies, it does not ask for the package's copy.
    let by_hand = format!(
        "println!(\"cargo:rustc-link-arg={KEEP_CUDA},-rpath,{}/lib\");",
        app.libtorch.display()
    );
    let script = by_hand + &with_own_code.replace(".link()", ".verify()");
    app.script("app", &searching(&archives(), &script));
    build(&app).quiet();
    assert!(started(&app).is_some());
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_an_older_torchvision_is_kept_with_the_python_library_that_it_needs() {
    let app = app("", "nms.pt", |folder| {
        site_with(folder, "wheel-2.5.1", Some("torchvision-0.20.1"))
    });
    for script in [NAMES_MODEL, "Guard::new().keep(\"torchvision\").link();"] {
        app.script("app", &searching(&archives().join("old"), script));
        build(&app).quiet();
        assert!(started(&app).unwrap().contains("torchvision/_C.so"));
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_torchvision_for_another_libtorch_is_a_version_mismatch_and_nothing_else() {
    for (wheel, torchvision, wanted) in [
        (
            &*current_wheel(),
            "torchvision-0.20.1",
            "torchvision==0.29.2",
        ),
        ("wheel-2.5.1", "torchvision-0.29.2", "torchvision==0.20.1"),
    ] {
        let app = app(NAMES_MODEL, "nms.pt", |folder| {
            site_with(folder, wheel, Some(torchvision))
        });
        build(&app).refused("version-mismatch", wanted);
        answer(doctor(&app.libtorch, &sample("nms.pt")).args(["--keep", "torchvision"]))
            .fails("version-mismatch", wanted);
        let library =
            torch_link_guard_loader::files::expand(&app.libtorch, "../torchvision/_C*.so");
        let mut load = python(&app.root);
        load.env("PYTHONPATH", installed(wheel)).args([
            "-c",
            "import sys, torch; print('imported'); torch.ops.load_library(sys.argv[1])",
        ]);
        let ran = run(load.args(library));
        assert!(
            ran.status != Some(0) && ran.stdout == "imported\n",
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_library_crate_keeps_its_models_library_for_its_dependents() {
    let app = app("", "nms.pt", |_| cuda_wheel());
    app.script(
        "bindings",
        "Guard::new().model(\"../app/models/model.pt\").link_for_dependents();",
    );
    build(&app).quiet();
    assert!(started(&app).unwrap().contains("_C_stable.so"));
    put_model(&app, "in_python.pt");
    build(&app).warned(CODE);
}
