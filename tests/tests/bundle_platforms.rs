//! `bundle` on Windows and macOS binaries, which are linked and inspected on Linux.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::{Path, PathBuf};

use torch_link_guard_core::files;
use torch_link_guard_tests::platforms::macos::{ld64, system_stub};
use torch_link_guard_tests::*;

fn object_file(path: &Path, target: &str, source: &str) -> PathBuf {
    let (code, object) = (
        write(path.with_extension("c"), source),
        path.with_extension("o"),
    );
    succeed(
        command("clang")
            .arg(format!("--target={target}"))
            .arg("-c")
            .arg(code)
            .arg("-o")
            .arg(&object),
    );
    object
}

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
    link.arg(object_file(path, "x86_64-pc-windows-msvc", source));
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
fn dlls_go_beside_the_program_and_those_of_windows_stay_behind() {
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

/// Has an ad-hoc signature, as the output of Apple's linker does.
fn mach_o(path: &Path, cpu: &str, source: &str, flags: &[&str]) -> PathBuf {
    let sysroot = succeed(command("rustc").args(["--print", "sysroot"])).stdout;
    let lld = &files::expand(sysroot.trim().as_ref(), "lib/rustlib/*/bin/rust-lld")[0];
    let mut link = ld64(lld, cpu, "14.0");
    link.arg("-adhoc_codesign");
    link.arg(object_file(path, &format!("{cpu}-apple-macos14"), source));
    succeed(
        link.arg(system_stub(&path.with_extension("tbd")))
            .args(flags)
            .arg("-o")
            .arg(path),
    );
    path.to_owned()
}

fn big_endian(bytes: &[u8], at: usize) -> usize {
    u32::from_be_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

/// Found by its magic number, and not through the load commands as the tool does.
fn code_directory(slice: &[u8]) -> usize {
    slice
        .windows(4)
        .rposition(|bytes| bytes == [0xfa, 0xde, 0x0c, 0x02])
        .unwrap()
}

/// Hashes every page with `sha256sum`.
fn signature_holds(slice: &[u8]) -> bool {
    let (directory, pages) = (
        &slice[code_directory(slice)..],
        tempfile::tempdir().unwrap(),
    );
    let signed = slice[..big_endian(directory, 32)]
        .chunks(1 << directory[39])
        .enumerate();
    let paths: Vec<PathBuf> = signed
        .map(|(index, page)| write(pages.path().join(index.to_string()), page))
        .collect();
    let actual: String = succeed(command("sha256sum").args(&paths))
        .stdout
        .lines()
        .map(|line| &line[..64])
        .collect();
    let recorded = &directory[big_endian(directory, 16)..][..32 * big_endian(directory, 28)];
    actual
        == recorded
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
}

fn load_commands(file: &Path) -> String {
    let flags = ["--macho", "--private-headers", "--arch=all"];
    let text = succeed(command("llvm-objdump").args(flags).arg(file)).stdout;
    text.lines()
        .filter(|line| line.contains("(offset "))
        .collect()
}

/// A program and a stand-in libtorch whose install names are absolute, as Homebrew's are.
fn mac_program(folder: &Path, cpu: &str, flags: &[&str]) -> PathBuf {
    let path = |name: &str| {
        folder
            .join("install")
            .join(name)
            .to_str()
            .unwrap()
            .to_owned()
    };
    let (c10, core) = (path("libc10.dylib"), path("libtorch_cpu.dylib"));
    mach_o(
        c10.as_ref(),
        cpu,
        "int c10(void) { return 0; }",
        &["-dylib", "-install_name", &c10],
    );
    mach_o(
        core.as_ref(),
        cpu,
        "int c10(void); int core(void) { return c10(); }",
        &["-dylib", "-install_name", &core, &c10],
    );
    mach_o(
        &folder.join("app"),
        cpu,
        "int core(void); int main(void) { return core(); }",
        &[&[&*core], flags].concat(),
    )
}

#[test]
#[ignore = "tier macos"]
fn absolute_install_names_are_rewritten_and_signed_again() {
    tool("clang");
    tool("llvm-objdump");
    let folder = scratch();
    let app = mac_program(
        folder.path(),
        "arm64",
        &["-rpath", "/opt/one", "-rpath", "/opt/two"],
    );
    let dist = folder.path().join("dist");
    assert!(
        !succeed(&mut bundle(&app, &dist))
            .stdout
            .contains("codesign")
    );
    fs::remove_dir_all(folder.path().join("install")).unwrap();
    answer(cli("check").arg(&app)).fails("library-not-found", "libtorch_cpu.dylib");
    answer(cli("check").arg(dist.join("app"))).passes();
    let commands = load_commands(&dist.join("app"));
    assert!(
        commands.contains("@rpath/libtorch_cpu.dylib")
            && commands.contains("/usr/lib/libSystem.B.dylib")
    );
    assert!(
        commands.matches("@loader_path").count() == 1 && !commands.contains("/opt"),
        "{commands}"
    );
    for name in ["app", "libtorch_cpu.dylib", "libc10.dylib"] {
        let mut bytes = fs::read(dist.join(name)).unwrap();
        assert!(signature_holds(&bytes), "{name}");
        bytes[100] ^= 1;
        assert!(!signature_holds(&bytes));
    }
}

#[test]
#[ignore = "tier macos"]
fn every_slice_of_a_universal_program_is_rewritten() {
    tool("clang");
    tool("llvm-objdump");
    let folder = scratch();
    let cpus = [("x86_64", 0x0100_0007, 3), ("arm64", 0x0100_000c, 0)];
    let (mut header, mut body, mut ranges) =
        (vec![0xcafe_babe_u32, 2], vec![0; 1 << 14], Vec::new());
    for (cpu, kind, subtype) in cpus {
        let slice = fs::read(mac_program(folder.path(), cpu, &[])).unwrap();
        header.extend([kind, subtype, body.len() as u32, slice.len() as u32, 14]);
        ranges.push(body.len()..body.len() + slice.len());
        body.extend(slice);
        body.resize(body.len().next_multiple_of(1 << 14), 0);
    }
    body.splice(
        ..4 * header.len(),
        header.iter().flat_map(|word| word.to_be_bytes()),
    );
    let (app, bundled) = (
        write(folder.path().join("app"), body),
        folder.path().join("dist/app"),
    );
    succeed(&mut bundle(&app, bundled.parent().unwrap()));
    assert_eq!(
        [&app, &bundled].map(|file| load_commands(file).matches("@rpath/libtorch_cpu").count()),
        [0, 2]
    );
    let bytes = fs::read(bundled).unwrap();
    assert!(
        ranges
            .into_iter()
            .all(|range| signature_holds(&bytes[range]))
    );
}

#[test]
#[ignore = "tier macos"]
fn a_signature_made_with_a_certificate_is_left_to_codesign() {
    tool("clang");
    let folder = scratch();
    let app = mac_program(folder.path(), "arm64", &[]);
    let mut bytes = fs::read(&app).unwrap();
    let flags = code_directory(&bytes) + 12;
    bytes[flags..flags + 4].fill(0);
    let text = succeed(&mut bundle(&write(app, bytes), &folder.path().join("dist"))).stdout;
    assert!(text.contains("`codesign --force`: app\n"), "{text}");
}

#[test]
#[ignore = "tier macos"]
fn load_commands_that_would_overwrite_code_are_refused() {
    tool("clang");
    let folder = scratch();
    let (lib, dist) = (folder.path().join("lib"), folder.path().join("dist"));
    let flags = ["-dylib", "-install_name", "@rpath/libtorch_cpu.dylib"];
    let core = mach_o(
        &lib.join("libtorch_cpu.dylib"),
        "arm64",
        "int core(void) { return 0; }",
        &flags,
    );
    for (padding, status) in [("0", 2), ("100", 0)] {
        let flags = [core.to_str().unwrap(), "-headerpad", padding];
        let app = mach_o(
            &folder.path().join("app"),
            "arm64",
            "int core(void); int main(void) { return core(); }",
            &flags,
        );
        let ran = run(bundle(&app, &dist).arg("--library-path").arg(&lib));
        assert_eq!(
            (ran.status, ran.stderr.contains("-headerpad"), dist.exists()),
            (Some(status), status == 2, status == 0)
        );
    }
}

#[test]
#[ignore = "tier macos"]
fn the_real_macos_wheel() {
    tool("clang");
    let (folder, lib) = (scratch(), installed("wheel-macos").join("torch/lib"));
    let source = format!("int {NUM_THREADS}(void); int main(void) {{ return {NUM_THREADS}(); }}");
    let core = lib.join("libtorch_cpu.dylib");
    let flags = [core.to_str().unwrap(), "-rpath", lib.to_str().unwrap()];
    let (app, dist) = (
        mach_o(&folder.path().join("app"), "arm64", &source, &flags),
        folder.path().join("dist"),
    );
    succeed(&mut bundle(&app, &dist));
    let expected = [
        "app",
        "libc10.dylib",
        "libomp.dylib",
        "libtorch.dylib",
        "libtorch_cpu.dylib",
        "torch-link-guard-bundle.json",
    ];
    assert_eq!(files::names_in(&dist), expected);
    let reaches_wheel = |file: &Path| {
        answer(cli("check").arg(file))
            .passes()
            .json
            .to_string()
            .contains("wheel-macos")
    };
    assert!(reaches_wheel(&app) && !reaches_wheel(&dist.join("app")));
    assert!(signature_holds(&fs::read(dist.join("app")).unwrap()));

    succeed(bundle(&app, &dist).arg("--lib-dir=lib"));
    assert!(dist.join("lib/libtorch_cpu.dylib").exists() && !dist.join("libc10.dylib").exists());
    assert!(load_commands(&dist.join("app")).contains("@loader_path/lib"));
    assert!(!reaches_wheel(&dist.join("app")));
    assert!(signature_holds(&fs::read(dist.join("app")).unwrap()));
}
