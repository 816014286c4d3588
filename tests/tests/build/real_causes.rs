//! Faults that look like others: the message names the real cause, and its fix works.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use torch_link_guard_tests::*;

/// Downloads as torch-sys does: it makes the folder and the zip first, and never looks at them again.
const DOWNLOADING_SYS: &str = r#"fn main() {
    let folder = std::path::Path::new(&std::env::var("OUT_DIR").unwrap()).join("libtorch");
    if !folder.exists() {
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(folder.join("v2.13.0.zip"), "").unwrap();
        let server = std::env::var("SERVER").expect("the download failed");
        std::os::unix::fs::symlink(server, folder.join("libtorch")).unwrap();
    }
    assert!(folder.join("libtorch/include").exists(), "torch/torch.h: No such file");
}"#;

#[test]
fn a_broken_download_is_removed_so_that_torch_sys_fetches_it_again() {
    let mut shell = Shell::default();
    stand_in_tch(&shell.root, &torch_sys(), "");
    shell.write("sys/build.rs", DOWNLOADING_SYS);
    shell.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['sys']\nresolver = '3'\n",
    );
    assert!(
        shell
            .run("cargo check --offline")
            .stderr
            .contains("the download failed")
    );
    let server = cuda_stand_in(&shell.plain("server"));
    shell.set("SERVER", server);
    let fault = shell.fault("libtorch-not-found", "cargo check --offline", "doctor");
    fault
        .naming("download of libtorch is unfinished")
        .mend_by_commands();
}

#[test]
fn torch3_is_no_libtorch() {
    let mut shell = Shell::default();
    let lib = shell.at("usr/lib");
    shared_library(
        &lib.join("libtorch.so.3"),
        "int _ZN5Torch7Machine5resetEv(void) { return 0; }",
        &[],
    );
    shell.enter("ln -s libtorch.so.3 usr/lib/libtorch.so; ar rc usr/lib/libtorch.a; export LIBTORCH=\"$PWD/usr\"");
    shell
        .ask("doctor")
        .fails("libtorch-not-found", "not PyTorch's libtorch");
    let flags = [
        &format!("-L{}", lib.display()),
        "-Wl,--no-as-needed,-ltorch",
        &rpath(&lib),
    ];
    compile("gcc", &shell.at("app"), "int main(void) {}", &flags);
    let found = shell.ask("check app").json["diagnostics"].to_string();
    assert!(
        found.contains("libtorch-not-linked") && !found.contains("cpu-only"),
        "{found}"
    );

    // The same names with libtorch's function are a libtorch.
    shared_library(
        &lib.join("libtorch.so.3"),
        &format!("int {NUM_THREADS}(void) {{ return 1; }}"),
        &[],
    );
    for command in ["doctor", "check app"] {
        shell
            .ask(command)
            .fails("libtorch-cpu-only", "no GPU backend");
    }
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_a_part_of_another_glibc_beside_libtorch_is_moved_away() {
    for (release, part) in [
        ("2.17", "librt.so.1"),
        ("2.28", "librt.so.1"),
        ("2.28", "libdl.so.2"),
    ] {
        let mut shell = Shell::default();
        let torch = cuda_stand_in(&shell.at("torch"));
        let uses_part = [ORIGIN, &format!("-l:{part}"), "-Wl,-z,now"];
        shared_library(
            &torch.join("lib/libc10.so"),
            "int c10(void) { return 0; }",
            &uses_part,
        );
        c_program(
            &shell.at("app"),
            &torch,
            &[KEEP_CUDA, &rpath(&torch.join("lib"))],
            "",
        );
        shell.set("LIBTORCH", &torch);
        shell.set("OTHER", installed(&format!("glibc-{release}")));
        shell.enter(&format!(
            "cp -L \"$OTHER\"/x86_64-conda-linux-gnu/sysroot/lib64/{part} torch/lib"
        ));
        assert!(
            shell.ask("doctor").json["diagnostics"]
                .to_string()
                .contains("another glibc"),
            "{release} {part}"
        );
        let code = shell.ask("check app").codes("error")[0].to_owned();
        let fault = shell.fault(&code, "LD_BIND_NOW=1 ./app", "check app");
        fault
            .naming(&format!("{part} is a part of another glibc"))
            .mend_by_commands();
    }
}
