//! Other builds of glibc's loader, each run in a chroot as the oracle.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::path::PathBuf;

use torch_link_guard_tests::*;

const LOADER: &str = "root/lib64/ld-linux-x86-64.so.2";
/// It needs no libc, so that it runs on any. It exits with the number of the library that it got.
const APP: &str = "int number(void); void _start(void) { __asm__ volatile(\"syscall\" : : \"a\"(60), \"D\"(number())); }";

struct System {
    shell: Shell,
    libraries: Vec<PathBuf>,
}

impl System {
    fn new(loader: PathBuf, folders: &[&str], flags: &[&str]) -> Self {
        let mut shell = Shell::default();
        shell.set("ORIGINAL", loader);
        shell.enter(&format!(
            "mkdir -p root/lib64; cp -L \"$ORIGINAL\" {LOADER}"
        ));
        let library = |(number, folder): (usize, &&str)| {
            let path = shell.at("root/opt").join(folder).join("liba.so.1");
            shared_library(
                &path,
                &format!("int number(void) {{ return {number}; }}"),
                &["-nostdlib"],
            )
        };
        let libraries: Vec<PathBuf> = folders.iter().enumerate().map(library).collect();
        compile(
            "gcc",
            &shell.at("root/app"),
            APP,
            &[&["-nostdlib", libraries[0].to_str().unwrap()], flags].concat(),
        );
        Self { shell, libraries }
    }

    /// The library that the loader and `check` agree on.
    #[track_caller]
    fn picks(&self) -> Option<&PathBuf> {
        let real = self.libraries.get(
            self.shell
                .run("unshare -r chroot root /app")
                .status
                .unwrap() as usize,
        );
        let ours = self
            .shell
            .ask("check --backend auto --sysroot root root/app")
            .json;
        let mut found = ours["libraries"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|library| library["file"].as_str());
        assert_eq!(
            found.find(|file| file.ends_with("liba.so.1")),
            real.and_then(|path| path.to_str())
        );
        real
    }
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_each_release_has_its_own_subfolders() {
    let folders = [
        "",
        "tls",
        "x86_64",
        "haswell",
        "avx512_1",
        "tls/x86_64",
        "tls/haswell",
        "haswell/x86_64",
        "x86_64/x86_64",
        "glibc-hwcaps/x86-64-v2",
        "glibc-hwcaps/x86-64-v3",
        "glibc-hwcaps/x86-64-v4",
    ];
    for (minor, has_levels, has_legacy) in [
        (17, false, true),
        (28, true, true),
        (34, true, true),
        (39, true, false),
        (41, true, false),
    ] {
        let system = System::new(Glibc(minor).loader(), &folders, &["-Wl,-rpath,/opt"]);
        let mut picked = String::new();
        while let Some(library) = system.picks() {
            picked += library
                .strip_prefix(&system.shell.root)
                .unwrap()
                .to_str()
                .unwrap();
            fs::remove_file(library).unwrap();
        }
        assert_eq!(
            (picked.contains("glibc-hwcaps"), picked.contains("tls")),
            (has_levels, has_legacy)
        );
    }
}

/// As Nix's does, whose cache lies below its own prefix.
#[test]
#[ignore = "tier glibc"]
fn tier_glibc_a_loader_reads_only_the_cache_that_it_names() {
    let mut system = System::new(Glibc(41).loader(), &[""], &[]);
    system.shell.write("root/etc/ld.so.conf", "/opt\n");
    system.shell.enter("unshare -r /sbin/ldconfig -r root");
    assert!(system.picks().is_some());
    system.shell.enter(&format!(
        "LC_ALL=C sed -i 's,/etc/ld.so.cache,/nix/ld.so.cache,g' {LOADER}"
    ));
    assert_eq!(system.picks(), None);
    system.shell.enter("mv root/etc root/nix");
    assert!(system.picks().is_some());
}
