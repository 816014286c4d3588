//! Seeded mutations of each format that we read. None may panic, overflow or hang.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use fastrand::Rng;
use torch_link_guard_tests::*;

const MUTANTS: u64 = 2000;
const BASE: &str = "int base(void) { return 1; }";
const USER: &str = "int base(void); const int datum = 7; int first(void) { return base(); } int second(void) { return 2; }";

fn mutate(bytes: &mut Vec<u8>, busy: &[usize], rng: &mut Rng) {
    let length = bytes.len() as u64;
    let edges = [
        0,
        1,
        0x7fff,
        0xffff,
        0x7fff_ffff,
        0xffff_ffff,
        1 << 63,
        u64::MAX,
        u64::MAX - 15,
        length - 1,
        length,
    ];
    for _ in 0..rng.u8(1..5) {
        let width = 1 << rng.u8(..4);
        let at = busy[rng.usize(..busy.len())] / width * width;
        let value = match rng.u8(..3) {
            0 => edges[rng.usize(..edges.len())],
            1 => rng.u64(..length),
            _ => rng.u64(..),
        };
        bytes[at..]
            .iter_mut()
            .zip(&value.to_le_bytes()[..width])
            .for_each(|(old, new)| *old = *new);
    }
    if rng.u8(..16) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
}

fn survives(name: &str, seed: &[u8]) {
    // The fuzzer starts from these.
    write(
        Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("seeds")
            .join(name),
        seed,
    );
    let folder = tempfile::tempdir().unwrap();
    assert!(
        exercise_readers(folder.path(), seed),
        "the seed itself is refused"
    );
    // Most of a small binary is padding.
    let busy: Vec<usize> = (0..seed.len()).filter(|&at| seed[at] != 0).collect();
    for number in 0..MUTANTS {
        let mut bytes = seed.to_vec();
        mutate(&mut bytes, &busy, &mut Rng::with_seed(number));
        let outcome = std::panic::catch_unwind(|| exercise_readers(folder.path(), &bytes));
        assert!(outcome.is_ok(), "mutant {number} of {name}");
    }
}

#[test]
fn elf() {
    let folder = tempfile::tempdir().unwrap();
    let script = write(folder.path().join("versions"), "V1 { first; }; V2 { *; };");
    let source =
        format!("int puts(const char *); {BASE} {USER} int say(void) {{ return puts(\"\"); }}");
    for style in ["gnu", "sysv"] {
        let flags = format!(
            "-Wl,-z,noseparate-code,-s,--hash-style={style},--version-script={}",
            script.display()
        );
        let library = shared_library(
            &folder.path().join("libtorch_cpu.so"),
            &source,
            &[&flags, ORIGIN],
        );
        survives(&format!("elf-{style}"), &fs::read(library).unwrap());
    }
    let program = compile(
        "gcc",
        &folder.path().join("app"),
        "int main(void) {}",
        &["-Wl,-z,noseparate-code,-s"],
    );
    survives("elf-program", &fs::read(program).unwrap());
}

/// A library for another system, which imports from a second one.
fn cross_library(target: &str, extension: &str, flags: &[&str], base: &str) -> Vec<u8> {
    tool("clang");
    tool("ld.lld");
    let folder = tempfile::tempdir().unwrap();
    let flags = [
        &["-target", target, "-fuse-ld=lld", "-shared", "-nostdlib"],
        flags,
    ]
    .concat();
    let exported = |source: &str| match extension {
        "dll" => source
            .replace("int first", "__declspec(dllexport) int first")
            .replace(BASE, &format!("__declspec(dllexport) {BASE}")),
        _ => source.to_owned(),
    };
    compile(
        "clang",
        &folder.path().join(format!("base.{extension}")),
        &exported(BASE),
        &flags,
    );
    let base = folder.path().join(base);
    let flags = [&flags[..], &[base.to_str().unwrap()]].concat();
    fs::read(compile(
        "clang",
        &folder.path().join(format!("user.{extension}")),
        &exported(USER),
        &flags,
    ))
    .unwrap()
}

#[test]
#[ignore = "tier windows"]
fn tier_windows_pe() {
    let flags = ["-Wl,/noentry,/export:moved=base.base"];
    survives(
        "pe",
        &cross_library("x86_64-pc-windows-msvc", "dll", &flags, "base.lib"),
    );
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_mach_o() {
    let thin = cross_library(
        "x86_64-apple-macos11",
        "dylib",
        &["-Wl,-rpath,@loader_path,-U,dyld_stub_binder"],
        "base.dylib",
    );
    survives("mach-o", &thin);
    let header = [0xcafe_babe, 1, 0x0100_0007, 3, 28, thin.len() as u32, 0].map(u32::to_be_bytes);
    survives("mach-o-universal", &[header.as_flattened(), &thin].concat());
}

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

#[test]
fn loader_cache() {
    let names = b"liba.so.1\0/opt/liba.so.1\0";
    let modern = [
        &b"glibc-ld.so.cache1.1"[..],
        &words(&[1, 25, 2, 0, 0, 0, 0, 0x303, 72, 82, 0, 0, 0]),
        names,
    ]
    .concat();
    survives("cache", &modern);
    survives(
        "cache-old",
        &[&b"ld.so-1.7.0\0"[..], &words(&[1, 0x303, 0, 10]), names].concat(),
    );
    survives(
        "cache-both",
        &[
            &b"ld.so-1.7.0\0"[..],
            &words(&[1, 0x303, 72, 82, 0]),
            &modern,
        ]
        .concat(),
    );
}

#[test]
fn fatbin() {
    let entry = |kind, arch, flags| words(&[kind, 48, 8, 0, 0, 0, 0, arch, 0, 0, flags, 0, 1, 1]);
    let container = [
        words(&[0xba55_ed50, 16 << 16 | 1, 112, 0]),
        entry(2, 90, 0x10_0000),
        entry(1, 120, 0),
    ]
    .concat();
    survives("fatbin", &[&container[..], &[0; 8], &container].concat());
}

#[test]
fn archive() {
    let folder = tempfile::tempdir().unwrap();
    let (object, archive) = (
        compile("gcc", &folder.path().join("a.o"), USER, &["-c"]),
        folder.path().join("liba.a"),
    );
    succeed(command("ar").arg("rcs").arg(&archive).arg(object));
    survives("archive", &fs::read(archive).unwrap()[..256]);
}

#[test]
fn models() {
    let call = "torch.add(x, torch.ones([2, 3], device=torch.device(\"cpu\")))[0].a(self.training)";
    survives(
        "torchscript",
        &model_files::torchscript("3", true, &model_files::forward(call)),
    );
    let entries: [(&str, &[u8]); 3] = [
        ("data/aotinductor/m/a.so", b"\x7fELF"),
        (
            "data/aotinductor/m/a.json",
            br#"{"nodes": [{"node": {"target": "a::b"}}]}"#,
        ),
        (
            "data/aotinductor/m/a_metadata.json",
            br#"{"AOTI_DEVICE_KEY": "cuda"}"#,
        ),
    ];
    survives("package", &model_files::zip(&entries, 0));
}
