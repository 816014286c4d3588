//! `ld.so.cache` and `--sysroot` against `ldconfig` and a chroot, and this machine's own programs.
#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use oracle::{Lab, agree};
use torch_link_guard_loader::{files, paths};
use torch_link_guard_tests::*;

use crate::oracle;

/// A root file system with this machine's loader and libc.
struct Image(Lab);

impl Image {
    fn new() -> Self {
        tool("unshare");
        require(
            run(as_root("chroot").args(["/", "true"])).status == Some(0),
            "user namespaces",
        );
        let lab = Lab::new();
        lab.program("app", &[], "");
        let listing =
            succeed(command(lab.root.join("app")).env("LD_TRACE_LOADED_OBJECTS", "1")).stdout;
        for path in listing
            .split_whitespace()
            .filter(|word| word.starts_with('/'))
        {
            fs::copy(path, lab.place(&path[1..])).unwrap();
        }
        write(lab.root.join("etc/ld.so.conf"), "/opt/first\n/opt/second\n");
        Self(lab)
    }

    fn ldconfig(&self, flags: &[&str]) {
        succeed(
            as_root("ldconfig")
                .arg("-X")
                .args(flags)
                .arg("-r")
                .arg(&self.0.root),
        );
    }

    fn library(&self, path: &str) {
        self.0.library(
            path,
            &["libc.so.6"],
            &format!("-soname {}", path.rsplit('/').next().unwrap()),
        );
    }

    /// The `liba` that both pick, or None if both refuse the program.
    #[track_caller]
    fn picks(&self, program: &str) -> Option<String> {
        let root = &self.0.root;
        let ran = run(as_root("chroot").arg(root).arg(format!("/{program}")));
        let ours = answer(
            cli("check")
                .args(["--backend=auto", "--sysroot"])
                .arg(root)
                .arg(root.join(program)),
        );
        let files = agree(ran, ours, root).ok()?;
        let own = files
            .iter()
            .find(|file| paths::name_of(file).to_string_lossy().starts_with("liba"))?;
        Some(own.strip_prefix(root).unwrap().to_str().unwrap().to_owned())
    }
}

fn as_root(program: &str) -> Command {
    let mut unshare = command("unshare");
    unshare
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .args(["-r", program]);
    unshare
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_cache_counts_and_its_configuration_does_not() {
    for format in ["new", "compat", "old"] {
        let image = Image::new();
        image.0.program("app", &["liba.so.1"], "");
        image.library("opt/second/liba.so.1");
        assert_eq!(image.picks("app"), None);
        image.ldconfig(&["-c", format]);
        assert_eq!(image.picks("app").unwrap(), "opt/second/liba.so.1");
        image.library("opt/first/liba.so.1");
        assert_eq!(image.picks("app").unwrap(), "opt/second/liba.so.1");
        image.ldconfig(&["-c", format]);
        assert_eq!(image.picks("app").unwrap(), "opt/first/liba.so.1");
        // A stale entry is not followed by the next one.
        fs::remove_file(image.0.root.join("opt/first/liba.so.1")).unwrap();
        assert_eq!(image.picks("app"), None);
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_cache_stands_between_runpath_and_the_default_folders() {
    let image = Image::new();
    let libc = files::expand(&image.0.root, "lib*/*/libc.so.6").into_iter();
    let libc = libc
        .chain(files::expand(&image.0.root, "lib*/libc.so.6"))
        .next()
        .unwrap();
    let default = libc.with_file_name("liba.so.1");
    let order = [
        "own/liba.so.1",
        "opt/first/liba.so.1",
        default
            .strip_prefix(&image.0.root)
            .unwrap()
            .to_str()
            .unwrap(),
    ];
    order.iter().for_each(|path| image.library(path));
    image
        .0
        .program("app", &["liba.so.1"], "--enable-new-dtags -rpath /own");
    image.ldconfig(&[]);
    for path in order {
        assert_eq!(image.picks("app").unwrap(), path);
        fs::remove_file(image.0.root.join(path)).unwrap();
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_pruned_runtime_is_caught_although_it_has_the_version() {
    let image = Image::new();
    let (mut lab, runtime) = (Lab::new(), "opt/first/libstdc++.so.6");
    for lab in [&image.0, &lab] {
        write(lab.root.join("versions"), "GLIBCXX_3.4 { *; };");
        let define = |source| {
            lab.library_of(
                runtime,
                &[source],
                &[],
                "-soname libstdc++.so.6 --version-script versions",
            )
        };
        define("int wanted;");
        lab.library_of(
            "opt/first/liba.so",
            &["extern int wanted; int *user = &wanted;"],
            &[],
            runtime,
        );
        lab.program("app", &["liba.so"], "");
        lab.program("private", &["liba.so"], "-rpath @/opt/first");
        define("int other;");
    }
    lab.stops("private", "symbol-missing", "wanted");
    lab.set("LD_LIBRARY_PATH", "@/opt/first");
    lab.stops("app", "symbol-missing", "wanted");
    image.ldconfig(&[]);
    assert_eq!(image.picks("app"), None);
    image.0.library_of(
        runtime,
        &["int wanted;"],
        &[],
        "-soname libstdc++.so.6 --version-script versions",
    );
    assert_eq!(image.picks("app").unwrap(), "opt/first/liba.so");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_cache_prefers_hardware_subfolders() {
    let image = Image::new();
    image.0.program("app", &["liba.so.1"], "");
    for folder in [
        "first",
        "first/tls",
        "second/x86_64",
        "second/haswell",
        "second/tls/x86_64",
    ] {
        image.library(&format!("opt/{folder}/liba.so.1"));
    }
    for level in ["v2", "v3", "v4", "v9"] {
        image.library(&format!("opt/second/glibc-hwcaps/x86-64-{level}/liba.so.1"));
    }
    image.ldconfig(&[]);
    while let Some(path) = image.picks("app") {
        fs::remove_file(image.0.root.join(path)).unwrap();
        image.ldconfig(&[]);
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_nodeflib_keeps_cache_entries_outside_the_default_folders() {
    let image = Image::new();
    image.library("opt/first/liba.so.1");
    image
        .0
        .library("opt/first/libb.so.1", &["liba.so.1"], "-z nodefaultlib");
    image.0.program("app", &["libb.so.1"], "");
    image.ldconfig(&[]);
    assert_eq!(image.picks("app").unwrap(), "opt/first/liba.so.1");
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_a_damaged_cache_is_ignored() {
    let image = Image::new();
    image.library("opt/first/liba.so.1");
    image.0.program("app", &["liba.so.1"], "");
    // The magic number, the count of entries and the byte order.
    for (offset, value) in [(0, b'x'), (23, 0x7f), (28, 3)] {
        image.ldconfig(&["-c", "new"]);
        image
            .0
            .edit("etc/ld.so.cache", |bytes| bytes[offset] = value);
        assert_eq!(image.picks("app"), None);
    }
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_absolute_links_and_dots_stay_inside_the_sysroot() {
    let image = Image::new();
    image.library("store/real/liba.so.1.2");
    image
        .0
        .symlink("store/links/liba.so.1", "/store/real/liba.so.1.2");
    image.0.symlink("opt/lib", "/../../store/links");
    image
        .0
        .program("store/app", &["liba.so.1"], "-rpath /../opt/lib");
    image.0.symlink("bin/app", "/store/app");
    assert_eq!(image.picks("bin/app").unwrap(), "store/real/liba.so.1.2");
    image
        .0
        .symlink("store/links/liba.so.1", "/opt/lib/liba.so.1");
    assert_eq!(image.picks("bin/app"), None);
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_an_image_gets_nothing_from_this_machine() {
    let (image, outside) = (Image::new(), Lab::new());
    outside.library("liba.so.1", &[], "");
    let flags = format!("-rpath {}", outside.root.display());
    image.0.program("app", &["liba.so.1"], &flags);
    assert_eq!(image.picks("app"), None);
    // The folder in which the image was built is gone once it runs.
    image.library("opt/lib/liba.so.1");
    image.0.program("app", &["liba.so.1"], "-rpath @/opt/lib");
    assert_eq!(image.picks("app"), None);
    // A cross build lies outside the sysroot, and so may its libraries.
    outside.program("app", &["liba.so.1"], &flags);
    answer(
        cli("check")
            .args(["--backend=auto", "--sysroot"])
            .arg(&image.0.root)
            .arg(outside.root.join("app")),
    )
    .passes();
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_the_systems_preload_list_is_read() {
    let image = Image::new();
    image.library("opt/liba.so.1");
    write(
        image.0.root.join("etc/ld.so.preload"),
        "# /opt/libb.so\n/absent.so /opt/liba.so.1\n",
    );
    assert_eq!(image.picks("app").unwrap(), "opt/liba.so.1");
}

#[test]
fn this_machines_programs_raise_no_false_alarm() {
    let is_elf = |path: &PathBuf| {
        let mut magic = [0; 4];
        files::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
            && magic == *b"\x7fELF"
    };
    let all = files::expand(Path::new("/usr/bin"), "*")
        .into_iter()
        .filter(is_elf);
    let programs: BTreeSet<PathBuf> = all.map(|path| files::real(&path)).collect();
    let ran = run(cli("check")
        .args(["--backend=auto", "--json"])
        .args(&programs));
    let json: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let mut compared = 0;
    for (program, ours) in programs.iter().zip(json["files"].as_array().unwrap()) {
        assert!(ours["error"].is_null(), "{ours:#}");
        let libraries = ours["libraries"].as_array().unwrap();
        let Some(loader) = libraries
            .iter()
            .find(|library| library["found_by"] == "interpreter")
        else {
            continue;
        };
        // Asking the loader by name runs none of the program's code, even if it is setuid.
        let mut trace = command(loader["path"].as_str().unwrap());
        trace
            .arg(program)
            .envs(["LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"].map(|name| (name, "1")));
        let real = run(&mut trace);
        let is_broken =
            real.stdout.contains("not found") || real.stderr.contains("undefined symbol");
        assert_eq!(
            ours["diagnostics"].as_array().unwrap().is_empty(),
            !is_broken,
            "{real:?}\n{ours:#}"
        );
        let paths = real
            .stdout
            .split_whitespace()
            .filter(|word| word.starts_with('/'));
        let at_start = libraries
            .iter()
            .filter(|library| library["on_demand"] == false);
        assert_eq!(
            paths
                .map(|path| files::real(path.as_ref()))
                .collect::<BTreeSet<_>>(),
            at_start
                .filter_map(|library| library["file"].as_str())
                .map(PathBuf::from)
                .collect(),
            "{program:?}"
        );
        compared += 1;
    }
    println!("{compared} dynamic programs");
    assert!(compared > 0);
}
