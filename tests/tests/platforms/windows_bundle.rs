//! `bundle` on Windows binaries.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::{Path, PathBuf};

use torch_link_guard_loader::files;
use torch_link_guard_tests::platforms::object_file;
use torch_link_guard_tests::*;

/// `imports` are the stems of DLLs in `lib`.
fn pe(path: &Path, source: &str, lib: &Path, imports: &[&str]) -> PathBuf {
    let is_dll = path.extension().unwrap() == "dll";
    let mut link = command("lld-link");
    link.args(if is_dll {
        ["/dll", "/noentry"]
    } else {
        ["/entry:start", "/subsystem:console"]
    });
    link.args(["/nodefaultlib", &format!("/out:{}", path.display())]);
    link.arg(object_file(
        &path.with_extension("c"),
        "x86_64-pc-windows-msvc",
        source,
    ));
    succeed(link.args(imports.iter().map(|stem| lib.join(format!("{stem}.lib")))));
    path.to_owned()
}

fn dll(lib: &Path, stem: &str, imports: &[&str]) {
    let declarations: String = imports
        .iter()
        .map(|name| format!("int {name}(void);"))
        .collect();
    let calls: String = imports.iter().map(|name| format!("+ {name}()")).collect();
    let source =
        format!("{declarations} __declspec(dllexport) int {stem}(void) {{ return 1 {calls}; }}");
    pe(&lib.join(format!("{stem}.dll")), &source, lib, imports);
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_dlls_go_beside_the_program_and_those_of_windows_stay_behind() {
    tool("clang");
    tool("lld-link");
    let folder = scratch();
    let (lib, dist) = (
        folder.path().join("install/lib"),
        folder.path().join("dist"),
    );
    for stem in ["kernel32", "vcruntime140", "nvcuda", "unused"] {
        dll(&lib, stem, &[]);
    }
    fs::remove_file(lib.join("vcruntime140.dll")).unwrap();
    dll(&lib, "c10", &["kernel32", "vcruntime140"]);
    dll(&lib, "torch_cpu", &["c10"]);
    dll(&lib, "torch_cuda", &["torch_cpu"]);
    fs::rename(lib.join("c10.dll"), lib.join("C10.DLL")).unwrap();
    let source = "int torch_cuda(void); int start(void) { return torch_cuda(); }";
    let app = pe(
        &folder.path().join("app.exe"),
        source,
        &lib,
        &["torch_cuda"],
    );

    run(&mut bundle(&app, &dist)).refused("library-not-found", "torch_cuda.dll");
    let layered = run(bundle(&app, &dist)
        .args(["--lib-dir=lib", "--library-path"])
        .arg(&lib));
    assert!(layered.status == Some(2) && layered.stderr.contains("for Windows"));
    let text = succeed(bundle(&app, &dist).arg("--library-path").arg(&lib)).stdout;
    assert!(
        text.contains("Visual C++ Redistributable") && !text.contains("glibc"),
        "{text}"
    );
    let expected = [
        "app.exe",
        "c10.dll",
        "torch-link-guard-bundle.json",
        "torch_cpu.dll",
        "torch_cuda.dll",
    ];
    assert_eq!(files::names_in(&dist), expected);
    fs::remove_dir_all(lib).unwrap();
    answer(cli("check").arg(dist.join("app.exe"))).passes();
    assert!(fs::read(dist.join("app.exe")).unwrap() == fs::read(app).unwrap());
}
