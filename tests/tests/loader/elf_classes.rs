//! ELF files of both word sizes and byte orders. They cannot run here, so LLVM's tools are the oracle.

use std::path::Path;

use torch_link_guard_tests::*;

const TARGETS: [&str; 4] = [
    "i686-linux-gnu",
    "powerpc-linux-gnu",
    "powerpc64-linux-gnu",
    "aarch64-linux-gnu",
];
const BOTH: &str = "int wanted(void) { return 1; } int other(void) { return 2; }";
const USER: &str = "int wanted(void), weak(void) __attribute__((weak)); int use(void) { return wanted() + weak(); }";

fn library(target: &str, path: &Path, source: &str, flags: &[&str]) {
    let own = [
        "-target",
        target,
        "-nostdlib",
        "-fuse-ld=lld",
        "-Wl,--build-id",
    ];
    shared_library_by("clang", path, source, &[&own, flags].concat());
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_symbols_and_versions_are_looked_up() {
    tool("clang");
    tool("ld.lld");
    for (target, style) in TARGETS
        .into_iter()
        .flat_map(|target| [(target, "gnu"), (target, "sysv")])
    {
        let (folder, hash) = (scratch(), format!("-Wl,--hash-style={style}"));
        let (provider, user) = (
            folder.path().join("libprovider.so"),
            folder.path().join("libuser.so"),
        );
        let provide = |source: &str, version: &str| {
            let script = write(
                folder.path().join("versions"),
                format!("{version} {{ global: *; }};"),
            );
            library(
                target,
                &provider,
                source,
                &[&hash, &format!("-Wl,--version-script={}", script.display())],
            );
        };
        let check = || answer(cli("check").arg("--backend=auto").arg(&user));
        provide(BOTH, "NEW");
        library(
            target,
            &user,
            USER,
            &[&hash, ORIGIN, "-lprovider", "-Wl,--no-undefined"],
        );
        check().passes();
        provide("int other(void) { return 2; }", "NEW");
        check().fails("symbol-missing", "lacks wanted,");
        provide(BOTH, "OLD");
        check().fails("symbol-version-missing", "NEW");
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_bundle_rewrites_a_search_path_in_place_or_in_a_new_segment() {
    tool("clang");
    tool("ld.lld");
    tool("llvm-readelf");
    for (target, has_room) in TARGETS
        .into_iter()
        .flat_map(|target| [(target, true), (target, false)])
    {
        let folder = scratch();
        let (provider, user) = (
            folder.path().join("libprovider.so"),
            folder.path().join("libuser.so"),
        );
        library(target, &provider, BOTH, &[]);
        let search = runpath(if has_room {
            folder.path()
        } else {
            Path::new(".")
        });
        library(target, &user, USER, &[&search, "-lprovider"]);
        succeed(
            cli("bundle")
                .args(["--backend=auto", "libuser.so", "--out", "dist"])
                .current_dir(&folder),
        );
        let read = |file: &Path| {
            succeed(
                command("llvm-readelf")
                    .args(["-lSd", "--dyn-syms"])
                    .arg(file),
            )
        };
        let (before, after) = (read(&user), read(&folder.path().join("dist/libuser.so")));
        assert!(
            after.stdout.contains("rpath: [$ORIGIN]") && !after.stdout.contains("runpath"),
            "{after:?}"
        );
        assert!(
            after.stdout.contains("UND wanted") && after.stderr.is_empty(),
            "{after:?}"
        );
        let loads = |ran: &Ran| ran.stdout.matches("\n  LOAD ").count();
        assert_eq!(
            loads(&after),
            loads(&before) + usize::from(!has_room),
            "{target}"
        );
    }
}
