//! `check` on a bundle's folder.

use super::*;

#[test]
fn every_file_is_held_against_its_digest() {
    let site = Site::new();
    let (app, model) = (site.release(1), write(site.at("model.pt"), returning("x")));
    let (plug_in, data) = (
        site.at("libplugin.so"),
        write(site.at("data/deep/words"), "GCC:"),
    );
    shared_library(
        &plug_in,
        "",
        &[
            "-L",
            site.lib.to_str().unwrap(),
            KEEP_CUDA,
            &rpath(&site.lib),
        ],
    );
    let mut bundle = site.bundle(&app);
    bundle
        .arg(plug_in)
        .arg("--model")
        .arg(model)
        .arg("--include")
        .arg(data.ancestors().nth(2).unwrap());
    for name in [
        "app",
        "libplugin.so",
        "libtorch.so",
        "libtorch_cpu.so",
        "model.pt",
        "data/deep/words",
    ] {
        let path = site.at("dist").join(name);
        succeed(&mut bundle);
        site.check().quiet();
        match name {
            "model.pt" => fs::write(&path, &returning("x")[..100]).unwrap(),
            _ => tamper(&path),
        }
        site.check_finds("bundle-file-changed", name);
        let printed = run(cli("check").arg(site.at("dist")));
        assert!(!printed.stdout.contains(": ok"), "{printed:?}");
        write(&path, "");
        site.check_finds("bundle-file-changed", name);
        fs::remove_file(&path).unwrap();
        site.check_finds("bundle-file-missing", name);
    }
}

#[test]
fn a_program_that_has_lost_its_right_to_execute_is_an_error() {
    let site = Site::new();
    let app = site.release(1);
    site.set_mode("app", 0o640);
    succeed(&mut site.bundle(&app));
    assert_eq!(site.mode("dist/app"), 0o750);
    site.check().quiet();
    site.set_mode("dist/app", 0o644);
    site.check().fails("bundle-file-changed", "chmod +x");
}

#[test]
fn the_backend_is_the_one_that_the_bundle_was_made_for() {
    let site = Site::new();
    let app = c_program(
        &site.at("app"),
        &site.torch,
        &["-ltorch_cpu", &rpath(&site.lib)],
        "",
    );
    succeed(site.bundle(&app).args(["--backend", "cpu"]));
    site.check().quiet();
    answer(cli("check").arg(site.at("dist/app"))).quiet();
    answer(
        cli("check")
            .arg(site.at("dist"))
            .args(["--backend", "cuda"]),
    )
    .fails("libtorch-cpu-only", "dist");
}

#[test]
#[ignore = "tier main"]
fn an_allowed_code_counts_for_its_own_run_only() {
    let site = Site::new();
    let (app, sound) = (site.release(1), write(site.at("sound.pt"), returning("x")));
    let damaged = write(site.at("damaged.pt"), returning("x"));
    // This adds weights with a true checksum, and then changes them.
    let script = "import sys, zipfile
with zipfile.ZipFile(sys.argv[1], 'a') as model: model.writestr('model/data/0', 'GCC:')";
    succeed(command("python3").args(["-c", script]).arg(&damaged));
    tamper(&damaged);
    // A file's stamp counts only once the clock has moved on.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let bundle = |model: &Path| {
        let mut bundle = site.bundle(&app);
        bundle.arg("--model").arg(model);
        bundle
    };
    succeed(&mut bundle(&sound));
    site.check().quiet();
    succeed(bundle(&damaged).args(["--allow", "model-corrupt"]));
    site.check().fails("model-corrupt", "damaged.pt");
    answer(&mut bundle(&damaged)).fails("model-corrupt", "damaged.pt");
}

#[test]
fn check_says_why_it_cannot_take_a_folder_for_a_bundle() {
    let site = Site::new();
    succeed(&mut site.bundle(&site.release(1)));
    let refuses = |arguments: &[&str], reason: &str| {
        declines(
            cli("check").args(arguments).current_dir(site.at("")),
            reason,
        );
    };
    refuses(&["--sysroot", "dist", "/libc10.so"], "dist/libc10.so");
    for (text, reason) in [
        ("{", "is damaged"),
        (r#"{"format": 2}"#, "does not know"),
        (r#"{"format": 1}"#, "without a program"),
        (
            r#"{"format": 1, "files": ["app"], "backend": "tpu"}"#,
            "tpu",
        ),
        (
            r#"{"format": 1, "files": ["/etc/passwd"]}"#,
            "no path in the bundle",
        ),
    ] {
        write(site.at("dist").join(MANIFEST), text);
        refuses(&["dist"], reason);
    }
    fs::remove_file(site.at("dist").join(MANIFEST)).unwrap();
    refuses(&["dist"], &format!("has no {MANIFEST}"));
    succeed(cli("check").arg(site.at("dist/app")));
}
