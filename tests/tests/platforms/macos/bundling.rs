//! `bundle` on Mach-O files.

use torch_link_guard_loader::files;
use torch_link_guard_tests::platforms::macos::{ld64, system_stub};
use torch_link_guard_tests::platforms::object_file;

use super::*;

/// Has an ad-hoc signature, as the output of Apple's linker does.
fn mach_o(path: &Path, cpu: &str, source: &str, flags: &[&str]) -> PathBuf {
    let sysroot = succeed(command("rustc").args(["--print", "sysroot"])).stdout;
    let lld = &files::expand(sysroot.trim().as_ref(), "lib/rustlib/*/bin/rust-lld")[0];
    let mut link = ld64(lld, cpu, "14.0");
    link.arg("-adhoc_codesign");
    link.arg(object_file(
        &path.with_extension("c"),
        &format!("{cpu}-apple-macos14"),
        source,
    ));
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
pub fn signature_holds(slice: &[u8]) -> bool {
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
    let text = Mac::find().commands(file);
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
fn tier_macos_absolute_install_names_are_rewritten_and_signed_again() {
    tool("clang");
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
fn tier_macos_every_slice_of_a_universal_program_is_rewritten() {
    tool("clang");
    let folder = scratch();
    let [intel, arm] = ["x86_64", "arm64"].map(|cpu| {
        let thin = folder.path().join(cpu);
        fs::rename(mac_program(folder.path(), cpu, &[]), &thin).unwrap();
        thin
    });
    let (app, bundled) = (
        universal(&[&intel, &arm], &folder.path().join("app")),
        folder.path().join("dist/app"),
    );
    succeed(&mut bundle(&app, bundled.parent().unwrap()));
    assert_eq!(
        [&app, &bundled].map(|file| load_commands(file).matches("@rpath/libtorch_cpu").count()),
        [0, 2]
    );
    for cpu in ["x86_64", "arm64"] {
        let thin = folder.path().join(cpu);
        succeed(
            apple("lipo")
                .arg(&bundled)
                .args(["-thin", cpu, "-output"])
                .arg(&thin),
        );
        assert!(signature_holds(&fs::read(thin).unwrap()));
    }
}

#[test]
#[ignore = "tier macos"]
fn tier_macos_a_signature_made_with_a_certificate_is_left_to_codesign() {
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
fn tier_macos_load_commands_that_would_overwrite_code_are_refused() {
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
