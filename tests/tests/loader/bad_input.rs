//! Damaged, absurd and special files get a clear answer within 1 GiB of heap, and never a silent pass.
#![cfg(target_os = "linux")]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use oracle::Lab;
use torch_link_guard_tests::*;

use crate::oracle;

const DT_NEEDED: u64 = 1;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_RPATH: u64 = 15;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERNEED: u64 = 0x6fff_fffe;

/// Mapped files take address space but no memory, so the cap is on the data segment.
/// The time limit only turns a hang into a failure.
fn limited(lab: &Lab, file: impl AsRef<OsStr>) -> Command {
    let mut shell = command("sh");
    shell
        .args([
            "-c",
            r#"ulimit -d 1048576 && ulimit -n 256 && exec timeout 120 "$@""#,
            "sh",
        ])
        .arg(cli_path());
    lab.prepare(shell.args(["check", "--backend=auto"]).arg(file));
    shell
}

#[track_caller]
fn cannot_run(lab: &Lab, file: &str, reason: &str) {
    let ran = run(&mut limited(lab, file));
    assert!(
        ran.status == Some(2) && ran.stderr.contains(file) && ran.stderr.contains(reason),
        "{ran:?}"
    );
}

fn quads(values: &[u64]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

fn words(values: &[u32]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect()
}

/// A library that no linker would write. Its addresses equal its offsets.
struct Forged {
    bytes: Vec<u8>,
    dynamic: Vec<u64>,
}

impl Forged {
    fn new(strings: &[u8]) -> Self {
        // Borrowed, so that it names this machine's CPU.
        let mut header = fs::read("/bin/sh").unwrap()[..20].to_vec();
        header[16] = 3;
        header.extend(
            [
                words(&[1]),
                quads(&[0, 64, 0]),
                words(&[0, 64 | 56 << 16, 2, 0]),
                vec![0; 112],
            ]
            .concat(),
        );
        Self {
            bytes: header,
            dynamic: Vec::new(),
        }
        .table(DT_STRTAB, strings)
    }

    fn entry(mut self, tag: u64, value: u64) -> Self {
        self.dynamic.extend([tag, value]);
        self
    }

    fn table(mut self, tag: u64, contents: &[u8]) -> Self {
        let offset = self.bytes.len() as u64;
        self.bytes.extend(contents);
        self.entry(tag, offset)
    }

    /// Needs `count` libraries, named by the ends of one string from `first` on.
    fn needs(self, first: u64, count: u64) -> Self {
        (first..first + count).fold(self, |forged, name| forged.entry(DT_NEEDED, name))
    }

    /// `hole` zero bytes follow, and take no room on disk.
    fn save(mut self, path: &Path, hole: u64) {
        let dynamic = self.bytes.len() as u64;
        self.bytes
            .extend(quads(&[&self.dynamic[..], &[0, 0]].concat()));
        let size = self.bytes.len() as u64 + hole;
        self.bytes[64..176].copy_from_slice(&quads(&[
            1, 0, 0, 0, size, size, 4096, 2, dynamic, dynamic, 0, 16, 16, 8,
        ]));
        fs::File::options()
            .write(true)
            .open(write(path, self.bytes))
            .unwrap()
            .set_len(size)
            .unwrap();
    }
}

/// An undefined global symbol with this name.
fn import(name: u64) -> Vec<u8> {
    quads(&[name | 0x10 << 32, 0, 0])
}

#[test]
fn files_that_are_no_binaries() {
    let lab = Lab::new();
    write(lab.root.join("empty"), "");
    write(lab.root.join("script"), "#!/bin/sh\n");
    write(lab.root.join("cut"), &fs::read("/bin/sh").unwrap()[..100]);
    write(lab.root.join("noise"), (0..=255).collect::<Vec<u8>>());
    compile("gcc", &lab.place("part.o"), "", &["-c"]);
    succeed(command("mkfifo").arg(lab.place("pipe")));
    lab.symlink("loop", "loop");
    for (file, reason) in [
        ("empty", "is empty"),
        ("script", "a script"),
        ("cut", "cut short"),
        ("noise", "unknown format"),
        ("part.o", "object file"),
        ("pipe", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        ("loop", "symbolic links"),
        ("absent", "No such file"),
        (".", "a folder"),
    ] {
        cannot_run(&lab, file, reason);
    }
}

#[test]
fn special_files_in_place_of_a_library_an_interpreter_or_the_cache() {
    let lab = Lab::new();
    for pipe in ["liba.so", "ld.so", "etc/ld.so.cache", "etc/ld.so.preload"] {
        succeed(command("mkfifo").arg(lab.place(pipe)));
    }
    lab.program(
        "app",
        &["liba.so"],
        "-rpath $ORIGIN --dynamic-linker @/ld.so",
    );
    let refused = answer(&mut limited(&lab, "app"));
    refused.fails(
        "library-invalid",
        "liba.so cannot be loaded: it is not a regular file",
    );
    refused.fails(
        "library-invalid",
        "ld.so cannot be loaded: it is not a regular file",
    );
    assert_eq!(
        answer(limited(&lab, "app").args(["--sysroot", "."])).status,
        1
    );
}

#[test]
#[ignore = "tier tools"]
fn tier_tools_unreadable_folders_and_files() {
    // In a user namespace without a mapping, not even root may read everything.
    tool("unshare");
    require(
        run(command("unshare").args(["-U", "true"])).status == Some(0),
        "user namespaces",
    );
    let lab = Lab::new();
    ["locked/liba.so", "secret/liba.so", "open/liba.so"]
        .iter()
        .for_each(|path| lab.library(path, &[], ""));
    lab.program("app", &["liba.so"], "-rpath @/locked:@/secret:@/open");
    let allow = |path: &str, mode| {
        fs::set_permissions(lab.root.join(path), fs::Permissions::from_mode(mode)).unwrap()
    };
    let unprivileged = |program: &Path| {
        let mut unshare = command("unshare");
        lab.prepare(unshare.arg("-U").arg(program));
        unshare
    };
    let compare = || {
        let ours = answer(unprivileged(cli_path()).args(["check", "--backend=auto", "app"]));
        oracle::agree(run(&mut unprivileged("./app".as_ref())), ours, "/".as_ref())
    };
    allow("locked", 0);
    allow("secret/liba.so", 0);
    assert!(compare().unwrap().contains(&lab.root.join("open/liba.so")));
    fs::remove_file(lab.root.join("open/liba.so")).unwrap();
    compare()
        .unwrap_err()
        .fails("library-invalid", "may not read");
    allow("locked", 0o700);
}

#[test]
fn names_that_are_not_text() {
    let lab = Lab::new();
    let folder = lab.root.join(OsStr::from_bytes(b"caf\xe9"));
    let (program, library) = (
        folder.join(OsStr::from_bytes(b"\xff")),
        folder.join(OsStr::from_bytes(b"\xfe\x1b[2J.so")),
    );
    Forged::new(b"\0$ORIGIN\0\xfe\x1b[2J.so\0")
        .entry(DT_RPATH, 1)
        .needs(9, 1)
        .save(&program, 0);
    let ran = run(limited(&lab, &program)
        .arg("--tree")
        .env("CLICOLOR_FORCE", "1"));
    assert!(
        ran.status == Some(1) && !ran.stdout.contains("\x1b[2J"),
        "{ran:?}"
    );
    Forged::new(b"\0").save(&library, 0);
    answer(&mut limited(&lab, &program)).passes();
}

#[test]
fn absurd_counts_and_offsets() {
    let lab = Lab::new();
    let long_name = [vec![b'x'; 1 << 17], vec![0]].concat();
    Forged::new(b"\0")
        .entry(DT_NEEDED, u64::MAX)
        .save(&lab.place("far-name"), 0);
    Forged::new(&long_name)
        .needs(0, 1)
        .save(&lab.place("long-name"), 0);
    Forged::new(&[0; 9000])
        .needs(0, 9000)
        .save(&lab.place("many-needs"), 0);
    Forged::new(b"\0")
        .needs(0, 20000)
        .save(&lab.place("many-entries"), 0);
    Forged::new(&long_name)
        .needs(70000, 8000)
        .save(&lab.place("many-long-names"), 0);
    Forged::new(b"\0").save(&lab.place("many-segments"), 1 << 24);
    lab.edit("many-segments", |bytes| bytes[56..58].fill(0xff));
    for (file, reason) in [
        ("far-name", "outside the string table"),
        ("long-name", "a name without an end"),
        ("many-needs", "more than 8192"),
        ("many-entries", "without an end"),
        ("many-long-names", "larger than any real"),
        ("many-segments", "65535 program headers"),
    ] {
        cannot_run(&lab, file, reason);
    }
}

#[test]
fn absurd_symbol_tables() {
    let lab = Lab::new();
    let user = || Forged::new(b"\0name\0").table(DT_SYMTAB, &[import(0), import(1)].concat());
    for forged in [
        user().table(DT_GNU_HASH, &words(&[u32::MAX, 2, 1, 0])),
        user().table(DT_GNU_HASH, &words(&[1, 2, 0, 0, 0])),
        user().table(DT_GNU_HASH, &words(&[1, u32::MAX, 1, 0, 0, 0, 0])),
        user().table(DT_HASH, &words(&[1, u32::MAX, 1, 0, 1])),
        user().table(DT_RELA, &[0; 24]).entry(DT_RELASZ, u64::MAX),
        user().table(DT_VERNEED, &words(&[1, 1, 16, u32::MAX, 0, 0, 1, 0])),
        user().entry(DT_GNU_HASH, u64::MAX),
    ] {
        forged.save(&lab.place("liba.so"), 0);
        answer(&mut limited(&lab, "liba.so")).fails("library-invalid", "liba.so");
    }
}

#[test]
fn a_cyclic_hash_chain_ends() {
    let lab = Lab::new();
    let cyclic = Forged::new(b"\0")
        .table(DT_SYMTAB, &[0; 48])
        .table(DT_HASH, &words(&[1, 2, 1, 0, 1]));
    cyclic.save(&lab.place("libcyclic.so"), 0);
    lab.library_of(
        "liba.so",
        &["extern int absent; int *user = &absent;"],
        &["libcyclic.so"],
        "",
    );
    lab.program("app", &["liba.so"], "-rpath @");
    answer(&mut limited(&lab, "app")).fails("symbol-missing", "absent");
}

#[test]
fn reaching_the_limit_on_work_is_an_error() {
    let lab = Lab::new();
    lab.program("app", &["liba.so"], "-rpath @");
    let gives_up = |forged: Forged, hole: u64| {
        forged.save(&lab.place("liba.so"), hole);
        answer(&mut limited(&lab, "app")).fails("file-unverified", "limit on work");
    };
    // Imports with long names, imports in their millions, and symbols without end.
    for (name, count) in [(60000, 10000), (1, 2_000_000)] {
        let forged = Forged::new(&[vec![b'x'; name], vec![0]].concat())
            .table(DT_SYMTAB, &import(0).repeat(count));
        gives_up(
            forged.table(DT_GNU_HASH, &words(&[1, count as u32, 1, 0, 0, 0, 0])),
            0,
        );
    }
    let endless = Forged::new(b"\0").table(DT_GNU_HASH, &words(&[1, u32::MAX, 1, 0, 0, 0, 0]));
    gives_up(endless.entry(DT_SYMTAB, 4096), 1 << 30);
}

#[test]
fn symbols_scattered_over_a_huge_sparse_file() {
    const COUNT: u64 = 4000;
    let lab = Lab::new();
    let relocations: Vec<u64> = (1..=COUNT).flat_map(|n| [0, n << 52, 0]).collect();
    Forged::new(b"\0")
        .table(DT_RELA, &quads(&relocations))
        .entry(DT_RELASZ, 24 * COUNT)
        .entry(DT_SYMTAB, 0)
        .save(&lab.place("liba.so"), 100 << 30);
    answer(&mut limited(&lab, "liba.so")).passes();
}

#[test]
fn a_search_without_end_is_refused() {
    let lab = Lab::new();
    let strings = [
        &vec![b'x'; 8000][..],
        b"\0",
        &b"/absent:".repeat(8000),
        b"\0",
    ]
    .concat();
    Forged::new(&strings)
        .entry(DT_RPATH, 8001)
        .needs(0, 8000)
        .save(&lab.place("liba.so"), 0);
    cannot_run(&lab, "liba.so", "larger than any real");
}

#[test]
fn a_ring_of_thousands_of_libraries_needs_few_open_files() {
    const COUNT: usize = 3000;
    let lab = Lab::new();
    for number in 0..COUNT {
        let strings = format!("$ORIGIN\0lib{}.so\0", (number + 1) % COUNT);
        Forged::new(strings.as_bytes())
            .entry(DT_RPATH, 0)
            .needs(8, 1)
            .save(&lab.place(&format!("lib{number}.so")), 0);
    }
    assert!(
        succeed(limited(&lab, "lib0.so").arg("--tree"))
            .stdout
            .contains("3000 libraries at start")
    );
    fs::remove_file(lab.root.join("lib2999.so")).unwrap();
    answer(&mut limited(&lab, "lib0.so")).fails("library-not-found", "lib2999.so");
}
