//! One case per search rule of glibc's loader, with a real run as the oracle.
#![cfg(target_os = "linux")]

use oracle::Lab;
use torch_link_guard_tests::*;

use crate::oracle;

const A: &[&str] = &["liba.so"];
const B: &[&str] = &["libb.so"];

/// A lab with an empty library at each path.
fn lab_with(paths: &[&str]) -> Lab {
    let lab = Lab::new();
    paths.iter().for_each(|path| lab.library(path, &[], ""));
    lab
}

#[test]
fn rpath_comes_before_library_path_and_runpath_after() {
    let mut lab = lab_with(&["own/liba.so", "env/liba.so"]);
    lab.program("old", A, "-rpath @/own");
    lab.program("new", A, "--enable-new-dtags -rpath @/own");
    lab.loads("new", &["own/liba.so"]);
    lab.set("LD_LIBRARY_PATH", "@/env");
    lab.loads("old", &["own/liba.so"]);
    lab.loads("new", &["env/liba.so"]);
    assert!(
        lab.check("new").json["libraries"]
            .to_string()
            .contains(r#""found_by":"library-path""#)
    );
}

#[test]
fn rpath_is_inherited_nearest_first() {
    let lab = lab_with(&["far/libc1.so", "near/libc1.so"]);
    lab.library("far/libb.so", &["libc1.so"], "");
    lab.library("far/liba.so", B, "-rpath @/near");
    lab.program("app", A, "-rpath @/far");
    lab.loads("app", &["far/liba.so", "far/libb.so", "near/libc1.so"]);
}

#[test]
fn runpath_is_not_inherited() {
    let lab = lab_with(&["lib/libb.so"]);
    lab.library("lib/liba.so", B, "");
    lab.program("app", A, "--enable-new-dtags -rpath @/lib");
    lab.stops("app", "library-not-found", "libb.so");
}

#[test]
fn runpath_cuts_off_inherited_rpaths_for_its_holder_alone() {
    let lab = lab_with(&["lib/libc1.so"]);
    lab.program("app", A, "-rpath @/lib");
    lab.library(
        "lib/liba.so",
        &["libc1.so"],
        "--enable-new-dtags -rpath @/own",
    );
    lab.stops("app", "library-not-found", "RUNPATH");
    lab.library("lib/liba.so", B, "--enable-new-dtags -rpath @/own");
    lab.library("own/libb.so", &["libc1.so"], "");
    lab.loads("app", &["lib/liba.so", "own/libb.so", "lib/libc1.so"]);
}

#[test]
fn runpath_silences_an_rpath_in_the_same_file() {
    let lab = lab_with(&["old/libb.so"]);
    lab.library("new/liba.so", B, "");
    // No linker writes both any more, so a DT_AUDIT entry is turned into the DT_RUNPATH.
    lab.program("app", A, "-rpath @/old --audit @/new");
    lab.edit("app", |bytes| {
        let at = bytes
            .chunks(8)
            .position(|tag| tag == 0x6fff_fefc_u64.to_le_bytes())
            .unwrap()
            * 8;
        bytes[at..at + 8].copy_from_slice(&29_u64.to_le_bytes());
    });
    lab.stops("app", "library-not-found", "libb.so");
}

#[test]
fn loading_is_breadth_first() {
    let lab = lab_with(&["deep/libx.so", "shallow/libx.so"]);
    lab.library("lib/liba.so", &["libc1.so"], "");
    lab.library("lib/libc1.so", &["libx.so"], "-rpath @/deep");
    lab.library("lib/libb.so", &["libx.so"], "-rpath @/shallow");
    lab.program("app", &["liba.so", "libb.so"], "-rpath @/lib");
    lab.loads(
        "app",
        &[
            "lib/liba.so",
            "lib/libb.so",
            "lib/libc1.so",
            "shallow/libx.so",
        ],
    );
}

#[test]
fn a_loaded_name_is_reused_but_a_later_one_is_too_late() {
    let lab = lab_with(&["hidden/libx.so"]);
    lab.library("lib/liba.so", &["libx.so"], "-rpath @/hidden");
    lab.library("lib/libb.so", &["libx.so"], "");
    lab.program("app", &["liba.so", "libb.so"], "-rpath @/lib");
    lab.loads("app", &["lib/liba.so", "lib/libb.so", "hidden/libx.so"]);
    lab.program("app", &["libb.so", "liba.so"], "-rpath @/lib");
    lab.stops("app", "library-not-found", "libx.so");
}

#[test]
fn a_soname_is_reused_but_a_file_name_is_not() {
    let lab = lab_with(&["lib/libb.so"]);
    lab.library("lib/liba.so", &[], "-soname libb.so");
    lab.program("app", &["liba.so", "libb.so"], "-rpath @/lib");
    lab.loads("app", &["lib/liba.so"]);
    lab.program("app", &["@/lib/libb.so", "libb.so"], "");
    lab.stops("app", "library-not-found", "libb.so");
}

#[test]
fn one_file_under_two_names_is_loaded_once() {
    let lab = lab_with(&["lib/liba.so"]);
    std::fs::hard_link(lab.root.join("lib/liba.so"), lab.place("lib/libb.so")).unwrap();
    lab.program("app", &["liba.so", "libb.so"], "-rpath @/lib");
    lab.loads("app", &["lib/liba.so"]);
}

#[test]
fn cycles_end() {
    let lab = Lab::new();
    lab.library("liba.so", &["libb.so", "liba.so"], "");
    lab.library("libb.so", A, "");
    lab.program("app", A, "-rpath $ORIGIN");
    lab.loads("app", &["liba.so", "libb.so"]);
}

#[test]
fn origin_of_a_program_follows_its_symlink() {
    let lab = lab_with(&["real/liba.so", "link/liba.so"]);
    lab.program("real/app", A, "-rpath $ORIGIN");
    lab.symlink("link/app", "../real/app");
    lab.loads("link/app", &["real/liba.so"]);
}

#[test]
fn origin_of_a_library_is_where_it_was_found() {
    let lab = lab_with(&["real/libb.so", "link/libb.so"]);
    lab.library("real/liba.so", B, "--enable-new-dtags -rpath $ORIGIN");
    lab.symlink("link/liba.so", "../real/liba.so");
    lab.program("app", A, "-rpath @/link");
    lab.loads("app", &["real/liba.so", "link/libb.so"]);
}

#[test]
fn an_inherited_origin_is_its_holders() {
    let lab = lab_with(&["bin/sub/libb.so", "lib/sub/libb.so"]);
    lab.library("lib/liba.so", B, "");
    lab.program("bin/app", A, "-rpath $ORIGIN/../lib:${ORIGIN}/sub");
    lab.loads("bin/app", &["lib/liba.so", "bin/sub/libb.so"]);
}

#[test]
fn dots_are_resolved_by_the_file_system() {
    let lab = lab_with(&["deep/other/libb.so", "other/libb.so"]);
    lab.library("deep/real/liba.so", B, "-rpath $ORIGIN/../other");
    lab.symlink("link", "deep/real");
    lab.program("app", A, "-rpath @/link");
    lab.loads("app", &["deep/real/liba.so", "deep/other/libb.so"]);
    lab.program("app", B, "-rpath @/absent/../other");
    lab.stops("app", "library-not-found", "libb.so");
}

#[test]
fn lib_and_platform_expand_everywhere() {
    let mut lab = Lab::new();
    for folder in [
        "lib",
        "lib64",
        "lib/x86_64-linux-gnu",
        "lib/aarch64-linux-gnu",
        "x86_64",
        "haswell",
        "aarch64",
    ] {
        lab.library(&format!("t/{folder}/liba.so"), &[], "");
    }
    for token in ["$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"] {
        lab.set("LD_LIBRARY_PATH", "");
        lab.program("by-rpath", A, &format!("-rpath @/t/{token}"));
        lab.program("by-name", &[&format!("$ORIGIN/t/{token}/liba.so")], "");
        lab.program("by-variable", A, "");
        assert!(lab.compare("by-rpath").is_ok() && lab.compare("by-name").is_ok());
        lab.set("LD_LIBRARY_PATH", &format!("$ORIGIN/t/{token}"));
        assert!(lab.compare("by-variable").is_ok());
    }
}

#[test]
fn other_dollars_are_plain_text() {
    for folder in ["$ORIGINAL", "$HOME", "${ORIGIN", "$LIB_", "a$"] {
        let lab = lab_with(&[&format!("{folder}/liba.so")]);
        lab.program("app", A, &format!("-rpath @/{folder}"));
        lab.loads("app", &[&format!("{folder}/liba.so")]);
    }
    let lab = lab_with(&["bin-libs/liba.so"]);
    lab.program("bin/app", A, "-rpath $ORIGIN-libs");
    lab.loads("bin/app", &["bin-libs/liba.so"]);
}

#[test]
fn empty_and_relative_entries_start_at_the_current_folder() {
    let mut lab = lab_with(&["liba.so", "sub/libb.so"]);
    lab.program("bin/app", &["liba.so", "libb.so"], "-rpath /absent::sub");
    lab.loads("bin/app", &["liba.so", "sub/libb.so"]);
    lab.program("bin/app", A, "");
    lab.set("LD_LIBRARY_PATH", "/absent:");
    lab.loads("bin/app", &["liba.so"]);
    lab.set("LD_LIBRARY_PATH", "");
    lab.stops("bin/app", "library-not-found", "liba.so");
    lab.program("bin/app", A, "-rpath=");
    lab.stops("bin/app", "library-not-found", "liba.so");
}

#[test]
fn a_semicolon_separates_only_the_library_path() {
    let mut lab = lab_with(&["lib/liba.so"]);
    lab.program("app", A, "-rpath /absent;@/lib");
    lab.stops("app", "library-not-found", "liba.so");
    let flag = format!("--library-path=/absent;{}/lib", lab.root.display());
    answer(
        cli("check")
            .args(["--backend=auto", &flag])
            .arg(lab.root.join("app")),
    )
    .passes();
    lab.set("LD_LIBRARY_PATH", "/absent;@/lib");
    lab.loads("app", &["lib/liba.so"]);
}

#[test]
fn a_name_with_a_slash_is_a_path() {
    let lab = lab_with(&["sub/liba.so", "lib/sub/liba.so", "lib/sub/libb.so"]);
    lab.program("bin/app", &["sub/liba.so"], "-rpath @/lib");
    lab.loads("bin/app", &["sub/liba.so"]);
    lab.program("bin/app", &["sub/libb.so"], "-rpath @/lib");
    lab.stops("bin/app", "library-not-found", "sub/libb.so");
    lab.program("bin/app", &["sub/liba.so/"], "");
    assert!(lab.compare("bin/app").is_err());
}

#[test]
fn origin_in_a_name_differs_from_file_to_file() {
    let lab = lab_with(&["libx.so", "lib/libx.so"]);
    lab.library("lib/liba.so", &["$ORIGIN/libx.so"], "");
    lab.program("app", &["$ORIGIN/libx.so", "liba.so"], "-rpath @/lib");
    lab.loads("app", &["libx.so", "lib/liba.so", "lib/libx.so"]);
}

#[test]
fn preloads_come_first_and_bad_ones_are_ignored() {
    let mut lab = lab_with(&["lib/liba.so", "lib/libb.so", "lib/libx.so"]);
    lab.library("pre/other.so", &[], "-soname liba.so");
    write(lab.root.join("text.so"), "text ".repeat(99));
    lab.program("app", A, "-rpath @/lib");
    lab.set("LD_PRELOAD", "@/absent.so @/text.so:@/pre/other.so libb.so");
    lab.loads("app", &["pre/other.so", "lib/libb.so"]);
}

#[test]
fn nodeflib_turns_off_the_default_folders_and_their_cache_entries() {
    let lab = Lab::new();
    lab.program("app", A, "-rpath @");
    lab.library("liba.so", &["libresolv.so.2"], "");
    let with_defaults = lab.compare("app");
    lab.library("liba.so", &["libresolv.so.2"], "-z nodefaultlib");
    let without = lab.compare("app");
    // Another release has other default folders, and may be too old for this machine's library.
    if oracle::other_glibc().is_none() {
        assert!(with_defaults.is_ok());
        without
            .unwrap_err()
            .fails("library-not-found", "libresolv.so.2");
    }
}

#[test]
fn hardware_subfolders_come_first_in_the_loaders_order() {
    let lab = lab_with(&["lib/liba.so"]);
    let levels = ["v2", "v3", "v4", "v9"].map(|level| format!("glibc-hwcaps/x86-64-{level}"));
    let legacy = [
        "tls",
        "x86_64",
        "haswell",
        "avx512_1",
        "tls/x86_64",
        "tls/haswell",
        "x86_64/x86_64",
        "x86_64/tls",
    ];
    for folder in levels.iter().map(String::as_str).chain(legacy) {
        lab.library(&format!("lib/{folder}/liba.so"), &[], "");
    }
    lab.program("app", A, "-rpath @/lib");
    while let Ok(files) = lab.compare("app") {
        std::fs::remove_file(files.iter().find(|file| file.ends_with("liba.so")).unwrap()).unwrap();
    }
}

#[test]
fn entries_that_are_no_folders_are_skipped() {
    let lab = lab_with(&["good/liba.so"]);
    lab.symlink("loop", "loop");
    lab.symlink("good/glibc-hwcaps/x86-64-v2/liba.so", "liba.so");
    lab.program("app", A, "-rpath @/loop:@/app:@/good///");
    lab.loads("app", &["good/liba.so"]);
    // The loader never asks whether a relative entry is a folder.
    lab.program("app", A, "-rpath loop:@/good");
    assert!(lab.compare("app").is_err());
}

#[test]
fn filters_are_needed_and_auxiliaries_are_not() {
    let lab = lab_with(&["libb.so"]);
    lab.program("app", A, "-rpath @");
    lab.library("liba.so", &[], "-f libb.so -f libabsent.so");
    lab.loads("app", &["liba.so", "libb.so"]);
    lab.library("liba.so", &[], "-F libabsent.so");
    lab.stops("app", "library-not-found", "libabsent.so");
}

#[test]
fn the_interpreter_must_exist_and_a_static_program_needs_none() {
    let lab = Lab::new();
    lab.program("app", &[], "--dynamic-linker @/ld.so");
    assert!(command(lab.root.join("app")).output().is_err());
    lab.check("app").fails("library-not-found", "ld.so");
    for kind in ["-static", "-static-pie"] {
        compile(
            "gcc",
            &lab.place("app"),
            "int main(void) { return 0; }",
            &[kind],
        );
        lab.loads("app", &[]);
    }
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_so_it_is_with_other_releases() {
    oracle::again_on_each_release(module_path!());
}
