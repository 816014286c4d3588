//! The choice, and the same advice from `doctor`.

use torch_link_guard_tests::*;

use super::scene::*;

#[test]
fn the_newest_pair_is_chosen_and_each_newer_one_gets_its_reason() {
    let scene = Scene::new();
    assert_eq!(scene.choice(NEW_GPU), format!("{TCH} {TORCH} {CUDA}"));
    assert_eq!(scene.choice(OLD_GPU), "0.26 2.13.0 12.6");
    assert_eq!(scene.choice("--backend cpu"), format!("{TCH} {TORCH} none"));
    let page = scene.run("torch-link-guard setup --dry-run --gpu 'rtx 5090' --driver 570.86");
    let reasons = Vec::from_iter(
        page.stdout
            .lines()
            .filter(|line| line.starts_with("passed over")),
    );
    assert!(reasons[0].contains(&format!("tch {TCH}: ")), "{page:?}");
    assert!(
        reasons
            .last()
            .unwrap()
            .contains("tch 0.27: CUDA 13.2 needs driver 580")
    );
    assert!(page.stdout.contains("libtorch 2.13.0 (CUDA 12.9)"));
    assert!(page.stdout.contains("about 4.1 GB"));
}

#[test]
fn this_machines_gpus_count_where_none_is_named() {
    let mut scene = Scene::new();
    let offer = scene
        .ask("setup --dry-run")
        .warns("driver-missing", "newest CUDA");
    assert!(offer.contains("--backend cpu"));
    for (gpus, expected) in [
        ("NVIDIA GeForce GTX 1080, 6.1", "0.26 2.13.0 12.6"),
        // An old driver tells only the name.
        ("Tesla V100-SXM2-16GB", "0.26 2.13.0 12.6"),
        ("GTX 1080, 6.1\nRTX 4090, 8.9", "0.26 2.13.0 12.6"),
        (
            "GTX 1080, 6.1\nRTX 5090, 12.0",
            &format!("{TCH} {TORCH} {CUDA}"),
        ),
    ] {
        scene.has_gpus(gpus);
        assert_eq!(scene.choice(""), expected, "{gpus}");
    }
    let both = scene.ask("setup --dry-run --gpu 'GTX 1080, RTX 5090'");
    both.fails("gpu-arch-unsupported", "no release of tch");
}

#[test]
fn where_nothing_runs_the_code_names_the_cause() {
    let mut scene = Scene::new();
    for (flags, code, naming) in [
        ("--gpu sm_20 --driver 390", "gpu-arch-unsupported", "sm_20"),
        ("--gpu T4 --driver 418", "driver-too-old", "450.80.02"),
        ("--gpu B200 --driver 550", "driver-too-old", "570"),
        (
            "--gpu V100 --driver 590",
            "gpu-arch-unsupported",
            "branch 580",
        ),
    ] {
        let answer = scene.ask(&format!("setup --yes {flags}"));
        answer.fails(code, naming);
        assert!(answer.json["choice"].is_null() && !scene.at("build.rs").exists());
    }
    scene.set("CXX", "absent-c++");
    scene
        .ask("setup --yes")
        .fails("compiler-unsuitable", "absent-c++");
    scene.set("CARGO_BUILD_TARGET", "x86_64-unknown-linux-musl");
    scene.ask("setup --yes").fails("wrong-platform", "musl");
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_an_old_compiler_or_glibc_gets_an_older_pair() {
    let mut scene = Scene::new();
    scene.set(
        "CXX",
        installed("gcc-10").join("bin/x86_64-conda-linux-gnu-g++"),
    );
    assert_eq!(scene.choice(NEW_GPU), "0.26 2.13.0 13.0");
    scene.set("TORCH_LINK_GUARD_SYSROOT", Glibc(28).root());
    assert_eq!(scene.choice(NEW_GPU), "0.26 2.13.0 13.0");
    scene.set("TORCH_LINK_GUARD_SYSROOT", Glibc(17).root());
    assert_eq!(scene.choice(NEW_GPU), "0.19 2.6.0 12.4");
}

#[test]
fn a_tch_that_the_project_names_is_kept_and_its_fix_works() {
    let scene = Scene::new();
    scene.write(
        "Cargo.toml",
        &manifest("app", &format!("[dependencies]\ntch = '{TCH}'\n")),
    );
    scene.run("cargo generate-lockfile").ok();
    let fix = scene
        .ask(&format!("setup --dry-run {OLD_GPU}"))
        .fails("gpu-arch-unsupported", "2.13.0");
    assert!(
        fix.contains("then run\n  torch-link-guard setup --gpu sm_70 --driver 535.104\n"),
        "{fix}"
    );
    // The lock file is now out of date.
    scene.offer_tch("0.26.0");
    scene.write(
        "Cargo.toml",
        &manifest("app", "[dependencies]\ntch = '0.26'\n"),
    );
    assert_eq!(scene.choice(OLD_GPU), "0.26 2.13.0 12.6");
    assert_eq!(scene.choice(NEW_GPU), "0.26 2.13.0 13.0");
    // Without a tch of its own, the project gets the newest that Cargo offers.
    scene.write("Cargo.toml", &manifest("app", ""));
    assert_eq!(scene.choice(NEW_GPU), "0.26 2.13.0 13.0");
    scene.offer_tch(&torch_sys());
    assert_eq!(scene.choice(NEW_GPU), format!("{TCH} {TORCH} {CUDA}"));
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_tch_that_rust_bert_pins_is_found_without_a_lock_file() {
    let mut scene = Scene::new();
    scene.enter("unset CARGO_NET_OFFLINE; rm -r ../.cargo");
    scene.write(
        "Cargo.toml",
        &manifest("app", "[dependencies]\nrust-bert = '=0.23.0'\n"),
    );
    assert_eq!(scene.choice(NEW_GPU), "0.17 2.4.0 12.1");
    let answer = scene.ask("setup --dry-run --gpu 'RTX 5090'");
    assert!(
        answer
            .fails("gpu-arch-unsupported", "rust-bert")
            .contains(&format!("tch {TCH}"))
    );
    scene.write(
        "Cargo.toml",
        &(scene.read("Cargo.toml") + &format!("tch = '{TCH}'\n")),
    );
    let conflict = scene.run("torch-link-guard setup --dry-run");
    assert!(
        conflict.status == Some(2) && conflict.stderr.contains("torch-sys"),
        "{conflict:?}"
    );
}

#[test]
fn an_install_is_reused_only_where_it_fits() {
    let scene = Scene::with_install();
    let root =
        |flags: &str| scene.ask(&format!("setup --dry-run {flags}")).passes().json["root"].take();
    assert_eq!(root(NEW_GPU), scene.plain("own/torch").to_str().unwrap());
    assert_eq!(root("--backend cpu"), root(NEW_GPU));
    for flags in [
        "--gpu B200",
        OLD_GPU,
        &format!("--torch {TORCH}+cpu"),
        "--no-reuse",
    ] {
        assert!(root(flags).is_null(), "{flags}");
    }
    // No published build of this release has kernels for Volta.
    libtorch(&scene.plain("own/torch"), TORCH, "12.6", "70");
    assert_eq!(scene.choice(OLD_GPU), format!("{TCH} {TORCH} 12.6"));
    std::fs::remove_file(scene.plain("own/torch/lib/libc10.so")).unwrap();
    assert_eq!(scene.choice(OLD_GPU), "0.26 2.13.0 12.6");
}

#[test]
fn doctor_and_the_build_name_the_pair_that_setup_takes() {
    let mut scene = Scene::new();
    let pair = "libtorch 2.13.0 (CUDA 12.6) with tch 0.26";
    let doctor = format!("doctor {OLD_GPU}");
    // This one is at hand, and would not run there.
    libtorch(&scene.at("libtorch"), TORCH, CUDA, "80");
    scene.ask(&doctor).fails("libtorch-not-found", pair);
    scene
        .ask(&format!("doctor {NEW_GPU}"))
        .fails("libtorch-not-found", "export LIBTORCH='");

    scene.use_the_registrys_tch();
    scene.write(
        "Cargo.lock",
        "[[package]]\nname = 'torch-sys'\nversion = '0.26.0'\n",
    );
    for (version, cuda, kernels, code) in [
        ("2.13.0", "", "", "libtorch-cpu-only"),
        ("2.11.0", "12.6", "70", "version-mismatch"),
        ("2.13.0", "13.0", "70", "driver-too-old"),
        ("2.13.0", "12.8", "80", "gpu-arch-unsupported"),
    ] {
        let root = libtorch(&scene.plain(code), version, cuda, kernels);
        scene.set("LIBTORCH", &root);
        let fix = scene.ask(&doctor).fails(code, pair);
        assert!(
            fix.contains("torch==2.13.0+cu126") && fix.contains("setup --yes --gpu sm_70"),
            "{fix}"
        );
        let app = Workspace::new(
            "Guard::new().gpu(\"Tesla V100\").driver(\"535\").link();",
            |_| root,
        );
        app.name_torch_sys("0.26.0");
        run(&mut app.cargo("build")).refused(code, pair);
    }
}

#[test]
fn what_the_choice_could_not_take_into_account_is_said() {
    let mut scene = Scene::with_install();
    for (gpus, flags, code, naming) in [
        ("", "--gpu 3060", "machine-unverified", "580 or later"),
        (
            "GTX 1080, 6.1",
            "--driver 580",
            "machine-unverified",
            "GPU is not known",
        ),
        ("Unheard Of", "", "machine-unverified", "GPU is not known"),
        (
            "GTX 1080, 6.1\nRTX 5090, 12.0",
            "",
            "gpu-arch-unsupported",
            "sm_61",
        ),
    ] {
        scene.has_gpus(gpus);
        scene
            .ask(&format!("setup --dry-run {flags}"))
            .warns(code, naming);
    }
    let stale = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18";
    shell_script(scene.plain("tools/nvidia-smi"), stale);
    scene
        .ask("setup --yes")
        .fails("driver-restart-needed", "reboot");
    assert!(scene.cached().is_empty() && !scene.at("build.rs").exists());
    scene.ask(&format!("setup --yes {NEW_GPU}")).quiet();
}

#[test]
fn the_choice_fits_real_machines() {
    let mut scene = Scene::new();
    assert_eq!(
        scene.choice("--gpu 'GTX 1060' --driver 581.57"),
        "0.26 2.13.0 12.6"
    );
    assert_eq!(
        scene.choice("--gpu B300 --driver 580.95 --torch 2.9"),
        "0.22 2.9.0 13.0"
    );
    assert_eq!(
        scene.choice("--gpu 'RTX 5090' --driver 575"),
        "0.26 2.13.0 12.9"
    );
    let nvidia_smi = |scene: &Scene, row: &str| {
        shell_script(scene.plain("tools/nvidia-smi"), &format!("echo '{row}'"))
    };

    // A driver that lists a GPU drives it, whatever the table says. That holds for the files too.
    nvidia_smi(&scene, "590.44, GPU-1, Tesla V100, 7.0");
    let root = libtorch(&scene.plain("own/torch"), "2.13.0", "12.6", "70");
    scene.set("LIBTORCH", &root);
    assert_eq!(
        scene.ask("setup --dry-run").quiet().json["root"],
        root.to_str().unwrap()
    );

    scene.enter("unset LIBTORCH");
    nvidia_smi(&scene, "535.104.05, GPU-1, NVIDIA A100-SXM4-40GB, 8.0");
    assert_eq!(scene.choice(""), "0.26 2.13.0 12.6");
    shared_library(&scene.plain("compat/libcuda.so.580.65.06"), "", &[]);
    scene.enter(
        "cd ../compat; ln -s libcuda.so.580.65.06 libcuda.so.1; export LD_LIBRARY_PATH=$PWD",
    );
    assert_eq!(scene.choice(""), format!("{TCH} {TORCH} {CUDA}"));
    nvidia_smi(&scene, "535.104.05, GPU-1, NVIDIA GeForce RTX 3090, 8.6");
    assert_eq!(scene.choice(""), "0.26 2.13.0 12.6");

    nvidia_smi(&scene, "N/A, N/A, Orin (nvgpu), 8.7");
    let plan = scene.ask("setup --dry-run");
    plan.warns("machine-unverified", "the driver is not known");
    assert!(!plan.codes("warning").contains(&"driver-missing"));
}
