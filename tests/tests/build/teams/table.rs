//! The table of settings in a manifest.

use super::*;

#[test]
fn each_origin_beats_the_one_before_it() {
    let app = project("link();");
    let build = |gpu: &str| run(app.cargo("build").env("TORCH_LINK_GUARD_GPU", gpu));
    build("").quiet();
    app.append(
        "Cargo.toml",
        "[workspace.metadata.torch-link-guard]\ngpu = ['V100']\ndriver = '580.65'",
    );
    build("").refused("gpu-arch-unsupported", "sm_70");
    doctor(&app).fails("gpu-arch-unsupported", "sm_70");
    app.append("app/Cargo.toml", &format!("{TABLE}\ngpu = ['L4']"));
    build("").quiet();
    doctor(&app).quiet();
    app.script("app", "Guard::new().gpu(\"sm_61\").link();");
    build("").refused("gpu-arch-unsupported", "sm_61");
    build("A10").quiet();
}

#[test]
fn a_table_is_read_as_people_write_it_or_the_mistake_is_named() {
    let app = project("link();");
    let with = |table: &str| app.manifest("app", table);
    for table in [
        format!("{TABLE}\nGPU = 'l4, v100'\ndriver = 580\nmsvc_hook = false"),
        "[package.metadata.torch_link_guard]\r\ngpu = [' 7.0 ']\r\n".to_owned(),
        "metadata = { torch-link-guard.gpu = ['sm_70'] }".to_owned(),
    ] {
        with(&table);
        doctor(&app).fails("gpu-arch-unsupported", "sm_70");
    }
    for (line, naming) in [
        ("gpus = ['L4']", "write gpu,"),
        ("verification = 'warn'", "write verify,"),
        ("zzz = 1", "one of backend, load"),
        ("backend = 'cdua'", "the nearest is cuda"),
        ("allow = ['gpu-hiden']", "the nearest is gpu-hidden"),
        ("driver = 535.10", "in quotes"),
        ("backend = ['cpu']", "one value"),
        ("libtorch = 'newest'", "2.13.0+cu126"),
        (
            "[package.metadata.torch-link-gaurd]",
            "call it torch-link-guard",
        ),
    ] {
        with(&format!("{TABLE}\n{line}"));
        doctor(&app).fails("invalid-setting", naming);
        run(&mut app.cargo("check")).refused("invalid-setting", naming);
    }
}

#[test]
fn check_and_bundle_take_the_table_for_a_file_in_the_target_folder() {
    let app = project("link();");
    // The path has a space, as Cargo's list of sources may.
    write(app.root.join("my models/net.pt"), returning("x"));
    app.append(
        "Cargo.toml",
        "[workspace.metadata.torch-link-guard]\nmodel = ['my models/net.pt']",
    );
    succeed(&mut app.cargo("build"));
    succeed(&mut bundle(&app.binary(), &app.path("dist")));
    assert!(app.path("dist/net.pt").exists());

    app.append("app/Cargo.toml", &format!("{TABLE}\ngpu = ['V100']"));
    answer(cli("check").arg(app.binary())).fails("gpu-arch-unsupported", "sm_70");
    answer(cli("check").arg(app.binary()).args(["--gpu", "L4"])).passes();
    let copy_to = |path: &str| write(app.root.join(path), std::fs::read(app.binary()).unwrap());
    answer(cli("check").arg(copy_to("app/target/debug/copy")))
        .fails("gpu-arch-unsupported", "sm_70");
    answer(cli("check").arg(copy_to("app/elsewhere/copy"))).passes();
}

#[test]
fn a_librarys_machine_binds_only_its_own_workspace() {
    let app = project("");
    app.script("bindings", "link_for_dependents();");
    app.append("bindings/Cargo.toml", &format!("{TABLE}\ngpu = ['V100']"));
    run(&mut app.cargo("build")).refused("gpu-arch-unsupported", "sm_70");
    let root = std::fs::read_to_string(app.root.join("Cargo.toml")).unwrap();
    app.write(
        "Cargo.toml",
        &root.replace("resolver", "exclude = ['bindings']\nresolver"),
    );
    app.append("bindings/Cargo.toml", "");
    run(&mut app.cargo("build")).quiet();
    assert!(has_cuda(&app.binary()));
}

#[test]
fn another_build_than_the_recorded_one_is_a_warning() {
    let app = project("link();");
    app.manifest("app", &format!("{TABLE}\nlibtorch = '{TORCH}+cu126'"));
    run(&mut app.cargo("build")).warned("version-mismatch");
    app.manifest("app", &format!("{TABLE}\nlibtorch = '{TORCH}+cu{CUDA}'"));
    run(&mut app.cargo("build")).quiet();
}
