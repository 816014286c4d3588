//! Libraries and symbols that are missing or unusable.

use std::fs;

use torch_link_guard_tests::*;

use crate::scene::{BACKEND, LFS_POINTER, Scene};

const USES_EXTRA: &str = "int extra(void); int main(void) { return extra(); }";
const DEFINES_EXTRA: &str = "int extra(void) { return 0; }";

#[test]
fn libtorch_is_missing() {
    let scene = Scene::new();
    scene.add_glibc();
    scene.app(KEEP_CUDA);
    scene.snapshot("library-not-found.no-rpath", "check --sysroot @ app");
    scene.app(&format!(
        "{KEEP_CUDA} -Wl,--disable-new-dtags,-rpath,$ORIGIN/libs"
    ));
    scene.snapshot("library-not-found.relative-rpath", "check --sysroot @ app");
    scene.good_app("");
    scene.remove("torch/lib/libc10.so");
    scene.snapshot(
        "library-not-found.incomplete-install",
        "check --sysroot @ app",
    );
    scene.write("torch/conda-meta/history", "");
    scene.snapshot("library-not-found.conda", "check --sysroot @ app");
}

#[test]
fn another_library_is_missing() {
    let scene = Scene::new();
    scene.library("away/libextra.so", "", "");
    scene.good_app("@/away/libextra.so");
    scene.snapshot("library-not-found.other-library", "check app");
    scene.good_app("");
    scene.backend("@/away/libextra.so");
    scene.snapshot("library-not-found.doctor", "LIBTORCH=@/torch doctor");
    scene.backend("-Wl,--enable-new-dtags @/away/libextra.so");
    scene.snapshot(
        "library-not-found.behind-a-runpath",
        "LD_LIBRARY_PATH=@/one:@/two check app",
    );
    scene.add_glibc();
    scene.library("away/libnuma.so.1", "", "");
    scene.backend("@/away/libnuma.so.1");
    scene.snapshot(
        "library-not-found.distribution-package",
        "check --sysroot @ app",
    );
}

#[test]
fn a_long_chain_and_a_path_as_a_name() {
    let scene = Scene::empty();
    scene.library("lib9.so", "", "");
    for link in (1..9).rev() {
        scene.library(
            &format!("lib{link}.so"),
            "",
            &format!("-Wl,--enable-new-dtags,-rpath,$ORIGIN -l{}", link + 1),
        );
    }
    scene.plain_app(
        "int main(void) {}",
        &format!("{ORIGIN} -Wl,--no-as-needed -l1"),
    );
    scene.remove("lib9.so");
    scene.snapshot("library-not-found.long-chain", "check app");
    compile("gcc", &scene.at("libnameless.so"), "", &["-shared"]);
    scene.plain_app("int main(void) {}", "-Wl,--no-as-needed @/libnameless.so");
    scene.remove("libnameless.so");
    scene.snapshot("library-not-found.named-by-path", "check app");
}

#[test]
fn a_wheel_names_its_package() {
    for (case, site) in [
        ("site-packages", "venv/site-packages"),
        ("pip-target", "wheels"),
    ] {
        let (scene, torch) = (Scene::empty(), format!("{site}/torch"));
        scene.install(&torch);
        scene.add_glibc();
        scene.write(
            &format!("{site}/torch-{TORCH}.dist-info/METADATA"),
            format!("Version: {TORCH}\nRequires-Dist: nvidia-nccl-cu13==2.29.7\nRequires-Dist: cuda-toolkit[cublas]==13.1.1\n"),
        );
        scene.library("away/libnccl.so.2", "", "");
        scene.library("away/libcublas.so.13", "", "");
        scene.app_for(
            &torch,
            &format!("{KEEP_CUDA} -Wl,--disable-new-dtags,-rpath,$ORIGIN/{torch}/lib"),
        );
        scene.library(
            &format!("{torch}/lib/libtorch_cuda.so"),
            BACKEND,
            "@/away/libnccl.so.2 @/away/libcublas.so.13",
        );
        scene.snapshot(
            &format!("library-not-found.{case}"),
            "check --sysroot @ app",
        );
        scene.write(&format!("{torch}/lib/libtorch_cuda.so"), LFS_POINTER);
        scene.snapshot(&format!("library-invalid.{case}"), "check --sysroot @ app");
    }
}

#[test]
fn library_invalid() {
    let (scene, library) = (Scene::new(), "torch/lib/libc10.so");
    scene.add_glibc();
    scene.good_app("");
    let whole = fs::read(scene.at(library)).unwrap();
    let with_byte = |at: usize, byte: u8| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let object = compile("gcc", &scene.at("object.o"), "", &["-c"]);
    for (case, contents) in [
        ("cut-short", whole[..2000].to_vec()),
        ("empty", Vec::new()),
        ("git-lfs", LFS_POINTER.into()),
        ("text", "not a library\n".repeat(9).into()),
        ("executable", fs::read(scene.at("app")).unwrap()),
        ("object-file", fs::read(object).unwrap()),
        ("other-cpu", with_byte(18, 183)),
    ] {
        scene.write(library, contents);
        scene.snapshot(&format!("library-invalid.{case}"), "check --sysroot @ app");
    }
    scene.remove(library);
    fs::create_dir(scene.at(library)).unwrap();
    scene.snapshot("library-invalid.folder", "check app");
}

#[test]
fn symbol_missing() {
    let scene = Scene::new();
    scene.good_app("");
    scene.library("torch/lib/libtorch_cpu.so", "", "");
    scene.snapshot("symbol-missing.of-libtorch", "check app");
    scene.library("libextra.so", DEFINES_EXTRA, "");
    scene.plain_app(USES_EXTRA, "-lextra -Wl,--enable-new-dtags,-rpath,@");
    scene.library("old/libextra.so", "", "");
    scene.snapshot(
        "symbol-missing.hidden-copy",
        "LD_LIBRARY_PATH=@/old check --backend auto app",
    );
    scene.library("libextra.so", "", "");
    scene.snapshot(
        "symbol-missing.of-another-library",
        "check --backend auto app",
    );
    scene.library("libplugin.so", USES_EXTRA, "");
    scene.snapshot(
        "symbol-missing.left-to-the-host",
        "check --backend auto libplugin.so",
    );
}

#[test]
fn symbol_versions() {
    let scene = Scene::empty();
    let versioned = |path: &str, source: &str, version: &str| {
        scene.write("versions", format!("{version} {{ *; }};"));
        scene.library(path, source, "-Wl,--version-script=@/versions");
    };
    let app = |library: &str| {
        scene.plain_app(
            USES_EXTRA,
            &format!("@/{library} -Wl,--enable-new-dtags,-rpath,@"),
        )
    };
    versioned("libextra.so", DEFINES_EXTRA, "EXTRA_2");
    app("libextra.so");
    versioned("old/libextra.so", DEFINES_EXTRA, "EXTRA_1");
    scene.snapshot(
        "symbol-version-missing.hidden-copy",
        "LD_LIBRARY_PATH=@/old check --backend auto app",
    );
    versioned("libextra.so", DEFINES_EXTRA, "EXTRA_1");
    scene.snapshot(
        "symbol-version-missing.old-library",
        "check --backend auto app",
    );
    versioned("libextra.so", "int other;", "EXTRA_2");
    scene.snapshot(
        "symbol-missing.within-a-version",
        "check --backend auto app",
    );
    versioned("libm.so.6", DEFINES_EXTRA, "GLIBC_2.99");
    app("libm.so.6");
    versioned("libm.so.6", DEFINES_EXTRA, "GLIBC_2.17");
    scene.snapshot(
        "symbol-version-missing.stray-part-of-glibc",
        "check --backend auto app",
    );
    scene.remove("libm.so.6");
    scene.snapshot("symbol-version-missing.glibc", "check --backend auto app");
}
