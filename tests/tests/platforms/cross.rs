//! Linux on another CPU, run under QEMU, and targets that a libtorch does not suit.

use std::fs;
use std::path::Path;
use std::process::Command;

use torch_link_guard_tests::platforms::macos::DARWIN;
use torch_link_guard_tests::platforms::windows::MSVC;
use torch_link_guard_tests::platforms::{Cross, lasting, quietly, text};
use torch_link_guard_tests::*;

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const GCC: &str = "aarch64-linux-gnu-gcc";
/// Where Debian keeps the cross compiler's C library.
const C_LIBRARY: &str = "/usr/aarch64-linux-gnu";

fn workspace(script: &str) -> (Cross, Workspace) {
    tool(GCC);
    tool("qemu-aarch64");
    let cross = Cross::find();
    let app = cross.workspace(AARCH64, script, |root| {
        stand_in_libtorch_by(GCC, root, TORCH, Some("cuda"))
    });
    (cross, app)
}

fn emulated(app: &Workspace, root: impl AsRef<Path>) -> Command {
    let mut qemu = command("qemu-aarch64");
    qemu.arg("-L").arg(root.as_ref()).arg(app.binary());
    qemu
}

#[test]
#[ignore = "tier aarch64"]
fn tier_aarch64_aarch64_with_the_compilers_own_sysroot() {
    let (cross, app) = workspace("");
    // GNU ld would otherwise keep the backend by accident, through libtorch.so.
    shared_library_by(GCC, &app.libtorch.join("lib/libtorch.so"), "", &[]);
    succeed(&mut cross.cargo(&app, "build", GCC));
    assert_ne!(run(&mut emulated(&app, C_LIBRARY)).status, Some(0));
    let lib = format!("LD_LIBRARY_PATH={}/lib", text(&app.libtorch));
    assert!(
        !succeed(emulated(&app, C_LIBRARY).env("QEMU_SET_ENV", lib))
            .stdout
            .contains("libtorch_cuda.so")
    );
    app.script("app", "verify();");
    run(&mut cross.cargo(&app, "build", GCC)).refused("backend-not-linked", "libtorch_cuda.so");

    app.script("app", "link();");
    quietly(run(&mut cross.cargo(&app, "build", GCC)));
    assert!(
        succeed(&mut emulated(&app, C_LIBRARY))
            .stdout
            .contains("libtorch_cuda.so")
    );
    answer(
        cli("check")
            .args(["--sysroot", C_LIBRARY])
            .arg(app.binary()),
    )
    .passes();
    answer(cli("check").arg(app.binary())).warns("sysroot-missing", "--sysroot");
}

#[test]
#[ignore = "tier aarch64"]
fn tier_aarch64_aarch64_with_libtorch_inside_a_named_sysroot() {
    let (cross, mut app) = workspace("link();");
    let root = app.path("root");
    fs::create_dir_all(root.join("opt")).unwrap();
    succeed(
        command("cp")
            .arg("-a")
            .arg(Path::new(C_LIBRARY).join("lib"))
            .arg(&root),
    );
    fs::rename(&app.libtorch, root.join("opt/stand-in")).unwrap();
    app.libtorch = root.join("opt/stand-in");
    let driver = shared_library_by(GCC, &root.join("usr/lib/libboard.so"), "", &[]);
    let backend = "int _ZN2at4cuda9warp_sizeEv(void) { return 32; }";
    shared_library_by(
        GCC,
        &app.libtorch.join("lib/libtorch_cuda.so"),
        backend,
        &[text(&driver)],
    );
    let build = || {
        run(cross
            .cargo(&app, "build", GCC)
            .env("TORCH_LINK_GUARD_SYSROOT", &root))
    };
    quietly(build());
    // The rpath is the folder as the target will see it.
    assert_eq!(
        torch_link_guard_loader::binary::Binary::open(&app.binary())
            .unwrap()
            .linkage
            .rpath,
        ["/opt/stand-in/lib"]
    );
    let maps = succeed(&mut emulated(&app, &root)).stdout;
    assert!(
        maps.contains("libtorch_cuda.so") && maps.contains("libboard.so"),
        "{maps}"
    );

    fs::remove_file(driver).unwrap();
    assert_ne!(run(&mut emulated(&app, &root)).status, Some(0));
    build().refused("library-not-found", "libboard.so");
}

/// The cross compiler's libraries, and what libtorch reads about the CPU, which QEMU does not emulate.
fn make_neoverse_root(root: &Path) {
    write(
        root.join("proc/cpuinfo"),
        "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x4\nCPU part\t: 0xd0c\nCPU revision\t: 1\n\n",
    );
    write(
        root.join("sys/devices/system/cpu/cpu0/regs/identification/midr_el1"),
        "0x00000000414fd0c1\n",
    );
    succeed(
        command("cp")
            .arg("-a")
            .arg(Path::new(C_LIBRARY).join("lib"))
            .arg(root),
    );
}

#[test]
#[ignore = "tier aarch64"]
fn tier_aarch64_the_real_aarch64_wheel_keeps_its_backend_only_with_the_guard() {
    let (cross, wheel) = (Cross::find(), installed("wheel-aarch64").join("torch"));
    let app = cross.workspace(AARCH64, "", |_| wheel.clone());
    let root = app.path("root");
    make_neoverse_root(&root);
    app.write("app/src/main.rs", MULTIPLY);
    let loads_backend = |program: &Path, library_path: &str| {
        let mut qemu = command("qemu-aarch64");
        qemu.args(["-cpu", "neoverse-n1", "-L", text(&root)]);
        qemu.args(["-E", &format!("LD_LIBRARY_PATH={library_path}")]);
        let printed = succeed(qemu.arg(program)).stdout;
        assert!(printed.starts_with(PRODUCT), "{printed}");
        printed.contains("libtorch_cuda.so")
    };
    let check = |program: &Path| {
        let mut check = cli("check");
        check.args(["--sysroot", text(&root)]).arg(program);
        check
    };
    // gcc looks for the linker under its own prefix.
    shell_script(app.path("lld/ld.lld"), "exec ld.lld \"$@\"");
    let with_lld = format!(
        "println!(\"cargo:rustc-link-arg=-fuse-ld=lld\ncargo:rustc-link-arg=-B{}\");",
        text(&app.path("lld"))
    );

    let lib = wheel.join("lib");
    app.script("app", &with_lld);
    succeed(&mut cross.cargo(&app, "build", GCC));
    assert!(!loads_backend(&app.binary(), text(&lib)));
    answer(check(&app.binary()).arg("--library-path").arg(&lib))
        .fails("backend-not-linked", "libtorch_cuda.so");

    for linker in [with_lld.as_str(), ""] {
        app.script("app", &format!("{linker} link();"));
        quietly(run(&mut cross.cargo(&app, "build", GCC)));
        assert!(loads_backend(&app.binary(), ""));
    }
    // cuDNN needs zlib, which a cross compiler does not bring.
    answer(&mut check(&app.binary())).fails("companion-missing", "libz.so.1");
    let zlib = installed("zlib-aarch64").join("lib/libz.so.1");
    fs::copy(zlib, root.join("lib/libz.so.1")).unwrap();
    answer(&mut check(&app.binary())).quiet();
    answer(check(&app.binary()).args(["--gpu", "sm_90", "--driver", "580"])).passes();
    answer(check(&app.binary()).args(["--gpu", "sm_70", "--driver", "580"]))
        .fails("gpu-arch-unsupported", "sm_70");
}

#[test]
#[ignore = "tier aarch64"]
fn tier_aarch64_a_libtorch_for_another_cpu_or_system_is_named() {
    let (cross, app) = workspace("link();");
    let for_this_machine = stand_in_libtorch(&app.path("x86_64"), TORCH, Some("cuda"));
    let build = |libtorch: &Path| run(cross.cargo(&app, "build", GCC).env("LIBTORCH", libtorch));
    build(&for_this_machine).refused(
        "wrong-platform",
        "for Linux on x86_64, but the target is Linux on aarch64",
    );
    build(&installed("wheel-macos").join("torch"))
        .refused("wrong-platform", "for macOS on aarch64");
    build(&installed("wheel-windows").join("torch"))
        .refused("wrong-platform", "for Windows on x86_64");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_musl_is_told_what_is_wrong_or_unverified() {
    let folder = scratch();
    let doctor = |libtorch: &Path| {
        answer(
            cli("doctor")
                .args(["--target", "x86_64-unknown-linux-musl"])
                .env("LIBTORCH", libtorch)
                .current_dir(&folder),
        )
    };
    let usual = stand_in_libtorch(&folder.path().join("glibc"), TORCH, Some("cuda"));
    assert!(
        doctor(&usual)
            .fails("wrong-platform", "needs glibc")
            .contains("x86_64-unknown-linux-gnu")
    );

    tool("musl-gcc");
    let own = stand_in_libtorch_by("musl-gcc", &folder.path().join("musl"), TORCH, Some("cuda"));
    doctor(&own).warns("loader-unknown", "musl");
    let lib = own.join("lib");
    let app = compile(
        "musl-gcc",
        &lib.join("app"),
        "int main(void) {}",
        &[KEEP_CUDA, &rpath(&lib)],
    );
    succeed(&mut command(&app));
    answer(cli("check").arg(app)).warns("loader-unknown", "only glibc's loader");
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_the_crates_compile_for_windows_and_macos_hosts() {
    let cross = Cross::find();
    let compiles_quietly = |folder: &Path, arguments: &[&str]| {
        let mut cargo = cross.select(command("cargo"));
        cargo
            .args(["check", "--target", MSVC, "--target", DARWIN])
            .args(arguments)
            .arg("--target-dir")
            .arg(lasting("hosts"));
        let checked = succeed(cargo.current_dir(folder));
        assert!(!checked.stderr.contains("warning"), "{}", checked.stderr);
    };
    compiles_quietly(
        repository(),
        &[
            "--locked",
            "--package=torch-link-guard",
            "--package=torch-link-guard-loader",
            "--package=torch-link-guard-model",
            "--package=torch-link-guard-runner",
            "--package=torch-link-guard-core",
            "--package=torch-link-guard-cli",
        ],
    );
    // Cargo compiles the hook only for the real host, so here it gets a package of its own.
    let folder = scratch();
    let (hook, core, loader) = (
        repository().join("build-helper/hook/main.rs"),
        repository().join("build-helper/core"),
        repository().join("build-helper/loader"),
    );
    let manifest = format!(
        "[package]\nname = \"hook\"\nedition = \"2024\"\n[[bin]]\nname = \"hook\"\npath = {hook:?}\n\
         [dependencies]\ntorch-link-guard-core.path = {core:?}\ntorch-link-guard-loader.path = {loader:?}\n[workspace]\n"
    );
    write(folder.path().join("Cargo.toml"), manifest);
    fs::copy(
        repository().join("Cargo.lock"),
        folder.path().join("Cargo.lock"),
    )
    .unwrap();
    compiles_quietly(folder.path(), &["--offline"]);
}
