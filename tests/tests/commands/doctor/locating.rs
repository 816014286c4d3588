//! Finding libtorch as torch-sys will.

use super::*;

fn root(answer: Answer) -> PathBuf {
    answer.passes().json["libtorch"]["root"]
        .as_str()
        .unwrap()
        .into()
}

#[test]
fn near_misses_get_the_right_path() {
    let desk = Desk::new();
    let (right, relative) = (
        desk.libtorch.display(),
        "venv/lib/python3.11/site-packages/torch",
    );
    // With a second install at hand, the fix must come from the path that was typed.
    let at_hand = stand_in_libtorch(&desk.path("conda"), TORCH, Some("cuda"));
    for typed in [
        format!("{right}/lib"),
        format!("{right}/lib/libtorch.so"),
        format!("{right}/share/cmake/Torch"),
        desk.libtorch.parent().unwrap().display().to_string(),
        desk.path("venv").display().to_string(),
        format!("\"{right}\""),
        format!("{right}\r"),
        format!("~/{relative}"),
        format!("../{relative}"),
    ] {
        let fix = answer(
            desk.doctor()
                .env("LIBTORCH", &typed)
                .env("CONDA_PREFIX", &at_hand),
        )
        .fails("libtorch-not-found", "LIBTORCH");
        assert!(
            fix.starts_with(&format!("export LIBTORCH={right}\n")),
            "{typed}: {fix}"
        );
    }
    answer(desk.doctor().env("LIBTORCH", "")).fails("libtorch-not-found", "empty");
    let fix = answer(desk.doctor().env("LIBTORCH_LIB", desk.libtorch.join("lib")))
        .fails("libtorch-not-found", "LIBTORCH_LIB");
    assert!(fix.starts_with(&format!("export LIBTORCH_LIB={right}\n")));
}

#[test]
fn an_install_at_hand_is_offered_in_a_form_that_works() {
    let desk = Desk::new();
    let fix = answer(&mut desk.unset()).fails("libtorch-not-found", "installs");
    write(
        desk.path("project/.cargo/config.toml"),
        &fix[fix.find("[env]").unwrap()..],
    );
    assert_eq!(root(answer(&mut desk.unset())), desk.libtorch);
    let user_site = stand_in_libtorch(
        &desk.path(".local/lib/python3.12/site-packages/torch"),
        "2.9.0",
        None,
    );
    let others = answer(&mut desk.unset()).json["other_installs"].to_string();
    assert!(
        others.contains(user_site.to_str().unwrap()) && !others.contains("venv"),
        "{others}"
    );
}

#[test]
fn the_download_of_torch_sys_is_found_in_the_zip_layout() {
    let desk = Desk::new();
    let zip = stand_in_libtorch(
        &desk.path("project/target/debug/build/torch-sys-0a1b/out/libtorch/libtorch"),
        "0",
        Some("cuda"),
    );
    std::fs::remove_dir_all(zip.join("share")).unwrap();
    write(zip.join("build-version"), "2.7.0+cu128\r\n");
    let found = &answer(&mut desk.unset()).passes().json["libtorch"];
    let facts =
        ["layout", "version", "cuda_version", "chosen_by"].map(|key| found[key].as_str().unwrap());
    assert_eq!(facts, ["zip", "2.7.0", "12.8", "torch-sys's download"]);
    assert!(
        found["cudnn_version"].is_null()
            && found["gpu_archs"].is_null()
            && found["cxx11_abi"].is_null()
    );
}

#[test]
fn cargo_configuration_is_read_as_cargo_reads_it() {
    let desk = Desk::new();
    let other = stand_in_libtorch(&desk.path("project/vendor"), TORCH, Some("cuda"));
    write(
        desk.path("project/Cargo.toml"),
        "[package]\nname = \"seen\"\nversion = \"0.1.0\"\nedition = \"2024\"\n",
    );
    write(
        desk.path("project/src/main.rs"),
        "fn main() { print!(\"{}\", env!(\"LIBTORCH\")); }",
    );
    write(
        desk.path(".cargo/config.toml"),
        "[env]\nLIBTORCH = { value = \"/overridden\" }\n",
    );
    for (table, expected) in [
        ("relative = true", &desk.libtorch),
        ("relative = true, force = true", &other),
    ] {
        write(
            desk.path("project/.cargo/config.toml"),
            format!("\u{feff}[env]\r\nLIBTORCH = {{ value = \"vendor\", {table} }}\r\n"),
        );
        let by_cargo = succeed(
            command("cargo")
                .arg("run")
                .env("LIBTORCH", &desk.libtorch)
                .current_dir(desk.path("project")),
        )
        .stdout;
        assert_eq!(
            [&root(answer(&mut desk.doctor())), Path::new(&by_cargo)],
            [expected; 2]
        );
    }
    write(
        desk.path("project/.cargo/config.toml"),
        "[env]\nLIBTORCH = /no/quotes\n",
    );
    let ran = run(&mut desk.doctor());
    assert!(
        ran.status == Some(2)
            && ran
                .stderr
                .contains("config.toml is not valid TOML, at line 2"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_python_is_asked_when_the_variable_is_set_at_all() {
    tool("python3");
    let desk = Desk::new();
    write(
        desk.libtorch.join("__init__.py"),
        "raise SystemExit('imported')",
    );
    let other = stand_in_libtorch(&desk.path("other"), "2.10.0", Some("cuda"));
    let through_python = answer(
        desk.unset()
            .env("LIBTORCH_USE_PYTORCH", "0")
            .env("LIBTORCH", &other)
            .env("PYTHONPATH", desk.libtorch.parent().unwrap()),
    );
    through_python.warns("libtorch-conflict", "LIBTORCH is ignored");
    assert_eq!(root(through_python), desk.libtorch);
    let path = desk.path_with("python3", "echo 'torch is not installed' >&2; exit 1");
    answer(
        desk.doctor()
            .env("LIBTORCH_USE_PYTORCH", "1")
            .env("PATH", path),
    )
    .fails("libtorch-not-found", "torch is not installed");
    answer(desk.doctor().env("LIBTORCH_INCLUDE", &other)).fails("libtorch-conflict", "2.10.0");
    assert_eq!(
        root(answer(
            desk.doctor()
                .env("LIBTORCH_INCLUDE", &other)
                .env("LIBTORCH_LIB", &other)
        )),
        other
    );
}
