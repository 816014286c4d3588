//! torch-sys's own build script says which libtorch it wants, wherever Cargo keeps it.

use torch_link_guard_tests::*;

use super::scene::*;

/// A project that calls the guard, with this after its `[dependencies]`.
fn guarded(scene: &mut Scene, dependencies: &str) {
    let guard = repository().join("build-helper");
    let rest = format!(
        "[build-dependencies]\ntorch-link-guard.path = {guard:?}\n[dependencies]\n{dependencies}\n"
    );
    scene.write(
        "Cargo.toml",
        &(manifest("app", "") + "[profile.dev]\ndebug = false\nincremental = false\n" + &rest),
    );
    scene.write("build.rs", "fn main() { torch_link_guard::link(); }");
    // With the folder, profile, target and versions of the other tests, the guard is not compiled again.
    for variable in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
        scene.set(variable, target_folder().join("tmp/workspaces"));
    }
    scene.set("CARGO_BUILD_TARGET", HOST);
    let versions = std::fs::read_to_string(repository().join("Cargo.lock")).unwrap();
    scene.write(
        "Cargo.lock",
        &versions
            .replace("\"tch\"", "\"unused\"")
            .replace("\"torch-sys\"", "\"unused-sys\""),
    );
}

/// Asserts that the build, `doctor` and `setup` all learn that torch-sys wants this release.
#[track_caller]
fn assert_wants(scene: &Scene, libtorch: &str) {
    let _turn = platforms::lock("torch-sys-source");
    scene
        .run("touch build.rs; cargo check")
        .refused("version-mismatch", libtorch);
    scene
        .ask(&format!("doctor {NEW_GPU}"))
        .fails("version-mismatch", libtorch);
    assert!(scene.choice(NEW_GPU).contains(libtorch));
}

#[test]
fn a_patch_outranks_the_table_and_a_silent_one_is_unverified() {
    let mut scene = Scene::with_install();
    guarded(&mut scene, "tch = '*'");
    offer_tch(&scene.plain(""), &torch_sys(), "2.11.0");
    assert_wants(&scene, "2.11.0");

    let (doctor, _turn) = (
        format!("doctor {NEW_GPU}"),
        platforms::lock("torch-sys-source"),
    );
    offer_tch(&scene.plain(""), "0.99.0", TORCH);
    scene.run("cargo check").quiet();
    scene.ask(&doctor).quiet();
    offer_tch(&scene.plain(""), "0.99.0", "");
    scene.run("cargo check").warned("version-unverified");
    scene
        .run("TORCH_LINK_GUARD_VERIFY=strict cargo check")
        .refused("version-unverified", "0.99.0");
    scene
        .ask(&doctor)
        .warns("version-unverified", "TORCH_VERSION");
    scene
        .ask(&format!("setup --dry-run {NEW_GPU}"))
        .warns("version-unverified", "0.99.0");
    scene.enter("unset LIBTORCH");
    let fix = scene
        .ask(&format!("setup --yes {NEW_GPU}"))
        .fails("version-unverified", "0.99.0");
    assert!(fix.contains("--torch"), "{fix}");
    let named = format!("{NEW_GPU} --torch 2.13");
    assert_eq!(scene.choice(&named), "0.99 2.13.0 13.0");
    scene
        .ask(&format!("setup --dry-run {named}"))
        .warns("version-unverified", "0.99.0");
}

#[test]
fn a_fork_counts_before_the_lock_file_knows_of_it() {
    let tch = format!("[dependencies]\ntch = '{TCH}'\n");
    let patch = format!("{tch}[patch.crates-io]\ntorch-sys.path = '../fork/sys'\n");
    let path = "[dependencies]\ntch.path = '../fork/tch'\n";
    for (with_fork, is_locked) in [(&*patch, true), (&patch, false), (path, true)] {
        let scene = Scene::with_install();
        let doctor = format!("doctor {NEW_GPU}");
        stand_in_tch(&scene.plain("fork"), &torch_sys(), "2.11.0");
        scene.use_the_registrys_tch();
        scene.write("Cargo.toml", &manifest("app", &tch));
        if is_locked {
            scene.run("cargo generate-lockfile").ok();
        }
        scene.ask(&doctor).passes();

        scene.write("Cargo.toml", &manifest("app", with_fork));
        scene.ask(&doctor).fails("version-mismatch", "fork/sys");
        assert_eq!(scene.choice(NEW_GPU), format!("{TCH} 2.11.0 13.0"));
    }
}

#[test]
fn a_patch_that_is_not_fetched_is_unverified_and_an_unused_one_does_not_count() {
    let scene = Scene::with_install();
    let (doctor, tch) = (
        format!("doctor {NEW_GPU}"),
        manifest("app", &format!("[dependencies]\ntch = '{TCH}'\n")),
    );
    scene.write("Cargo.toml", &tch);
    scene.use_the_registrys_tch();
    scene.run("cargo generate-lockfile").ok();
    stand_in_tch(&scene.plain("fork"), "0.1.0", "2.11.0");
    let url = git_commit(&scene.plain("fork"));
    scene.write(
        "Cargo.toml",
        &format!("{tch}[patch.crates-io]\ntorch-sys.git = {url:?}\n"),
    );
    scene
        .ask(&doctor)
        .warns("version-unverified", "cargo fetch");
    scene.run("CARGO_NET_OFFLINE=false cargo fetch").ok();
    let report = scene.ask(&doctor).passes().json.to_string();
    assert!(!report.contains("version-"), "{report}");
}

#[test]
fn a_git_or_vendored_torch_sys_is_read_and_an_unfetched_one_is_unverified() {
    let mut scene = Scene::with_install();
    stand_in_tch(&scene.plain("tch-rs"), "0.99.0", "2.11.0");
    let url = git_commit(&scene.plain("tch-rs"));
    scene.use_the_registrys_tch();
    let tch = format!("tch.git = {url:?}");
    scene.write(
        "Cargo.toml",
        &manifest("app", &format!("[dependencies]\n{tch}")),
    );
    let doctor = format!("doctor {NEW_GPU}");
    let fetch = "CARGO_NET_OFFLINE=false cargo fetch";
    assert!(
        scene
            .ask(&doctor)
            .warns("version-unverified", "no lock file")
            .ends_with("cargo fetch")
    );
    scene.run(fetch).ok();
    let elsewhere = format!("CARGO_HOME=/nowhere torch-link-guard {doctor}");
    assert!(
        scene
            .run(&elsewhere)
            .ok()
            .stdout
            .contains("has not fetched its source")
    );
    scene.run("cargo vendor -q ../vendor").ok();
    guarded(&mut scene, &tch);
    scene.run(fetch).ok();
    assert_wants(&scene, "2.11.0");

    let config = format!(
        "[source.tch]\ngit = {url:?}\nreplace-with = 'here'\n[source.here]\ndirectory = 'vendor'\n"
    );
    write(scene.plain(".cargo/config.toml"), config);
    // Only the vendored copy names this release.
    scene.enter("cd ../vendor/torch-sys; sed -i s/2.11.0/2.13.0/ build.rs; echo '{\"files\": {}}' >.cargo-checksum.json");
    assert_wants(&scene, "2.13.0");
}

#[test]
fn a_lock_file_that_is_kept_elsewhere_is_read_and_never_written() {
    let mut scene = Scene::with_install();
    guarded(&mut scene, "tch = '*'");
    offer_tch(&scene.plain(""), "0.99.0", "2.11.0");
    scene.write(
        ".cargo/config.toml",
        "[resolver]\nlockfile-path = 'locks/Cargo.lock'\n",
    );
    scene.run("mkdir locks; mv Cargo.lock locks").ok();
    // These switch the setting on before Cargo 1.97. RUSTC_BOOTSTRAP would compile the guard again.
    scene.enter("export __CARGO_TEST_CHANNEL_OVERRIDE_DO_NOT_USE_THIS=nightly CARGO_UNSTABLE_LOCKFILE_PATH=true");
    assert_wants(&scene, "2.11.0");
    assert!(scene.at("locks/Cargo.lock").exists() && !scene.at("Cargo.lock").exists());
    // Now `setup` has to resolve, and `choice` compares every file.
    scene.write("Cargo.toml", &(scene.read("Cargo.toml") + "cc = '1'\n"));
    assert_eq!(scene.choice(NEW_GPU), "0.99 2.11.0 13.0");
}

#[test]
fn the_manifest_counts_where_the_lock_file_is_absent_or_out_of_date() {
    let scene = Scene::with_install();
    scene.use_the_registrys_tch();
    let (doctor, with_tch) = (format!("doctor {NEW_GPU}"), |tch: &str| {
        manifest("app", &format!("[dependencies]\ntch = '{tch}'\n"))
    });
    scene.write("Cargo.toml", &with_tch("0.24"));
    scene.ask(&doctor).fails("version-mismatch", "2.11.0");
    scene.write("Cargo.toml", &with_tch(TCH));
    scene.run("cargo generate-lockfile").ok();
    scene.ask(&doctor).passes();
    scene.write("Cargo.toml", &with_tch("0.24"));
    scene.ask(&doctor).fails("version-mismatch", "2.11.0");
    scene.write("Cargo.toml", &with_tch("0.99"));
    scene.ask(&doctor).warns("version-unverified", "0.99.0");
}

#[test]
fn without_a_lock_file_setup_still_finds_the_projects_own_tch() {
    let optional = "[dependencies]\ntch = { path = '../own/tch', optional = true }\n";
    for rest in [
        "[dependencies]\ntch.path = '../own/tch'\n",
        "[workspace.dependencies]\ntch.path = '../own/tch'\n",
        "[workspace]\n[dependencies]\ncc = '1'\ntch.path = 'fork/tch'\n",
        "[features]\ngpu = ['wrapper/tch']\n[dependencies]\nwrapper.path = '../wrapper'\n",
    ] {
        let scene = Scene::new();
        for folder in [scene.plain("own"), scene.at("fork")] {
            stand_in_tch(&folder, "0.24.0", "2.11.0");
        }
        write(
            scene.plain("wrapper/Cargo.toml"),
            manifest("wrapper", optional),
        );
        write(scene.plain("wrapper/src/lib.rs"), "");
        scene.write("Cargo.toml", &manifest("app", rest));
        assert_eq!(scene.choice(NEW_GPU), "0.24 2.11.0 13.0", "{rest}");
    }
}
